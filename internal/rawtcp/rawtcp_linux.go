//go:build !race

package rawtcp

import (
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"
)

type conn struct {
	net.Conn
	raw syscall.RawConn
}

// Wrap returns a connection that behaves like the given one. Any but an open TCP connection is returned as it is.
func Wrap(plain net.Conn) net.Conn {
	tcp, ok := plain.(*net.TCPConn)
	if !ok {
		return plain
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return plain
	}
	return &conn{Conn: plain, raw: raw}
}

func (c *conn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	n, err := c.call("read", syscall.SYS_READ, c.raw.Read, p)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}

func (c *conn) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		n, err = c.call("write", syscall.SYS_WRITE, c.raw.Write, p[written:])
		written += n
	}
	return written, err
}

// call makes one system call on a buffer that is not empty. whenReady waits for the socket, and
// honours its deadlines, for as long as the function that it is given returns false.
func (c *conn) call(name string, number uintptr, whenReady func(func(fd uintptr) bool) error, p []byte) (int, error) {
	var n uintptr
	var errno syscall.Errno
	err := whenReady(func(fd uintptr) bool {
		for errno = syscall.EINTR; errno == syscall.EINTR; {
			n, _, errno = syscall.RawSyscall(number, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)))
		}
		return errno != syscall.EAGAIN
	})
	if err != nil {
		return 0, err
	}
	if errno != 0 {
		return 0, &net.OpError{Op: name, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: os.NewSyscallError(name, errno)}
	}
	return int(n), nil
}
