package witness

import "context"

// Carrier is a witness that carries the subject's requests, so that to close it cuts the subject off.
type Carrier interface {
	// Linger returns once the subject no longer needs it, or when ctx ends. Unlike the witness's other
	// methods, it may be called at any time.
	Linger(ctx context.Context)
}
