package hook

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// listen is a sidecar that welcomes one connection and hands it to serve.
func listen(t testing.TB, socket string, serve func(net.Conn)) (stop func()) {
	listener, err := net.Listen("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		if conn, err := listener.Accept(); err == nil {
			context.AfterFunc(ctx, func() { _ = conn.Close() })
			fmt.Fprintln(conn, `{"type":"welcome","protocol":1,"wants":{"reconciled":true,"reads":true}}`)
			serve(conn)
		}
	}()
	stop = func() {
		cancel()
		_ = listener.Close()
	}
	t.Cleanup(stop)
	return stop
}

// running returns a live reporter and the path of its socket, on which nothing listens yet.
func running(t testing.TB) (r *reporter, socket string) {
	// The path of t.TempDir can be too long for a socket.
	dir, err := os.MkdirTemp("", "hook")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	r, socket = newReporter(time.Now()), filepath.Join(dir, "s")
	go r.run(t.Context(), socket)
	return r, socket
}

func TestSidecarAbsentThenDeafThenRestarted(t *testing.T) {
	t.Parallel()
	r, socket := running(t)
	s := newSource("1")
	informer := r.newInformer(s.listWatch(), &object{}, 0, nil)
	var handled atomic.Int64
	addHandler(t, informer, func() { handled.Add(1) })
	run(t, informer)
	w, tracker := <-s.watches, informer.(*hookedInformer).tracker

	version := 1
	next := func(name string) *object {
		version++
		return newObject(name, strconv.Itoa(version))
	}
	churn := func() {
		for range 3 * maxBacklog {
			name := "short-lived-" + strconv.Itoa(version)
			w.Add(next(name))
			w.Delete(next(name))
		}
		eventually(t, "the controller to handle every event", func() bool { return handled.Load() == int64(version-1) })
		for _, v := range tracker.views {
			eventually(t, "deleted objects to be let go", func() bool {
				v.table.mu.Lock()
				defer v.table.mu.Unlock()
				return len(v.table.records) == 0 && len(v.table.queue) <= maxBacklog
			})
		}
	}
	churn()

	connected := make(chan struct{})
	stop := listen(t, socket, func(net.Conn) { close(connected) })
	<-connected
	churn()
	stop()

	kept := next("kept")
	w.Add(kept)
	var mu sync.Mutex
	var p picture
	listen(t, socket, func(conn net.Conn) {
		for in := bufio.NewReader(conn); ; {
			line, err := in.ReadBytes('\n')
			if err != nil {
				return
			}
			mu.Lock()
			p.read(t, line)
			mu.Unlock()
		}
	})
	eventually(t, "the two to agree", func() bool {
		mu.Lock()
		defer mu.Unlock()
		want := versions{"ns/kept": kept.ResourceVersion}
		return p.holds(store, want) && p.holds(2, want)
	})
}

func TestBacklogGivesWayToASnapshot(t *testing.T) {
	table := newTable(func() time.Duration { return 0 })
	table.snapshot()
	for i := range 2 * maxBacklog {
		key := objectKey{name: strconv.Itoa(i)}
		table.put(identity{key, "u", "1"})
		table.delete(key, "2")
	}
	table.put(identity{objectKey{name: "kept"}, "u", "3"})
	if changes, _, snapshot := table.snapshot(); !snapshot || len(changes) != 1 {
		t.Errorf("got %d changes, snapshot %t", len(changes), snapshot)
	}
}

func FuzzReadWelcome(f *testing.F) {
	f.Add(`{"type":"welcome","protocol":1}`)
	f.Add(`{"type":"welcome","protocol":2}`)
	f.Add(`{"type":"refusal","reason":"\u001b[2J"}`)
	f.Add(strings.Repeat("[", 20_000))
	f.Fuzz(func(t *testing.T, reply string) {
		_, err := newDecoder(strings.NewReader(reply)).welcome()
		if errors.Is(err, errRefused) && strings.ContainsAny(err.Error(), "\x1b\n") {
			t.Errorf("control characters in %q", err)
		}
		if err == nil && !strings.Contains(reply, "1") {
			t.Errorf("accepted %q", reply)
		}
	})
}
