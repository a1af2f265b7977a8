package web

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

// serveLargePage returns the address of a server whose metrics fit in no socket, and a sign of each scrape.
func serveLargePage(t *testing.T) (address string, scrapes <-chan struct{}) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.NewGauge(prometheus.GaugeOpts{Name: "large", Help: strings.Repeat("x", 2<<20)}))
	gathered := make(chan struct{}, 100)
	server := httptest.NewUnstartedServer(nil)
	server.Config = NewServer(Options{Logger: slog.New(slog.DiscardHandler), Gatherer: prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		gathered <- struct{}{}
		return registry.Gather()
	})})
	server.Start()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String(), gathered
}

func dial(t *testing.T, address string) net.Conn {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

// mustScrape allows less time than the server's timeouts would take to make room.
func mustScrape(t *testing.T, address string) {
	client := &http.Client{Timeout: 9 * time.Second}
	resp, err := client.Get("http://" + address + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if page, err := io.ReadAll(resp.Body); resp.StatusCode != http.StatusOK || len(page) < 2<<20 {
		t.Fatalf("%s, %d bytes, %v", resp.Status, len(page), err)
	}
}

func TestIdleConnectionsMakeWay(t *testing.T) {
	address, _ := serveLargePage(t)
	var conns []net.Conn
	for range 3 * maxConnections {
		conns = append(conns, dial(t, address))
	}
	mustScrape(t, address)
	for _, conn := range conns[:2*maxConnections] {
		_ = conn.SetReadDeadline(time.Now().Add(time.Second))
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Fatalf("an old connection is still open: %v", err)
		}
	}
}

func TestCallersThatNeverReadMakeWay(t *testing.T) {
	address, scrapes := serveLargePage(t)
	for range maxInFlight {
		fmt.Fprint(dial(t, address), "GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n")
		<-scrapes
	}
	mustScrape(t, address)
}
