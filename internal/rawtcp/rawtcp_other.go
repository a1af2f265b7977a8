//go:build !linux || race

package rawtcp

import "net"

// Wrap returns conn. The race detector orders events across a socket only through the ordinary calls.
func Wrap(conn net.Conn) net.Conn { return conn }
