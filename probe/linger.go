package probe

import (
	"context"
	"sync"

	"github.com/stalewatch/stalewatch/probe/internal/witness"
)

// Linger returns once no subject sends its requests through us any more, or when ctx ends. Judging goes
// on meanwhile.
func (p *Probe) Linger(ctx context.Context) {
	var lingering sync.WaitGroup
	p.mu.Lock()
	for _, s := range p.subjects {
		for _, forwarder := range witnessesThatCan[witness.Forwarder](s) {
			lingering.Go(func() { forwarder.Linger(ctx) })
		}
	}
	p.mu.Unlock()
	lingering.Wait()
}
