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
// It polls the content, which is right wherever inotify needs care: a ConfigMap volume's swapped
// symbolic links, editors that rename, and network file systems. A change counts once two reads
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
		if force || (current == previous && current != applied) {
			reload(content, err)
			applied = current
		}
		previous = current
	}
}
