package fault

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// Client is whoever sends requests with one token.
type Client interface{ BearerToken() string }

// Match selects requests. An empty field matches anything, so the zero Match hits every client.
type Match struct {
	Client   Client
	Agent    string // the start of the User-Agent
	Resource string // plural, without the group
	Verb     string // get, list, watch, or another method in lower case
	Where    func(Request) bool
}

// Request describes a request that reached the proxy.
type Request struct {
	Verb, Resource, Namespace, Name string
	Agent                           string
	URL                             *url.URL
	At                              time.Time

	token string
}

func (m Match) matches(r Request) bool {
	return (m.Client == nil || m.Client.BearerToken() == r.token) &&
		strings.HasPrefix(r.Agent, m.Agent) &&
		(m.Resource == "" || m.Resource == r.Resource) &&
		(m.Verb == "" || m.Verb == r.Verb) &&
		(m.Where == nil || m.Where(r))
}

func describe(r *http.Request) Request {
	d := Request{
		Verb: strings.ToLower(r.Method), Agent: r.UserAgent(), URL: r.URL, At: time.Now(),
		token: strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "),
	}
	parts := strings.Split(strings.Trim(r.URL.Path, "/"), "/")
	switch {
	case parts[0] == "api" && len(parts) > 2:
		parts = parts[2:]
	case parts[0] == "apis" && len(parts) > 3:
		parts = parts[3:]
	default:
		return d
	}
	if parts[0] == "namespaces" && len(parts) > 2 {
		d.Namespace, parts = parts[1], parts[2:]
	}
	d.Resource = parts[0]
	switch {
	case len(parts) > 1:
		d.Name = parts[1]
	case d.Verb != "get":
	case slices.Contains([]string{"true", "1"}, strings.ToLower(r.URL.Query().Get("watch"))):
		d.Verb = "watch"
	default:
		d.Verb = "list"
	}
	return d
}
