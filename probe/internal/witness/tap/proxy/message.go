package proxy

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
)

// maxChunkLine is what net/http allows for the line before a chunk.
const maxChunkLine = 4096

var errLongHead = errors.New("the headers are too long")

// readHead reads the first line and the headers of an HTTP/1 message, with the empty line that ends them.
// With an error it returns what it has read.
func readHead(in *bufio.Reader) ([]byte, error) {
	var head []byte
	for lineStart := 0; len(head) <= maxHeaderBytes; {
		part, err := in.ReadSlice('\n')
		head = append(head, part...)
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
		case err != nil:
			return head, err
		case !isEmptyLine(head[lineStart:]):
			lineStart = len(head)
		case lineStart == 0:
			head = head[:0] // some clients send an empty line after a body
		default:
			return head, nil
		}
	}
	return head, errLongHead
}

func isEmptyLine(line []byte) bool { return string(line) == "\r\n" || string(line) == "\n" }

func headReader(head []byte) *bufio.Reader {
	return bufio.NewReaderSize(bytes.NewReader(head), len(head))
}

// readdress returns a request's head with the API server's host and path prefix. Every other byte stays.
func readdress(head []byte, request *http.Request, to *Upstream) []byte {
	target := request.RequestURI
	if request.URL.IsAbs() {
		target = request.URL.RequestURI()
	}
	if strings.HasPrefix(target, "/") {
		target = to.pathPrefix() + target
	}
	const host = "host:"
	out := make([]byte, 0, len(head)+len(to.pathPrefix())+len(to.Host()))
	for line := range bytes.Lines(head) {
		switch {
		case len(out) == 0:
			out = append(out, request.Method+" "+target+" "+request.Proto+"\r\n"...)
		case len(line) > len(host) && bytes.EqualFold(line[:len(host)], []byte(host)):
			out = append(out, line[:len(host)]...)
			out = append(out, " "+to.Host()+"\r\n"...)
		default:
			out = append(out, line...)
		}
	}
	return out
}

// bodyPart says what the next bytes of a body are.
type bodyPart int

const (
	countedContent bodyPart = iota
	endlessContent          // it ends with the connection
	chunkSize
	chunkContent
	chunkEnd
	trailers
	// malformed bytes pass up to the end of the connection. Refusing them is left to the receiver.
	malformed
	bodyEnd
)

// bodyScanner finds the content and the end of an HTTP/1 body, in bytes that pass unchanged.
type bodyScanner struct {
	next bodyPart
	left int64  // of counted content, or of a chunk
	line []byte // the start of a line that is not content
}

// newBodyScanner takes what net/http has made of a message's head.
func newBodyScanner(body io.ReadCloser, transferEncoding []string, contentLength int64) *bodyScanner {
	switch {
	case body == http.NoBody:
		return &bodyScanner{next: bodyEnd}
	case len(transferEncoding) > 0: // net/http accepts only "chunked"
		return &bodyScanner{next: chunkSize}
	case contentLength > 0:
		return &bodyScanner{next: countedContent, left: contentLength}
	default:
		return &bodyScanner{next: endlessContent}
	}
}

func (b *bodyScanner) ended() bool { return b.next == bodyEnd }

// canEnd reports whether the relay could end the body here, in a way that the client takes for the server's.
func (b *bodyScanner) canEnd() bool {
	return b.next == endlessContent || (b.next == chunkSize && len(b.line) == 0)
}

// ending returns the bytes that end the body with some last content, where canEnd allows that.
func (b *bodyScanner) ending(content []byte) []byte {
	const lastChunk = "0\r\n\r\n"
	switch {
	case b.next == endlessContent:
		return content
	case len(content) == 0:
		return []byte(lastChunk)
	default:
		return []byte(strconv.FormatInt(int64(len(content)), 16) + "\r\n" + string(content) + "\r\n" + lastChunk)
	}
}

// scan returns how much of p belongs to the body, and the parts of that which are content. With stopEarly
// it goes only as far as the next place where the body can end.
func (b *bodyScanner) scan(p []byte, stopEarly bool) (length int, content [][]byte) {
	for length < len(p) && !b.ended() {
		if stopEarly && b.canEnd() {
			break
		}
		rest := p[length:]
		switch b.next {
		case malformed:
			length = len(p)
		case endlessContent:
			content = append(content, rest)
			length = len(p)
		case countedContent, chunkContent:
			n := b.scanContent(rest)
			content = append(content, rest[:n])
			length += n
		default:
			length += b.scanLine(rest)
		}
	}
	return length, content
}

func (b *bodyScanner) scanContent(p []byte) int {
	n := min(int64(len(p)), b.left)
	b.left -= n
	switch {
	case b.left > 0:
	case b.next == chunkContent:
		b.next = chunkEnd
	default:
		b.next = bodyEnd
	}
	return int(n)
}

func (b *bodyScanner) scanLine(p []byte) int {
	n := len(p)
	newline := bytes.IndexByte(p, '\n')
	if newline >= 0 {
		n = newline + 1
	}
	// Of a long trailer it only matters that it is not empty.
	b.line = append(b.line, p[:min(n, maxChunkLine-len(b.line))]...)
	if newline >= 0 {
		b.next = b.afterLine(b.line)
		b.line = b.line[:0]
	}
	return n
}

func (b *bodyScanner) afterLine(line []byte) bodyPart {
	switch {
	case b.next == trailers && isEmptyLine(line):
		return bodyEnd
	case b.next == trailers:
		return trailers
	case b.next == chunkEnd && isEmptyLine(line):
		return chunkSize
	case b.next == chunkEnd:
		return malformed
	}
	digits, _, _ := bytes.Cut(line, []byte(";"))
	size, err := strconv.ParseUint(string(bytes.TrimSpace(digits)), 16, 63)
	if err != nil {
		return malformed
	}
	if size == 0 {
		return trailers
	}
	b.left = int64(size)
	return chunkContent
}

// buffered waits for at least one byte, and returns all that have arrived without consuming them.
func buffered(in *bufio.Reader) ([]byte, error) {
	if _, err := in.Peek(1); err != nil {
		return nil, err
	}
	return in.Peek(in.Buffered())
}
