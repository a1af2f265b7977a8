package tap

import (
	"net/http"
	"strings"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/probe/internal/witness/tap/habit"
)

// clientSigns are what a request shows of the client that makes it.
type clientSigns struct {
	// reflector is true of a watch as client-go's informer makes it, with bookmarks and a timeout.
	reflector    bool
	impersonates bool
	// clientGo is true if the User-Agent has client-go's form, "name/version (os/arch) library/commit".
	clientGo bool
}

func clientSignsOf(r *http.Request) clientSigns {
	query := r.URL.Query()
	// The Python client has no informer of its own, so those options say nothing of the code around it.
	python := strings.Contains(strings.ToLower(r.UserAgent()), "python")
	return clientSigns{
		reflector:    kube.IsTrue(query, "sendInitialEvents") || kube.IsTrue(query, "allowWatchBookmarks") && query.Has("timeoutSeconds") && !python,
		impersonates: r.Header.Get("Impersonate-User") != "",
		clientGo:     strings.Contains(r.UserAgent(), " (linux/"),
	}
}

// client gathers what the model of habits needs to know of a client of the scope.
func (t *tracker) client(s *scope, reflector bool) habit.Client {
	return habit.Client{
		Habits: t.cfg.Habits, Reflector: reflector, Impersonates: s.impersonates,
		Named: t.sink.Named(s.Scope), StopsInformers: t.sink.StopsInformers(),
	}
}
