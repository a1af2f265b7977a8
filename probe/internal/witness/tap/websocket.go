package tap

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"github.com/stalewatch/stalewatch/probe/internal/wire"
)

// The parts of an RFC 6455 frame header.
const (
	finalFrame, reservedBits, opcodeBits = 0x80, 0x70, 0x0f
	opText, opBinary, opClose            = 0x1, 0x2, 0x8
	maskBit, length16                    = 0x80, 126
)

// socketReader turns the frames that a server sends on a WebSocket watch into the bytes of a plain
// HTTP watch. WebSocket libraries want to own the connection, and we only overhear it.
type socketReader struct {
	frames *bufio.Reader
	// prefixed gives each message the length prefix that a protobuf stream has.
	prefixed bool
	message  bytes.Buffer
	// sawClose is true once the server has sent the frame with which it ends in good order.
	sawClose bool
}

func newSocketReader(r io.Reader, contentType string) *socketReader {
	return &socketReader{frames: bufio.NewReaderSize(r, 512), prefixed: wire.EncodingOf(contentType) == wire.Protobuf}
}

func (s *socketReader) Read(p []byte) (int, error) {
	for s.message.Len() == 0 {
		if err := s.readMessage(); err != nil {
			s.message.Reset()
			return 0, err
		}
	}
	return s.message.Read(p)
}

func (s *socketReader) readMessage() error {
	if s.message.Cap() > largeChunk {
		s.message = bytes.Buffer{}
	}
	if s.prefixed {
		s.message.WriteString("\x00\x00\x00\x00")
	}
	for begun := false; ; begun = true {
		if _, err := s.frames.Peek(1); err != nil && !begun {
			return err
		}
		last, err := s.readFrame(begun)
		if errors.Is(err, errSocketClosed) {
			s.sawClose = true
			return io.EOF
		}
		if errors.Is(err, io.EOF) {
			return io.ErrUnexpectedEOF
		}
		if err != nil {
			return err
		}
		if last {
			break
		}
	}
	if s.prefixed {
		if s.message.Len() == 4 {
			s.message.Reset()
			return nil
		}
		binary.BigEndian.PutUint32(s.message.Bytes(), uint32(s.message.Len()-4))
	}
	return nil
}

var errSocketClosed = errors.New("the server closed the WebSocket")

// readFrame appends one frame's data to the message. A control frame between two messages counts
// as an empty message.
func (s *socketReader) readFrame(begun bool) (last bool, err error) {
	var header [2]byte
	if _, err := io.ReadFull(s.frames, header[:]); err != nil {
		return false, err
	}
	if header[0]&reservedBits != 0 || header[1]&maskBit != 0 {
		return false, wire.ErrMalformed // compressed, or not from a server
	}
	size := uint64(header[1])
	if size >= length16 {
		var extended [8]byte
		digits := extended[:]
		if size == length16 {
			digits = extended[6:]
		}
		if _, err := io.ReadFull(s.frames, digits); err != nil {
			return false, err
		}
		size = binary.BigEndian.Uint64(extended[:])
	}
	if size > wire.MaxObject || s.message.Len()+int(size) > wire.MaxObject {
		return false, wire.ErrTooLarge
	}
	switch opcode := header[0] & opcodeBits; {
	case opcode == opClose:
		return false, errSocketClosed
	case opcode > opClose:
		_, err = s.frames.Discard(int(size))
		return !begun, err
	default:
		_, err = io.CopyN(&s.message, s.frames, int64(size))
		return header[0]&finalFrame != 0, err
	}
}

// socketFrame wraps a message of less than 64 KiB.
func socketFrame(opcode byte, payload []byte) []byte {
	if len(payload) < length16 {
		return append([]byte{finalFrame | opcode, byte(len(payload))}, payload...)
	}
	return append(binary.BigEndian.AppendUint16([]byte{finalFrame | opcode, length16}, uint16(len(payload))), payload...)
}
