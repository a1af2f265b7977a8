package kube

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"k8s.io/client-go/rest"
)

func TestFewRequestsDialAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const requests = 200
		var dials atomic.Int64
		refuse := make(chan struct{})
		client, err := New(&rest.Config{Host: "https://127.0.0.1:1", Dial: func(context.Context, string, string) (net.Conn, error) {
			dials.Add(1)
			<-refuse
			return nil, errors.New("refused")
		}})
		if err != nil {
			t.Fatal(err)
		}
		var running sync.WaitGroup
		for range requests {
			running.Go(func() {
				if resp, err := client.Do(t.Context(), Request{Path: "/api"}); err == nil {
					resp.Body.Close()
					t.Error("a request succeeded with no connection")
				}
			})
		}
		synctest.Wait()
		if got := dials.Load(); got != connectingAtOnce {
			t.Errorf("%d dials are under way, want %d", got, connectingAtOnce)
		}
		close(refuse)
		running.Wait()
	})
}

func TestRequestsThatHaveAConnectionHoldUpNoOthers(t *testing.T) {
	const requests = 4 * connectingAtOnce
	var arrived sync.WaitGroup
	arrived.Add(requests)
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		arrived.Done()
		arrived.Wait()
	}))
	defer server.Close()
	client, err := New(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	for range requests {
		running.Go(func() {
			resp, err := client.Do(t.Context(), Request{Path: "/api"})
			if err != nil {
				t.Error(err)
				return
			}
			resp.Body.Close()
		})
	}
	running.Wait()
}
