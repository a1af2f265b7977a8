//go:build !linux

package rawtcp

import "net"

// Wrap returns conn.
func Wrap(conn net.Conn) net.Conn { return conn }
