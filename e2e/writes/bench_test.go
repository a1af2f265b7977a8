package writes_test

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// BenchmarkWriteLatency sends one update in turn directly, through the tap, and through a tap that reads
// no writes. Run it with -benchtime=1x.
//
// The API server's own time varies by far more than a millisecond, so it is taken off each write: a front
// passes the write on, and measures how long the server took from the last byte in to the last byte out.
func BenchmarkWriteLatency(b *testing.B) {
	c := shared.Get(b)
	for _, size := range []struct {
		name          string
		bytes, rounds int
	}{{"1KiB", 1 << 10, 2000}, {"1MiB", 1<<20 - 100, 300}} {
		for _, contentType := range []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf} {
			b.Run(size.name+"/"+contentType[strings.LastIndexAny(contentType, "/.")+1:], func(b *testing.B) {
				maps := c.ConfigMaps(b, c.Namespace(b))
				maps.Create("a")
				front := startFront(b, c)
				reading := startSidecarAs(b, front.access)
				forwarding := startSidecarAs(b, front.access, "--feature-gates=Writes=false,Rights=false")
				body := encodedConfigMap(b, size.bytes, contentType)
				var paths []func() time.Duration
				for _, as := range []cluster.Access{front.access, forwarding.subject, reading.subject} {
					paths = append(paths, front.timedUpdate(b, as, maps.Namespace, body, contentType))
				}
				times := make([][]time.Duration, len(paths))
				for range size.rounds {
					for _, i := range rand.Perm(len(paths)) {
						times[i] = append(times[i], paths[i]())
					}
				}
				reading.Eventually(sw.Equals("requests_total", sw.Labels{"verb": "update"}, float64(size.rounds)), sw.Equals("skipped_requests_total", nil, 0))

				b.ReportMetric(0, "ns/op")
				for name, q := range map[string]float64{"p50": 0.5, "p99": 0.99} {
					direct, forwarded, read := quantile(times[0], q), quantile(times[1], q), quantile(times[2], q)
					b.ReportMetric(direct, "direct-"+name+"-ms")
					b.ReportMetric(read-direct, "added-"+name+"-ms")
					b.ReportMetric(read-forwarded, "reading-"+name+"-ms")
				}
			})
		}
	}
}

// quantile is in milliseconds.
func quantile(values []time.Duration, q float64) float64 {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)))].Seconds() * 1000
}

func encodedConfigMap(b *testing.B, size int, contentType string) []byte {
	text := make([]byte, size)
	for i := range text {
		text[i] = byte('a' + rand.IntN(26))
	}
	object := &corev1.ConfigMap{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, ObjectMeta: metav1.ObjectMeta{Name: "a"}, Data: map[string]string{"key": string(text)},
	}
	body, err := json.Marshal(object)
	if contentType == runtime.ContentTypeProtobuf {
		body, err = runtime.Encode(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), object)
	}
	rig.Check(b, err)
	return body
}

// front stands before the API server, and times it.
type front struct {
	access   cluster.Access
	upstream http.RoundTripper
	// serverTime is how long the last update spent behind the front.
	serverTime atomic.Int64
}

func startFront(b *testing.B, c *cluster.Cluster) *front {
	target, err := url.Parse(c.Admin.Server)
	rig.Check(b, err)
	f := &front{}
	f.upstream, err = rest.TransportFor(c.Admin.Config())
	rig.Check(b, err)
	server := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: f, FlushInterval: -1,
	})
	server.EnableHTTP2 = true
	server.TLS = &tls.Config{Certificates: []tls.Certificate{c.Certificate(b)}}
	server.StartTLS()
	b.Cleanup(server.Close)
	f.access = c.Admin.Via(server.URL, c.Admin.CAFile)
	return f
}

func (f *front) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method != http.MethodPut {
		return f.upstream.RoundTrip(r)
	}
	body := bytes.NewBuffer(make([]byte, 0, r.ContentLength+bytes.MinRead))
	if _, err := body.ReadFrom(r.Body); err != nil {
		return nil, err
	}
	began := time.Now()
	r.Body = io.NopCloser(body)
	resp, err := f.upstream.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	whole := *resp
	whole.Body = io.NopCloser(bytes.NewReader(answer))
	f.serverTime.Store(int64(time.Since(began)))
	return &whole, err
}

// timedUpdate returns a function that sends the body, and says how long that took outside the API server.
func (f *front) timedUpdate(b *testing.B, as cluster.Access, namespace string, body []byte, contentType string) func() time.Duration {
	client, err := rest.HTTPClientFor(as.Config())
	rig.Check(b, err)
	return func() time.Duration {
		request, err := http.NewRequestWithContext(b.Context(), http.MethodPut, as.Server+"/api/v1/namespaces/"+namespace+"/configmaps/a", bytes.NewReader(body))
		rig.Check(b, err)
		// Naming the encoding keeps this client from spending the time to undo it.
		request.Header = http.Header{"Content-Type": {contentType}, "Accept": {contentType}, "Accept-Encoding": {"gzip"}}
		began := time.Now()
		resp, err := client.Do(request)
		rig.Check(b, err)
		defer resp.Body.Close()
		if _, err := io.Copy(io.Discard, resp.Body); err != nil || resp.StatusCode != http.StatusOK {
			b.Fatalf("the update gave %s: %v", resp.Status, err)
		}
		return time.Since(began) - time.Duration(f.serverTime.Load())
	}
}
