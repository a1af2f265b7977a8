package tap

import (
	"hash/crc32"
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
	// library is a fingerprint of the User-Agent, which tells apart the libraries of one process.
	library uint32
	// mergesLists is true of kubernetes-fluent-client, which takes from a list no older version of an object that it holds.
	mergesLists bool
}

func clientSignsOf(r *http.Request) clientSigns {
	query := r.URL.Query()
	// The Python client has no informer of its own, so those options say nothing of the code around it.
	python := strings.Contains(strings.ToLower(r.UserAgent()), "python")
	return clientSigns{
		reflector:    kube.IsTrue(query, "sendInitialEvents") || kube.IsTrue(query, "allowWatchBookmarks") && query.Has("timeoutSeconds") && !python,
		impersonates: r.Header.Get("Impersonate-User") != "",
		clientGo:     strings.Contains(r.UserAgent(), " (linux/"),
		library:      crc32.ChecksumIEEE([]byte(r.UserAgent())),
		mergesLists:  strings.HasPrefix(r.UserAgent(), "kubernetes-fluent-client"),
	}
}

// client gathers what the model of habits needs to know of a client of the scope.
func (t *tracker) client(s *scope, reflector bool) habit.Client {
	return habit.Client{
		Habits: t.cfg.Habits, Reflector: reflector, Impersonates: s.impersonates,
		Named: t.sink.Named(s.Scope), StopsInformers: t.sink.StopsInformers(),
	}
}
