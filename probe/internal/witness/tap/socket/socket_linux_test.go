package socket

import (
	"errors"
	"io"
	"net"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestBytesReadFollowsTheReaderAndNotTheWriter(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	reader, err := net.Dial("tcp", listener.Addr().String())
	must(t, err)
	defer reader.Close()
	writer, err := listener.Accept()
	must(t, err)
	defer writer.Close()
	await := func(want int64, wantErr error) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
			got, err := BytesRead(writer.LocalAddr().(*net.TCPAddr).AddrPort(), writer.RemoteAddr().(*net.TCPAddr).AddrPort())
			if got == want && errors.Is(err, wantErr) {
				return
			}
			if time.Now().After(deadline) {
				t.Fatalf("got %d, %v; want %d, %v", got, err, want, wantErr)
			}
		}
	}

	_, err = writer.Write(make([]byte, 1000))
	must(t, err)
	await(0, nil)
	_, err = io.ReadFull(reader, make([]byte, 300))
	must(t, err)
	await(300, nil)
	_, err = io.ReadFull(reader, make([]byte, 700))
	must(t, err)
	await(1000, nil)
	must(t, reader.Close())
	await(0, ErrClosed)
}

func TestAShortAnswerIsAnError(t *testing.T) {
	for size := range 200 {
		if read, err := parse(make([]byte, size)); err == nil {
			t.Fatalf("%d zero bytes gave %d", size, read)
		}
	}
}
