package proxy

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"k8s.io/client-go/rest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rig is a relay in front of a server of the test's own.
type rig struct {
	*Server
	origin *httptest.Server
	url    string
}

func start(t *testing.T, handler http.HandlerFunc, adjust func(*rest.Config, *Options)) *rig {
	t.Helper()
	origin := httptest.NewUnstartedServer(handler)
	origin.EnableHTTP2 = true
	origin.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	origin.StartTLS()
	t.Cleanup(origin.Close)
	cluster := &rest.Config{Host: origin.URL}
	cluster.CAData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: origin.Certificate().Raw})
	options := Options{Certificate: origin.TLS.Certificates[0], ConnState: func(net.Conn, http.ConnState) {}, Log: slog.New(slog.DiscardHandler)}
	adjust(cluster, &options)
	var err error
	options.Upstream, err = NewUpstream(cluster)
	check(t, err)
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(t, err)
	r := &rig{Server: Serve(listener, options), origin: origin, url: "https://" + listener.Addr().String()}
	t.Cleanup(func() { r.Close(0) })
	return r
}

func observed(observers ...Observer) func(*rest.Config, *Options) {
	return func(_ *rest.Config, o *Options) { o.Observers = observers }
}

func (r *rig) client(t *testing.T, http2 bool) *http.Client {
	roots := r.origin.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	transport := &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: http2,
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerConnection: 64 << 10, MaxReceiveBufferPerStream: 64 << 10},
	}
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: time.Minute}
}

func post(client *http.Client, address, body string) (string, error) {
	resp, err := client.Post(address, "text/plain", strings.NewReader(body))
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	return string(answer), err
}

func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = w.Write(body)
}

func inBothVersions(t *testing.T, test func(t *testing.T, http2 bool)) {
	t.Run("http1", func(t *testing.T) { test(t, false) })
	t.Run("http2", func(t *testing.T) { test(t, true) })
}

// record is what the hooks of one exchange heard.
type record struct {
	request, response bytes.Buffer
	status            int
	sent              Sent
	by                Ending
}

func recordTo(ended chan<- *record) Observer {
	return func(*Exchange) *Hooks {
		r := &record{}
		return &Hooks{
			RequestBody: func(p []byte) { r.request.Write(p) },
			Response:    func(status int, _ http.Header) { r.status = status },
			ResponseBody: func(p []byte, sent Sent) {
				r.response.Write(p)
				r.sent = sent
			},
			End: func(by Ending) {
				r.by = by
				ended <- r
			},
		}
	}
}

func TestLargeBodiesAndHeadersPassAndAreHeard(t *testing.T) {
	inBothVersions(t, func(t *testing.T, http2 bool) {
		ended := make(chan *record, 1)
		r := start(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Trailer", "Last")
			w.Header()["Long"] = r.Header["Long"]
			echo(w, r)
			w.Header().Set("Last", r.Proto)
		}, observed(recordTo(ended)))
		body, long := strings.Repeat("0123456789", 300_000), strings.Repeat("~", 100_000)
		request, err := http.NewRequest(http.MethodPut, r.url, strings.NewReader(body))
		check(t, err)
		request.Header.Set("Long", long)
		resp, err := r.client(t, http2).Do(request)
		check(t, err)
		defer resp.Body.Close()
		got, err := io.ReadAll(resp.Body)
		check(t, err)
		if string(got) != body || resp.Header.Get("Long") != long || resp.Trailer.Get("Last") != resp.Proto || (resp.ProtoMajor == 2) != http2 {
			t.Errorf("%s: got %d bytes, and the trailer %v", resp.Proto, len(got), resp.Trailer)
		}
		heard := <-ended
		if heard.request.String() != body || heard.response.String() != body || heard.status != http.StatusOK || heard.by != ByServer {
			t.Errorf("heard %d and %d bytes, status %d, ending %d", heard.request.Len(), heard.response.Len(), heard.status, heard.by)
		}
		if heard.sent.Body != int64(len(body)) || heard.sent.Socket < heard.sent.Body {
			t.Errorf("the last piece was sent as %+v", heard.sent)
		}
	})
}

func TestAnUnreachableServerGivesAResetAndNoAnswer(t *testing.T) {
	inBothVersions(t, func(t *testing.T, http2 bool) {
		r := start(t, echo, observed())
		client := r.client(t, http2)
		_, err := post(client, r.url, "")
		check(t, err)
		r.origin.Close()
		if _, err := post(client, r.url, ""); err == nil {
			t.Error("the old connection gave an answer")
		}
		if _, err := post(client, r.url, ""); !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("a new connection gave %v", err)
		}
	})
}

func TestWhoEndedAResponse(t *testing.T) {
	inBothVersions(t, func(t *testing.T, http2 bool) {
		for _, want := range []Ending{ByClient, ByNetwork} {
			ended, states := make(chan *record, 1), make(chan http.ConnState, 8)
			r := start(t, func(w http.ResponseWriter, r *http.Request) {
				w.(http.Flusher).Flush()
				<-r.Context().Done()
			}, func(_ *rest.Config, o *Options) {
				o.Observers = []Observer{recordTo(ended)}
				o.ConnState = func(_ net.Conn, state http.ConnState) { states <- state }
			})
			resp, err := r.client(t, http2).Get(r.url)
			check(t, err)
			if want == ByNetwork {
				r.origin.CloseClientConnections()
				if _, err := io.ReadAll(resp.Body); !errors.Is(err, io.ErrUnexpectedEOF) {
					t.Errorf("the client's read ended with %v", err)
				}
				for state := range states {
					if state == http.StateClosed {
						t.Error("the connection counts as closed by the client")
					}
					if state == http.StateClosed || state == http.StateHijacked {
						break
					}
				}
			}
			resp.Body.Close()
			if got := (<-ended).by; got != want {
				t.Errorf("got ending %d, want %d", got, want)
			}
		}
	})
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestAnOrderlyEndBelongsToWhoeverLeftFirst(t *testing.T) {
	for _, want := range []Ending{ByClient, ByServer} {
		server := roundTripFunc(func(*http.Request) (*http.Response, error) {
			body := io.NopCloser(iotest.DataErrReader(strings.NewReader("last")))
			return &http.Response{StatusCode: http.StatusOK, ContentLength: -1, Body: body}, nil
		})
		ended := make(chan *record, 1)
		ctx, hangUp := context.WithCancel(t.Context())
		request := httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil)
		resp, err := Transport(server, slog.New(slog.DiscardHandler), recordTo(ended)).RoundTrip(request)
		check(t, err)
		if want == ByClient {
			hangUp()
		}
		_, err = resp.Body.Read(make([]byte, 16))
		check(t, err)
		hangUp()
		_, _ = io.ReadAll(resp.Body)
		resp.Body.Close()
		if got := (<-ended).by; got != want {
			t.Errorf("got ending %d, want %d", got, want)
		}
	}
}

// The client's windows are so small that any error in their accounts soon stalls or breaks the connection.
func TestInterruptsLeaveTheWindowsRight(t *testing.T) {
	inBothVersions(t, func(t *testing.T, http2 bool) {
		last := strings.Repeat("!", 3000)
		var heard, whole atomic.Int64
		r := start(t, func(w http.ResponseWriter, r *http.Request) {
			for r.Context().Err() == nil {
				_, _ = w.Write(make([]byte, 5000))
				if r.URL.Path == "/short" {
					return
				}
				w.(http.Flusher).Flush()
				time.Sleep(100 * time.Microsecond)
			}
		}, observed(func(x *Exchange) *Hooks {
			return &Hooks{ResponseBody: func(_ []byte, sent Sent) {
				heard.Store(sent.Body)
				if x.Request.URL.Path != "/short" {
					x.Interrupt(func() []byte { return []byte(last) })
				}
			}}
		}))
		client := r.client(t, http2)
		for range 100 {
			got, err := post(client, r.url, "")
			check(t, err)
			if forwarded := strings.TrimSuffix(got, last); len(forwarded) != int(heard.Load()) {
				t.Fatalf("the client got %d bytes, and the hooks %d", len(forwarded), heard.Load())
			}
			if strings.HasSuffix(got, last) {
				whole.Add(1)
			}
		}
		if got, err := post(client, r.url+"/short", ""); err != nil || len(got) != 5000 || whole.Load() != 100 {
			t.Errorf("%d responses had the last bytes; then came %d bytes and %v", whole.Load(), len(got), err)
		}
	})
}

// The stream's window is large enough for updates to be held back, and the connection's is so small
// that the server soon waits for them.
func TestHeldWindowUpdatesStallNothing(t *testing.T) {
	body := strings.Repeat("x", 1<<20)
	r := start(t, echo, observed())
	client := r.client(t, true)
	client.Transport.(*http.Transport).HTTP2.MaxReceiveBufferPerStream = 1 << 20
	resp, err := client.Post(r.url, "text/plain", strings.NewReader(body))
	check(t, err)
	defer resp.Body.Close()
	n, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, resp.Body, make([]byte, 1000))
	if err != nil || n != int64(len(body)) {
		t.Errorf("%d bytes: %v", n, err)
	}
}

func TestAClientThatDoesNotReadHoldsUpTheServer(t *testing.T) {
	ended := make(chan *record, 1)
	var exchange atomic.Pointer[Exchange]
	r := start(t, func(w http.ResponseWriter, _ *http.Request) {
		check(t, http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Second)))
		_, _ = w.Write(make([]byte, 8<<20))
	}, observed(recordTo(ended), func(x *Exchange) *Hooks {
		exchange.Store(x)
		return nil
	}))
	resp, err := r.client(t, true).Get(r.url)
	check(t, err)
	defer resp.Body.Close()
	if heard := <-ended; heard.response.Len() > 64<<10 || exchange.Load().Acknowledged() != 0 {
		t.Errorf("the relay took %d bytes, and %d count as acknowledged", heard.response.Len(), exchange.Load().Acknowledged())
	}
}

func TestNoWriteFailsWhileConnectionsAreRenewed(t *testing.T) {
	inBothVersions(t, func(t *testing.T, http2 bool) {
		var served atomic.Int64
		var peers sync.Map
		var relay atomic.Pointer[rig]
		r := start(t, func(w http.ResponseWriter, r *http.Request) {
			peers.Store(r.RemoteAddr, true)
			switch served.Add(1) % 20 {
			case 0:
				w.Header().Set("Connection", "close") // as the API server does for --goaway-chance
			case 10:
				relay.Load().Renew()
			}
			echo(w, r)
		}, observed())
		relay.Store(r)
		client := r.client(t, http2)
		var writers sync.WaitGroup
		for writer := range 5 {
			writers.Go(func() {
				for n := range 40 {
					body := fmt.Sprint(writer, " ", n)
					if got, err := post(client, r.url, body); got != body {
						t.Errorf("got %q, %v", got, err)
					}
				}
			})
		}
		writers.Wait()
		connections := 0
		for range peers.Range {
			connections++
		}
		if served.Load() != 200 || connections < 10 {
			t.Errorf("%d requests were served over %d connections", served.Load(), connections)
		}
	})
}

func TestAPanicInAnObserverCostsOnlyItsOwnHooks(t *testing.T) {
	inBothVersions(t, func(t *testing.T, http2 bool) {
		ended, panicked := make(chan *record, 1), make(chan Ending, 1)
		r := start(t, echo, observed(func(*Exchange) *Hooks { panic("a bug") }, func(*Exchange) *Hooks {
			return &Hooks{ResponseBody: func([]byte, Sent) { panic("a bug") }, End: func(by Ending) { panicked <- by }}
		}, recordTo(ended)))
		got, err := post(r.client(t, http2), r.url, "text")
		if got != "text" || <-panicked != ByPanic || (<-ended).response.String() != "text" {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

func TestAConnectionBeyondTheBoundWaitsItsTurn(t *testing.T) {
	r := start(t, echo, func(_ *rest.Config, o *Options) { o.MaxConnections = func() int { return 1 } })
	first, second := r.client(t, true), r.client(t, false)
	_, err := post(first, r.url, "")
	check(t, err)
	second.Timeout = 200 * time.Millisecond
	if _, err := post(second, r.url, ""); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("got %v", err)
	}
	first.CloseIdleConnections()
	second.Timeout = time.Minute
	_, err = post(second, r.url, "")
	check(t, err)
}

func TestTheServerIsReachedThroughAnHTTPProxy(t *testing.T) {
	asked := make(chan *http.Request, 1)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked <- r
		server, dialErr := net.Dial("tcp", r.Host)
		client, _, err := http.NewResponseController(w).Hijack()
		if err := errors.Join(dialErr, err); err != nil {
			t.Error(err)
			return
		}
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(client, server) }()
		_, _ = io.Copy(server, bufio.NewReader(client))
		server.Close()
		client.Close()
	}))
	defer proxy.Close()
	r := start(t, echo, func(cluster *rest.Config, _ *Options) {
		cluster.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: proxy.Listener.Addr().String(), User: url.UserPassword("a", "b")})
	})
	if got, err := post(r.client(t, true), r.url, "text"); got != "text" {
		t.Fatalf("got %q, %v", got, err)
	}
	if request := <-asked; request.Method != http.MethodConnect || request.Header.Get("Proxy-Authorization") != "Basic YTpi" {
		t.Errorf("the proxy was asked %s with %v", request.Method, request.Header)
	}
}
