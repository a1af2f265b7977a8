package hookd

import (
	"bufio"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func socketPath(t *testing.T) string {
	t.Chdir(t.TempDir()) // an absolute path could be too long
	return "s"
}

func startAt(path string) (*Server, error) {
	return start(path, true, &recorder{}, slog.New(slog.DiscardHandler))
}

func TestSocketLifeCycle(t *testing.T) {
	path := socketPath(t)
	killed, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		t.Fatal(err)
	}
	killed.SetUnlinkOnClose(false)
	_ = killed.Close()

	s, err := startAt(path)
	if err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o666 {
		t.Errorf("another user could not connect: %v, %v", info, err)
	}
	for i := range maxConnections + 1 {
		conn, err := net.Dial("unix", path)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		want := "more than 8 connections"
		if i < maxConnections {
			want = "welcome"
			fmt.Fprintln(conn, hello(fmt.Sprint(i)))
		}
		if reply, err := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(reply, want) {
			t.Errorf("connection %d: got %q, %v", i, reply, err)
		}
	}
	if _, err := startAt(path); err == nil || !strings.Contains(err.Error(), "another process") {
		t.Errorf("a second server got %v", err)
	}
	s.Close()
	if _, err := os.Stat(path); !os.IsNotExist(err) {
		t.Errorf("the socket is left: %v", err)
	}
}

func TestBadSocketPaths(t *testing.T) {
	file := socketPath(t)
	if err := os.WriteFile(file, []byte("keep"), 0o600); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		file:                     "not a socket",
		filepath.Join(file, "s"): "not a directory",
		strings.Repeat("s", 200): "at most",
		"@abstract":              "path of a file",
	} {
		if _, err := startAt(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
	if content, _ := os.ReadFile(file); string(content) != "keep" {
		t.Error("the file was lost")
	}
}
