package config

import (
	"cmp"
	"errors"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/stalewatch/stalewatch/internal/spec"
)

// lease names the Lease of the subject's leader election.
type lease struct {
	Enabled   *boolean  `key:"enabled"`
	Namespace namespace `key:"namespace"`
	Name      leaseName `key:"name"`
	Identity  text      `key:"identity"`
}

func (l *lease) setFromFlag(s string) error {
	if s == "none" {
		l.Enabled = new(boolean(false))
		return nil
	}
	if ns, rest, qualified := strings.Cut(s, "/"); qualified {
		if err := l.Namespace.Set(ns); err != nil {
			return err
		}
		s = rest
	}
	return l.Name.Set(s)
}

// resolve returns nil if there is no Lease to follow or to look for.
func (l lease) resolve(fromProfile lease, sidecar bool, env Environment) (*spec.Lease, error) {
	if !ptr.Deref(cmp.Or(l.Enabled, fromProfile.Enabled), true) {
		return nil, nil
	}
	// Only the Lease's name or this replica's identity confirms that the subject uses it. A namespace does not.
	guessed := l.Name == "" && l.Identity == ""
	if l.Name == "" {
		l.Name = fromProfile.Name
		l.Namespace = cmp.Or(l.Namespace, fromProfile.Namespace)
	}
	if l.Name == "" {
		if l.Namespace != "" || l.Identity != "" {
			return nil, errors.New("the Lease has settings but no name: add --lease, or lease.name in the file")
		}
		if !sidecar {
			return nil, nil
		}
	}
	resolved := &spec.Lease{
		Namespace: cmp.Or(string(l.Namespace), env.Namespace), Name: string(l.Name), Identity: string(l.Identity),
		Guessed: guessed, AnyNamespace: guessed && l.Namespace == "" && !sidecar,
	}
	if sidecar {
		resolved.Identity = cmp.Or(resolved.Identity, env.Hostname, env.PodName)
	}
	return resolved, nil
}
