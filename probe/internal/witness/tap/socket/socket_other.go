//go:build !linux

package socket

import (
	"errors"
	"net/netip"
)

// BytesRead works only on Linux.
func BytesRead(_, _ netip.AddrPort) (int64, error) { return 0, errors.ErrUnsupported }
