package sim

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// library is a client library, named as in the client matrix of docs/clients.md. Each is modelled by
// what it asks for, what it does to its cache, and how it takes each failure.
type library string

const (
	streamingClientGo library = "client-go, streaming lists"
	plainClientGo     library = "client-go, plain lists"
	controllerRuntime library = "controller-runtime"
	pythonList        library = "Python, list first"
	pythonBare        library = "Python, bare watch loop"
	javaScript        library = "JavaScript informer"
	fluentClient      library = "kubernetes-fluent-client"
)

func libraries() []library {
	return []library{streamingClientGo, plainClientGo, controllerRuntime, pythonList, pythonBare, javaScript, fluentClient}
}

func (l library) isGo() bool {
	return l == streamingClientGo || l == plainClientGo || l == controllerRuntime
}

// usualProtocol is what the library speaks unless it is told otherwise.
func (l library) usualProtocol() protocol {
	if l.isGo() {
		return http2
	}
	return http1
}

func (l library) userAgent() string {
	switch l {
	case pythonList, pythonBare:
		return "OpenAPI-Generator/30.1.0/python"
	case javaScript:
		return "node-fetch"
	case fluentClient:
		return "kubernetes-fluent-client"
	default:
		return "controller/v0.0.0 (linux/amd64) kubernetes/$Format"
	}
}

func (l library) run(ctx context.Context, i *informer) {
	switch l {
	case pythonList:
		runPythonList(ctx, i)
	case pythonBare:
		runPythonBare(ctx, i)
	case javaScript:
		runJavaScript(ctx, i)
	case fluentClient:
		runFluent(ctx, i)
	default:
		(&reflector{informer: i, streaming: l != plainClientGo}).run(ctx)
	}
}

func fromVersion(version int) url.Values {
	if version == 0 {
		return url.Values{}
	}
	return url.Values{"resourceVersion": {strconv.Itoa(version)}}
}

// watchOnce follows one watch to its end. An orderly end is no error.
func (i *informer) watchOnce(ctx context.Context, query url.Values, version *int) error {
	s, err := i.watch(ctx, query)
	if err != nil {
		return err
	}
	if _, err := s.follow(version); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func withPythonTimeout(query url.Values) url.Values {
	query.Set("timeoutSeconds", "3600")
	return query
}

// runPythonList lists and watches, and starts over a second after any error.
func runPythonList(ctx context.Context, i *informer) {
	for ctx.Err() == nil {
		listed, err := i.list(ctx, i.scope, url.Values{})
		if err == nil {
			i.replace(listed.objects)
		}
		for err == nil {
			err = i.watchOnce(ctx, withPythonTimeout(fromVersion(listed.version)), &listed.version)
			if i.retriesExpired && codeOf(err) == http.StatusGone {
				err = i.watchOnce(ctx, withPythonTimeout(fromVersion(listed.version)), &listed.version)
			}
		}
		sleep(ctx, time.Second)
	}
}

// runPythonBare watches from no version each time, and removes an object only when told of its deletion.
func runPythonBare(ctx context.Context, i *informer) {
	for ctx.Err() == nil {
		if err := i.watchOnce(ctx, withPythonTimeout(url.Values{}), new(int)); err != nil {
			sleep(ctx, time.Second)
		}
	}
}

// runJavaScript resumes after any failure, and lists again only after a 410.
func runJavaScript(ctx context.Context, i *informer) {
	for version := 0; ctx.Err() == nil; {
		if version == 0 {
			listed, err := i.list(ctx, i.scope, url.Values{})
			if err != nil {
				sleep(ctx, time.Second)
				continue
			}
			i.replace(listed.objects)
			version = listed.version
		}
		err := i.watchOnce(ctx, fromVersion(version), &version)
		if codeOf(err) == http.StatusGone {
			version = 0
		} else if err != nil {
			sleep(ctx, time.Second)
		}
	}
}

// runFluent lists before every watch, and also on a timer. It watches from the version of its last list,
// even if the list just before has failed. The second watch that the real library sometimes opens for
// the same cache is not modelled.
func runFluent(ctx context.Context, i *informer) {
	version := 0 // under the world's lock
	refill := func() {
		if listed, err := i.list(ctx, i.scope, url.Values{}); err == nil {
			i.merge(listed.objects)
			i.locked(func() { version = listed.version })
		}
	}
	go func() {
		interval := i.refillInterval + i.between(0, time.Second, i.name)
		for sleep(ctx, interval) {
			refill()
		}
	}()
	for ctx.Err() == nil {
		refill()
		var query url.Values
		i.locked(func() { query = fromVersion(version) })
		err := i.watchOnce(ctx, query, new(int))
		if codeOf(err) == http.StatusGone {
			i.locked(func() { version = 0 })
		} else if err != nil {
			sleep(ctx, i.between(time.Second, 2*time.Second, i.name))
		}
	}
}
