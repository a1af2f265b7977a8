package hookd

import (
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
	"github.com/stalewatch/stalewatch/probe/internal/witness"
	"github.com/stalewatch/stalewatch/probe/internal/witness/mirror"
)

// hookWitness is the hook's socket, and the caches that were reported on it.
type hookWitness struct {
	*mirror.Set
	server *Server
}

// Start returns once the socket listens.
func Start(env witness.Env, subject spec.Subject) (witness.Witness, error) {
	set := mirror.NewSet(env, subject, view.WitnessHook, view.StageCached)
	server, err := start(*subject.Hook, mirrorSink{set}, env.Logger)
	if err != nil {
		return nil, err
	}
	return &hookWitness{Set: set, server: server}, nil
}

func (w *hookWitness) Close() {
	w.server.Close()
	w.Set.Close()
}
