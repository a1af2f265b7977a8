package kube

import (
	"io"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// socket keeps what was sent until it is read, as the kernel does.
type socket struct {
	net.Conn
	arrived chan []byte
	reads   atomic.Int64
}

func (s *socket) Read(p []byte) (n int, err error) {
	s.reads.Add(1)
	for piece := range s.arrived {
		n += copy(p[n:], piece)
		if len(s.arrived) == 0 || n+len(piece) > len(p) {
			return n, nil
		}
	}
	return 0, io.EOF
}

func TestOnlyABusyStreamOfSmallPiecesIsBatched(t *testing.T) {
	const pieces = 3000
	for name, test := range map[string]struct {
		size      int
		gap       time.Duration
		mostReads int64
		mostDelay time.Duration
	}{
		"a busy watch":  {512, time.Millisecond, pieces / 4, batchTime},
		"a quiet watch": {512, 20 * time.Millisecond, pieces, 0},
		"a list":        {batchSize, time.Millisecond, pieces, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &socket{arrived: make(chan []byte, pieces)}
				began := time.Now()
				go func() {
					for range pieces {
						time.Sleep(test.gap)
						s.arrived <- make([]byte, test.size)
					}
				}()
				conn := newBatchingConn(s)
				var delay time.Duration
				for i := range time.Duration(pieces) {
					if _, err := io.ReadFull(conn, make([]byte, test.size)); err != nil {
						t.Fatal(err)
					}
					delay = max(delay, time.Since(began)-(i+1)*test.gap)
				}
				if reads := s.reads.Load(); reads > test.mostReads || delay > test.mostDelay {
					t.Errorf("%d reads, and a delay of up to %s", reads, delay)
				}
			})
		})
	}
}
