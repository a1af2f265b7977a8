package webhook

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/stalewatch/stalewatch/internal/kube"
)

const testHost = "injector.system.svc"

func clientOf(t *testing.T, handler http.Handler) *kube.Client {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	client, err := kube.New(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

// store holds the Secret and the configuration, and refuses a write from an older version.
type store struct {
	mu      sync.Mutex
	objects map[bool]string // by whether it is the Secret
	version int
	// before runs ahead of each request, so that a test can let another replica cut in.
	before func(*http.Request)
}

func newStore() *store {
	return &store{objects: map[bool]string{
		true:  `{"metadata":{"resourceVersion":"0"}}`,
		false: `{"metadata":{"resourceVersion":"0"},"webhooks":[{"name":"inject"}]}`,
	}}
}

func (s *store) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	before := s.before
	s.mu.Unlock()
	if before != nil {
		before(r)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	isSecret := strings.Contains(r.URL.Path, "/secrets/")
	if r.Method == http.MethodPatch {
		body, _ := io.ReadAll(r.Body)
		version, _, _ := strings.Cut(s.objects[isSecret], "}")
		rest, current := strings.CutPrefix(string(body), version)
		if !current {
			w.WriteHeader(http.StatusConflict)
			return
		}
		s.version++
		s.objects[isSecret] = `{"metadata":{"resourceVersion":"` + strconv.Itoa(s.version) + `"` + rest
	}
	_, _ = io.WriteString(w, s.objects[isSecret])
}

func (s *store) set(before func(*http.Request)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.before = before
}

func (s *store) trust(t *testing.T) *x509.CertPool {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	var configuration webhookConfiguration
	if err := json.Unmarshal([]byte(s.objects[false]), &configuration); err != nil {
		t.Fatal(err)
	}
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(configuration.Webhooks[0].ClientConfig.CABundle)
	return pool
}

func replica(client *kube.Client, now *time.Time) *rotator {
	return &rotator{client: client, host: testHost, lifetime: time.Hour, now: func() time.Time { return *now }}
}

func mustSync(t *testing.T, r *rotator) *tls.Certificate {
	t.Helper()
	pair, err := r.sync(t.Context())
	if err != nil {
		t.Errorf("sync: %v", err)
	}
	return pair
}

func checkTrusted(t *testing.T, pair *tls.Certificate, roots *x509.CertPool, now time.Time) {
	t.Helper()
	if _, err := pair.Leaf.Verify(x509.VerifyOptions{DNSName: testHost, Roots: roots, CurrentTime: now}); err != nil {
		t.Fatalf("at %s: %v", now, err)
	}
}

func TestReplicasAreTrustedThroughRotationsAndRestarts(t *testing.T) {
	s, now, random := newStore(), time.Now(), rand.New(rand.NewPCG(1, 2))
	client := clientOf(t, s)
	replicas := []*rotator{replica(client, &now), replica(client, &now)}
	serving := []*tls.Certificate{mustSync(t, replicas[0]), mustSync(t, replicas[1])}
	serials := map[string]bool{}
	for range 100 {
		now = now.Add(3 * time.Minute)
		lagging := s.trust(t) // an API server that is a round behind
		var round sync.WaitGroup
		for i := range replicas {
			if random.IntN(10) == 0 {
				replicas[i] = replica(client, &now)
			}
			round.Go(func() { serving[i] = mustSync(t, replicas[i]) })
		}
		round.Wait()
		for _, pair := range serving {
			checkTrusted(t, pair, lagging, now)
			checkTrusted(t, pair, s.trust(t), now)
			serials[pair.Leaf.SerialNumber.String()] = true
		}
	}
	if len(serials) < 7 || len(serials) > 8 {
		t.Errorf("served %d certificates in 300 minutes, want one for every 42", len(serials))
	}
}

func TestARaceAtAnyRequestLeavesOneCertificate(t *testing.T) {
	for cutIn := range 4 {
		s, now := newStore(), time.Now()
		client, requests := clientOf(t, s), 0
		var other *tls.Certificate
		s.set(func(*http.Request) {
			if requests++; requests == cutIn+1 {
				s.set(nil)
				other = mustSync(t, replica(client, &now))
			}
		})
		first := mustSync(t, replica(client, &now))
		if !first.Leaf.Equal(other.Leaf) {
			t.Errorf("cutting in at request %d left two certificates", cutIn)
		}
		checkTrusted(t, first, s.trust(t), now)
	}
}

func TestDamageIsRepaired(t *testing.T) {
	s, now := newStore(), time.Now()
	r := replica(clientOf(t, s), &now)
	for _, damage := range []func(){
		func() { s.objects[false] = newStore().objects[false] },
		func() { s.objects[true] = `{"metadata":{"resourceVersion":"0"},"data":{"current.pem":"AAAA"}}` },
		func() { now = now.Add(24 * time.Hour) },
	} {
		mustSync(t, r)
		s.mu.Lock()
		damage()
		s.mu.Unlock()
		checkTrusted(t, mustSync(t, r), s.trust(t), now)
	}
}

func TestACertificateAboutToExpireIsNotServed(t *testing.T) {
	s, now := newStore(), time.Now()
	client := clientOf(t, s)
	mustSync(t, replica(client, &now))
	now = now.Add(time.Hour - 5*time.Second) // no replica ran meanwhile
	checkTrusted(t, mustSync(t, replica(client, &now)), s.trust(t), now.Add(roundInterval(time.Hour)))
}
