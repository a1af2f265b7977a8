package proxy

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"
)

// dial opens an HTTP/1 connection to the relay or to its server.
func (r *rig) dial(t *testing.T, address string) net.Conn {
	t.Helper()
	roots := r.origin.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	conn, err := tls.Dial("tcp", strings.TrimPrefix(address, "https://"), &tls.Config{RootCAs: roots})
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(20*time.Second)))
	return conn
}

// readUntil returns what arrives up to and including a text.
func readUntil(t *testing.T, conn net.Conn, end string) string {
	t.Helper()
	var got []byte
	for one := make([]byte, 1); !bytes.HasSuffix(got, []byte(end)); got = append(got, one[0]) {
		if _, err := io.ReadFull(conn, one); err != nil {
			t.Fatalf("waiting for %q after %q: %v", end, got, err)
		}
	}
	return string(got)
}

// oddServer has a path for each kind of answer, and gives the same bytes each time.
func oddServer(w http.ResponseWriter, r *http.Request) {
	w.Header()["Date"] = nil
	w.Header()["Content-Type"] = nil
	switch r.URL.Path {
	case "/hints":
		w.Header().Set("Link", "</a>")
		w.WriteHeader(http.StatusEarlyHints)
		w.WriteHeader(http.StatusProcessing)
		fmt.Fprint(w, "done")
	case "/refuse":
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprint(w, "no")
	case "/empty":
		w.WriteHeader(http.StatusNoContent)
	case "/chunks":
		w.Header().Set("Keep-Alive", "timeout=5")
		w.Header()["lower-case"] = []string{"kept"}
		for _, event := range []string{"one\n", "two\n"} {
			fmt.Fprint(w, event)
			w.(http.Flusher).Flush()
		}
		w.Header().Set(http.TrailerPrefix+"Unannounced", "yes")
	case "/abort":
		fmt.Fprint(w, "half")
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	default:
		body, err := io.ReadAll(r.Body)
		fmt.Fprintln(w, r.Proto, r.RequestURI, r.Header, r.TransferEncoding, r.Trailer, string(body), err != nil)
	}
}

func TestAnHTTP1ClientGetsTheBytesThatItWouldGetDirectly(t *testing.T) {
	const host, last = " HTTP/1.1\r\nHost: a\r\n", "GET /last HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n"
	const expect = "Expect: 100-continue\r\nContent-Length: 4\r\n\r\n"
	// The client waits for the head of an answer before it sends the second part.
	for name, parts := range map[string][]string{
		"100-continue":           {"PUT /" + host + expect, "text" + last},
		"100-continue, refused":  {"PUT /refuse" + host + expect, "text"},
		"an unknown expectation": {"PUT /" + host + "Expect: more\r\nContent-Length: 0\r\n\r\n"},
		"interim answers":        {"GET /hints" + host + "\r\n" + last},
		"HEAD":                   {"HEAD /" + host + "\r\nHEAD /chunks" + host + "\r\n" + last},
		"no content":             {"DELETE /empty" + host + "\r\n" + last},
		"chunks and trailers":    {"GET /chunks" + host + "TE: trailers\r\n\r\n" + last},
		"a chunked request": {"POST /" + host + "Transfer-Encoding: chunked\r\nTrailer: Sum\r\n\r\n" +
			"2;name=value\r\nte\r\n2\r\nxt\r\n0\r\nSum: 4\r\n\r\n" + last},
		"a malformed chunk":          {"POST /" + host + "Transfer-Encoding: chunked\r\n\r\nzz\r\n"},
		"keep-alive after a refusal": {"PUT /refuse" + host + "Content-Length: 4\r\n\r\ntext" + last},
		"an empty line after a body": {"POST /" + host + "Content-Length: 4\r\n\r\ntext\r\n" + last},
		"hop-by-hop headers":         {"GET /a%2Fb?x=1;y=%zz" + host + "Connection: Mine\r\nMine: 1\r\nProxy-Authorization: x\r\n\r\n" + last},
		"HTTP/1.0":                   {"GET /chunks HTTP/1.0\r\n\r\n"},
		"a malformed request":        {"GET /\x01 nonsense\r\n\r\n"},
		"two lengths":                {"PUT /" + host + "Content-Length: 1\r\nContent-Length: 2\r\n\r\n"},
		"a response that breaks off": {"GET /abort" + host + "\r\n"},
		"OPTIONS":                    {"GET /" + host + "\r\nOPTIONS /" + host + "\r\n" + last},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, oddServer, observed())
			talk := func(address string) (got string) {
				conn := r.dial(t, address)
				for i, part := range parts {
					if i > 0 {
						got += readUntil(t, conn, "\r\n\r\n")
					}
					fmt.Fprint(conn, part)
				}
				rest, err := io.ReadAll(conn)
				check(t, err)
				return withoutDates(got + string(rest))
			}
			if got, want := talk(r.url), talk(r.origin.URL); got != want || !strings.HasPrefix(got, "HTTP/1.") {
				t.Errorf("through the relay:\n%q\ndirectly:\n%q", got, want)
			}
		})
	}
}

func withoutDates(text string) (kept string) {
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, "Date: ") {
			kept += line
		}
	}
	return kept
}

func TestAnAnswerPassesWhileTheRequestIsStillBeingSent(t *testing.T) {
	ended := make(chan *record, 1)
	r := start(t, func(w http.ResponseWriter, r *http.Request) {
		if err := http.NewResponseController(w).EnableFullDuplex(); err != nil {
			t.Error(err)
		}
		for lines := bufio.NewScanner(r.Body); lines.Scan(); w.(http.Flusher).Flush() {
			fmt.Fprintf(w, "<%s>", lines.Text())
		}
	}, observed(recordTo(ended)))
	conn := r.dial(t, r.url)
	fmt.Fprint(conn, "PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: 8\r\n\r\none\n")
	readUntil(t, conn, "<one>")
	fmt.Fprint(conn, "two\n")
	readUntil(t, conn, "<two>\r\n0\r\n\r\n")
	if heard := <-ended; heard.request.String() != "one\ntwo\n" || heard.response.String() != "<one><two>" || heard.by != ByServer {
		t.Errorf("heard %q and %q, ending %d", &heard.request, &heard.response, heard.by)
	}
}

func TestARefusalOfALargeBodyReachesAClientThatIsStillWriting(t *testing.T) {
	r := start(t, oddServer, observed())
	conn := r.dial(t, r.url)
	const size = 16 << 20
	fmt.Fprintf(conn, "PUT /refuse HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n", size)
	go func() { _, _ = conn.Write(make([]byte, size)) }()
	if got := readUntil(t, conn, "\r\n\r\nno"); !strings.HasPrefix(got, "HTTP/1.1 401") {
		t.Errorf("got %q", got)
	}
}

func TestNoAnswerToConcurrentWritesIsCutShort(t *testing.T) {
	r := start(t, echo, observed())
	body := strings.Repeat("x", 40_000)
	var writers sync.WaitGroup
	for range 8 {
		client := r.client(t, false)
		writers.Go(func() {
			for range 400 {
				if got, err := post(client, r.url, body); got != body || err != nil {
					t.Errorf("got %d bytes, %v", len(got), err)
					return
				}
			}
		})
	}
	writers.Wait()
}

// A proxy with a transport of its own would send the request again, and hide the failure.
func TestARequestThatTheServerDropsIsNotRepeated(t *testing.T) {
	var dropped atomic.Int64
	r := start(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/drop" {
			dropped.Add(1)
			panic(http.ErrAbortHandler)
		}
	}, observed())
	conn := r.dial(t, r.url)
	fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: a\r\n\r\n")
	readUntil(t, conn, "\r\n\r\n")
	fmt.Fprint(conn, "GET /drop HTTP/1.1\r\nHost: a\r\n\r\n")
	if got, _ := io.ReadAll(conn); len(got) > 0 || dropped.Load() != 1 {
		t.Errorf("got %q, and the server had the request %d times", got, dropped.Load())
	}
}

func TestTheServerClosingAnIdleConnectionClosesTheClients(t *testing.T) {
	r := start(t, echo, observed())
	conn := r.dial(t, r.url)
	fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: a\r\n\r\n")
	readUntil(t, conn, "\r\n\r\n")
	r.origin.CloseClientConnections()
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("got %v", err)
	}
}

func TestARequestGetsTheServersHostAndPathPrefix(t *testing.T) {
	inBothVersions(t, func(t *testing.T, http2 bool) {
		r := start(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "https://", r.Host, r.RequestURI) },
			func(cluster *rest.Config, _ *Options) { cluster.Host += "/clusters/one" })
		if got, err := post(r.client(t, http2), r.url+"/a%2Fb?c=d", ""); got != r.origin.URL+"/clusters/one/a%2Fb?c=d" {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

func TestAnUpgradedConnectionOutlastsTheClientsHalf(t *testing.T) {
	r := start(t, func(w http.ResponseWriter, _ *http.Request) {
		conn, in, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: test\r\n\r\n")
		input, _ := io.ReadAll(in)
		fmt.Fprintf(conn, "<%s>", input)
	}, observed())
	conn := r.dial(t, r.url)
	fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: test\r\n\r\n")
	readUntil(t, conn, "\r\n\r\n")
	fmt.Fprint(conn, "input")
	closeWrite(conn)
	if got, err := io.ReadAll(conn); string(got) != "<input>" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestTheScannerFindsAChunkedBodyHoweverItIsCut(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var want, stream bytes.Buffer
		chunks := httputil.NewChunkedWriter(&stream)
		for range random.IntN(6) {
			_, _ = io.MultiWriter(chunks, &want).Write(bytes.Repeat([]byte("0\r\n"), 1+random.IntN(20)))
		}
		check(t, chunks.Close())
		stream.WriteString(strings.Repeat("Name: "+strings.Repeat("v", random.IntN(2*maxChunkLine))+"\r\n", random.IntN(3)) + "\r\nNEXT")

		var got []byte
		for body := (&bodyScanner{next: chunkSize}); !body.ended() && stream.Len() > 0; {
			length, content := body.scan(stream.Bytes()[:1+random.IntN(min(stream.Len(), 50))], false)
			got = append(got, bytes.Join(content, nil)...)
			stream.Next(length)
		}
		if string(got) != want.String() || stream.String() != "NEXT" {
			t.Fatalf("seed %d: got %q and left %q", seed, got, &stream)
		}
	}
}

func TestASlowedStreamHoldsUpNoOther(t *testing.T) {
	var slowed atomic.Int64
	r := start(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 1<<20)) }, observed(func(x *Exchange) *Hooks {
		return &Hooks{ResponseBody: func(p []byte, _ Sent) {
			if x.Request.URL.Path == "/slow" {
				x.Slow(time.Hour)
				slowed.Add(int64(len(p)))
			}
		}}
	}))
	client := r.client(t, true)
	resp, err := client.Get(r.url + "/slow") //nolint:bodyclose // it is closed below, but a goroutine hides that
	check(t, err)
	defer resp.Body.Close()
	_, err = io.CopyN(io.Discard, resp.Body, 32<<10)
	check(t, err)
	go func() { _, _ = io.Copy(io.Discard, resp.Body) }()
	for range 3 {
		if got, err := post(client, r.url, ""); len(got) != 1<<20 {
			t.Fatalf("another stream got %d bytes, %v", len(got), err)
		}
	}
	if slowed.Load() > 256<<10 {
		t.Errorf("%d bytes of the slowed stream have passed", slowed.Load())
	}
}

func TestASlowedStreamGoesOn(t *testing.T) {
	inBothVersions(t, func(t *testing.T, http2 bool) {
		r := start(t, echo, observed(func(x *Exchange) *Hooks {
			return &Hooks{ResponseBody: func([]byte, Sent) { x.Slow(time.Millisecond) }}
		}))
		body := strings.Repeat("x", 1<<20)
		if got, err := post(r.client(t, http2), r.url, body); got != body {
			t.Errorf("got %d bytes, %v", len(got), err)
		}
	})
}

func TestALoweredBoundOnConnectionsIsFollowed(t *testing.T) {
	var bound atomic.Int64
	bound.Store(2)
	r := start(t, echo, func(_ *rest.Config, o *Options) { o.MaxConnections = func() int { return int(bound.Load()) } })
	bound.Store(1)
	_, err := post(r.client(t, true), r.url, "")
	check(t, err)
	second := r.client(t, false)
	second.Timeout = 200 * time.Millisecond
	if _, err := post(second, r.url, ""); err == nil {
		t.Fatal("a second connection was taken")
	}
	bound.Store(3)
	second.Timeout = time.Minute
	_, err = post(second, r.url, "")
	check(t, err)
}
