package probe

import (
	"fmt"

	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/probe/internal/reference/crd/pin"
)

// CheckPins reads a subject's pinned manifests as Apply would. It needs no cluster.
func CheckPins(s spec.Subject) error {
	if _, err := pin.Load(s.Definitions.Pins); err != nil {
		return fmt.Errorf("subject %q: %w", s.Name, err)
	}
	return nil
}
