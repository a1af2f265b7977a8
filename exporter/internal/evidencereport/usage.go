package evidencereport

import (
	"context"
	"io"

	"github.com/stalewatch/stalewatch/exporter/internal/evidence"
)

// ReadUsage reads logs as `stalewatch evidence` does, and adds up their usage records alone.
func ReadUsage(ctx context.Context, paths []string, stdin io.Reader) (*evidence.Usages, Input, error) {
	t := newTally(query{})
	t.onlyUsage = true
	err := t.readAll(ctx, paths, stdin)
	return &t.usages, t.input, err
}

// readAll reads standard input for "-", and if there are no paths.
func (t *tally) readAll(ctx context.Context, paths []string, stdin io.Reader) error {
	if len(paths) == 0 {
		paths = []string{"-"}
	}
	for _, path := range paths {
		var err error
		// kingpin hands over a lone "-" as an empty argument.
		if path == "-" || path == "" {
			err = t.read(ctx, "standard input", interruptible(ctx, stdin))
		} else {
			err = t.readPath(ctx, path)
		}
		if err != nil {
			return err
		}
	}
	if count := t.usages.Incomplete(); count > 0 {
		t.input.warn("the last usage of %d of the runs lacks a part, so it is left out; their earlier ones count", count)
	}
	return nil
}
