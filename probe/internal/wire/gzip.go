package wire

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"sync"
)

// inflater is what reading one gzip member needs: about 50 KiB.
type inflater struct {
	in     *bufio.Reader
	member gzip.Reader
}

var inflaters = sync.Pool{New: func() any { return &inflater{in: bufio.NewReader(nil)} }}

// gzipReader reads gzip members one after another. From Kubernetes 1.37 a watch that began as a
// streaming list has one for each flush. gzip.Reader alone would hold back the end of each until the
// next one begins, and would keep its memory while the watch is idle.
type gzipReader struct {
	source   io.Reader
	inflater *inflater // nil between members, if nothing is buffered
	within   bool
}

// NewGzipReader decompresses source. It returns io.EOF only between two members, where another can follow.
func NewGzipReader(source io.Reader) io.Reader { return &gzipReader{source: source} }

func (r *gzipReader) Read(p []byte) (int, error) {
	for {
		if !r.within {
			if err := r.nextMember(); err != nil {
				return 0, err
			}
		}
		n, err := r.inflater.member.Read(p)
		if errors.Is(err, io.EOF) {
			r.within = false
			err = nil
		}
		if n > 0 || err != nil {
			return n, err
		}
	}
}

func (r *gzipReader) nextMember() error {
	if r.inflater != nil && r.inflater.in.Buffered() == 0 {
		r.inflater.in.Reset(nil)
		inflaters.Put(r.inflater)
		r.inflater = nil
	}
	if r.inflater == nil {
		first := make([]byte, 1)
		if _, err := io.ReadFull(r.source, first); err != nil {
			return err
		}
		r.inflater = inflaters.Get().(*inflater)
		r.inflater.in.Reset(io.MultiReader(bytes.NewReader(first), r.source))
	}
	if err := r.inflater.member.Reset(r.inflater.in); err != nil {
		return cut(err)
	}
	r.inflater.member.Multistream(false)
	r.within = true
	return nil
}

// GzipMember wraps a short text as one more member of a gzip stream.
func GzipMember(text []byte) []byte {
	var member bytes.Buffer
	// The level is valid, and a buffer takes every write.
	writer, _ := gzip.NewWriterLevel(&member, gzip.NoCompression)
	_, _ = writer.Write(text)
	_ = writer.Close()
	return member.Bytes()
}
