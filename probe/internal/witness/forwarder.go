package witness

import "context"

// Forwarder is a witness that forwards the subject's requests, so closing it cuts the subject off.
type Forwarder interface {
	// Linger returns once the subject no longer needs it, or when ctx ends. Unlike the witness's other
	// methods, it may be called at any time.
	Linger(ctx context.Context)
}
