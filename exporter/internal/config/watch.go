package config

import (
	"context"
	"os"
	"time"
)

const pollInterval = time.Second

// Watch calls reload with the file's content, or with the error from reading it, whenever that
// changes from loaded and whenever forced delivers. It returns when ctx ends.
//
// It polls, because inotify misses changes in a ConfigMap volume's swapped symbolic links, with editors
// that rename, and on network file systems. A change counts once two reads
// agree, so that a file caught half written is not applied.
func Watch(ctx context.Context, path string, loaded []byte, forced <-chan os.Signal, reload func([]byte, error)) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	type reading struct {
		content string
		failed  bool
	}
	applied := reading{content: string(loaded)}
	previous := applied
	for {
		force := false
		select {
		case <-ctx.Done():
			return
		case <-forced:
			force = true
		case <-ticker.C:
		}
		content, err := ReadFile(path)
		current := reading{string(content), err != nil}
		isSettledChange := current == previous && current != applied
		if force || isSettledChange {
			reload(content, err)
			applied = current
		}
		previous = current
	}
}
