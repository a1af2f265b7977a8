package config

import (
	"fmt"
	"net"
	"path/filepath"

	"github.com/stalewatch/stalewatch/internal/spec"
)

// exclusive is something that only one subject can have.
type exclusive struct {
	// what and spelling are for the message.
	what, spelling string
	// key is the same for every spelling of the thing, and for every use to which it is put.
	key string
}

// reserve refuses a subject that needs something of which another already has the use. Two taps in one
// folder would restore each other's caches, and report them as their own subject's.
func reserve(taken map[string]bool, s spec.Subject) error {
	wanted := []exclusive{{"the name", s.Name, "name " + s.Name}}
	if tap := s.Tap; tap != nil {
		wanted = append(wanted,
			exclusive{"the tap address", tap.ListenAddress, addressKey(tap.ListenAddress)},
			exclusive{"the tap folder", tap.Dir, pathKey(tap.Dir)})
		if tap.StateDir != "" {
			wanted = append(wanted, exclusive{"the tap's state folder (stateDir)", tap.StateDir, pathKey(tap.StateDir)})
		}
	}
	if s.Hook != nil {
		wanted = append(wanted, exclusive{"the hook socket", s.Hook.Socket, pathKey(s.Hook.Socket)})
	}
	for _, thing := range wanted {
		if taken[thing.key] {
			return fmt.Errorf("another subject already has %s %q: give each its own", thing.what, thing.spelling)
		}
	}
	// Only now, because one subject may keep its state in its own tap folder.
	for _, thing := range wanted {
		taken[thing.key] = true
	}
	return nil
}

func addressKey(address string) string {
	if host, port, err := net.SplitHostPort(address); err == nil && host == "localhost" {
		address = net.JoinHostPort("127.0.0.1", port)
	}
	return "address " + address
}

// pathKey follows the links in as much of the path as exists, such as /var/run to /run.
func pathKey(path string) string {
	existing, err := filepath.Abs(path)
	if err != nil {
		return "path " + filepath.Clean(path)
	}
	missing := ""
	for existing != filepath.Dir(existing) {
		if resolved, err := filepath.EvalSymlinks(existing); err == nil {
			existing = resolved
			break
		}
		missing = filepath.Join(filepath.Base(existing), missing)
		existing = filepath.Dir(existing)
	}
	return "path " + filepath.Join(existing, missing)
}
