package config

import (
	"bytes"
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
	applied := reading{content: loaded}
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
		var current reading
		current.content, current.err = ReadFile(path)
		if force || (current.equal(previous) && !current.equal(applied)) {
			reload(current.content, current.err)
			applied = current
		}
		previous = current
	}
}

type reading struct {
	content []byte
	err     error
}

func (r reading) equal(other reading) bool {
	return (r.err == nil) == (other.err == nil) && bytes.Equal(r.content, other.content)
}
