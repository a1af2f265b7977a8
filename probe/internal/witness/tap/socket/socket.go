// Package socket asks the kernel how much a local process has read from a TCP connection. That works
// without privileges where both ends are in our network namespace, as they are in a pod.
package socket

import "errors"

// ErrClosed is BytesRead's error once the other process has closed its end.
var ErrClosed = errors.New("the other end of the connection is closed")
