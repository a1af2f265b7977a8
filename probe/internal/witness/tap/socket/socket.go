// Package socket asks the kernel how much a local process has read from a TCP connection. That works
// without privileges where both ends are in our network namespace, as they are in a pod.
package socket

import (
	"errors"
	"net"
)

// ErrClosed is BytesRead's error once the other process has closed its end.
var ErrClosed = errors.New("the other end of the connection is closed")

// ReadByPeer is BytesRead for our end of a connection. One that the kernel does not know, as in the
// simulator, answers for itself.
func ReadByPeer(conn net.Conn) (int64, error) {
	if simulated, ok := conn.(interface{ ReadByPeer() (int64, error) }); ok {
		return simulated.ReadByPeer()
	}
	return BytesRead(conn.LocalAddr().(*net.TCPAddr).AddrPort(), conn.RemoteAddr().(*net.TCPAddr).AddrPort())
}
