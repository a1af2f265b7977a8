package sim

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
)

const serverAddress = "apiserver.invalid:443"

// serverCertificate is made once. Clients in the simulator do not verify it.
var serverCertificate = sync.OnceValue(func() tls.Certificate {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		panic(err)
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
})

// apiServer is one run of the model API server.
type apiServer struct {
	*world
	host *host
	http *http.Server
}

type connKey struct{}

func (w *world) startServer() {
	s := &apiServer{world: w, host: w.network.newHost()}
	s.http = &http.Server{
		Handler:   s,
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{serverCertificate()}, CurvePreferences: cheapCurves(), SessionTicketsDisabled: true},
		ErrorLog:  log.New(io.Discard, "", 0),
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, c.(*tls.Conn).NetConn())
		},
	}
	listener, err := s.host.listen("tcp", serverAddress)
	w.must(err)
	w.locked(w.storage.refillCache)
	w.server = s
	go s.http.ServeTLS(listener, "", "") //nolint:errcheck // it ends when the server is killed
}

func cheapCurves() []tls.CurveID { return []tls.CurveID{tls.X25519} }

func (w *world) killServer() {
	w.server.host.kill()
	_ = w.server.http.Close() // its sockets are closed already
	w.server = nil
}

// request is a parsed request for objects.
type request struct {
	scope
	name     string
	query    url.Values
	encoding encoding
	// fromSidecar is true for stalewatch's own requests, and false for the controller's.
	fromSidecar bool
}

func (r request) id() objectID { return objectID{r.resource, r.namespace + "/" + r.name} }

func parseRequest(r *http.Request) (request, bool) {
	req := request{query: r.URL.Query(), encoding: jsonEncoding{}, fromSidecar: r.UserAgent() == sidecarAgent}
	req.selects = req.query.Get("labelSelector") == selector
	for _, candidate := range []resource{configMaps, deployments} {
		rest, found := strings.CutPrefix(r.URL.Path, candidate.prefix()+"/")
		parts := strings.Split(rest, "/")
		if found && len(parts) > 2 && parts[0] == "namespaces" {
			req.namespace = parts[1]
			parts = parts[2:]
		}
		if !found || parts[0] != candidate.name {
			continue
		}
		req.resource = candidate
		if len(parts) > 1 {
			req.name = parts[1]
		}
		if candidate == configMaps && strings.HasPrefix(r.Header.Get("Accept"), protobufType) {
			req.encoding = protobufEncoding{}
		}
		return req, true
	}
	return req, false
}

func (s *apiServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	latency := s.between(time.Millisecond, 8*time.Millisecond, r.URL.Path)
	if !sleep(r.Context(), latency) {
		return
	}
	req, forObjects := parseRequest(r)
	if !forObjects {
		serveDiscovery(w, r)
		return
	}
	var rules rule
	s.locked(func() { rules = s.rulesFor(req) })
	s.tracef("%s: %s %s %s", r.UserAgent(), r.Proto, r.Method, r.URL)
	switch {
	case rules.refuses != 0 && r.Method == http.MethodGet:
		refuse(w, rules.refuses)
	case r.Method == http.MethodPatch:
		s.servePatch(w, r, req)
	case r.Method == http.MethodPost:
		s.serveCreate(w, r, req)
	case r.Method == http.MethodDelete:
		s.serveDelete(w, req)
	case req.name != "":
		s.serveGet(w, req)
	case req.query.Get("watch") == "":
		s.serveList(w, req, rules)
	case req.query.Has("sendInitialEvents") && (rules.listsAt != 0 || s.setup.noStreamingLists):
		refuse(w, http.StatusUnprocessableEntity)
	default:
		s.serveWatch(w, r, req, latency)
	}
}

func answer(w http.ResponseWriter, code int, contentType string, body []byte) {
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(code)
	_, _ = w.Write(body) // the client may be gone
}

func refuse(w http.ResponseWriter, code int) { answer(w, code, jsonType, statusJSON(code)) }

func serveDiscovery(w http.ResponseWriter, r *http.Request) {
	const entry = `{"name":%q,"kind":%q,"namespaced":true,"verbs":["get","list","watch","patch"]}`
	var body string
	switch r.URL.Path {
	case "/readyz":
		body = "{}"
	case "/apis":
		body = `{"groups":[{"name":"apps","versions":[{"groupVersion":"apps/v1","version":"v1"}],"preferredVersion":{"version":"v1"}}]}`
	case configMaps.prefix():
		body = fmt.Sprintf(`{"resources":[`+entry+`]}`, configMaps.name, configMaps.kind)
	case deployments.prefix():
		body = fmt.Sprintf(`{"resources":[`+entry+`,`+entry+`]}`, deployments.name, deployments.kind, deployments.name+"/status", deployments.kind)
	default:
		refuse(w, http.StatusNotFound)
		return
	}
	answer(w, http.StatusOK, jsonType, []byte(body))
}

// serveGet is the only read that passes the watch cache.
func (s *apiServer) serveGet(w http.ResponseWriter, req request) {
	var o *object
	s.locked(func() { o = s.storage.stored[req.id()] })
	answerObject(w, o)
}

func answerObject(w http.ResponseWriter, o *object) {
	if o == nil {
		refuse(w, http.StatusNotFound)
		return
	}
	answer(w, http.StatusOK, jsonType, objectJSON(o))
}

// servePatch takes an observed generation for a Deployment, and any patch as a change to a ConfigMap.
func (s *apiServer) servePatch(w http.ResponseWriter, r *http.Request, req request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	uid := gjson.GetBytes(body, "metadata.uid").Str
	observed := int(gjson.GetBytes(body, "status.observedGeneration").Int())
	s.mu.Lock()
	o := s.storage.stored[req.id()]
	conflict := o != nil && uid != "" && uid != o.uid
	if o != nil && !conflict && (req.resource == configMaps || observed > o.observed && observed <= o.generation) {
		next := *o
		next.observed = observed
		o = &next
		s.store(o.objectID, o)
	}
	s.mu.Unlock()
	if conflict {
		refuse(w, http.StatusConflict)
		return
	}
	answerObject(w, o)
}

func (s *apiServer) serveList(w http.ResponseWriter, req request, rules rule) {
	s.mu.Lock()
	p, code := s.page(req, rules)
	s.mu.Unlock()
	if code != http.StatusOK {
		refuse(w, code)
		return
	}
	answer(w, code, req.encoding.contentType(), req.encoding.encodePage(p))
}

func (s *apiServer) page(req request, rules rule) (page, int) {
	p := page{resource: req.resource, version: s.storage.head()}
	pageVersion, lastKey, continues := strings.Cut(req.query.Get("continue"), " ")
	switch {
	case continues && number(pageVersion) < s.storage.compacted && rules.listsAt == 0:
		return p, http.StatusGone
	case continues:
		p.version = number(pageVersion)
	case rules.listsAt != 0:
		p.version = rules.listsAt
	case number(req.query.Get("resourceVersion")) > p.version:
		return p, http.StatusGatewayTimeout // "too large resource version"
	}
	_, onlyName, byName := strings.Cut(req.query.Get("fieldSelector"), "metadata.name=")
	p.objects = slices.DeleteFunc(s.storage.list(req.scope, p.version), func(o *object) bool {
		return o.key <= lastKey || o.key == rules.omits || byName && o.name() != onlyName
	})
	if req.query.Get("labelSelector") == matchesNothing {
		p.objects = nil
	}
	limit := number(req.query.Get("limit"))
	if limit > 0 && limit < len(p.objects) && req.query.Get("resourceVersion") != "0" {
		p.remaining = len(p.objects) - limit
		p.objects = p.objects[:limit]
		p.next = strconv.Itoa(p.version) + " " + p.objects[limit-1].key
	}
	return p, http.StatusOK
}
