package tap

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
)

const (
	maxPrograms = 16
	// maxProgramName is the longest name of a field manager that the API server takes.
	maxProgramName = 128
)

// programNames collects the names under which the API server records the subject's writes in managedFields:
// the request's fieldManager, or else its User-Agent up to the first slash.
type programNames struct {
	// names is replaced and never changed, so that a request takes no lock.
	names atomic.Pointer[[]string]
}

func (p *programNames) note(r *http.Request) {
	program, _, _ := strings.Cut(r.UserAgent(), "/")
	p.add(program)
	if strings.Contains(r.URL.RawQuery, "fieldManager=") {
		p.add(r.URL.Query().Get("fieldManager"))
	}
}

func (p *programNames) add(name string) {
	names := p.list()
	if name == "" || len(name) > maxProgramName || len(names) >= maxPrograms || slices.Contains(names, name) {
		return
	}
	// Of two requests that race, one may lose its name. The next that carries it adds it again.
	p.names.Store(new(append(slices.Clone(names), strings.Clone(name))))
}

func (p *programNames) list() []string {
	if names := p.names.Load(); names != nil {
		return *names
	}
	return nil
}
