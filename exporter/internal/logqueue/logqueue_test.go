package logqueue

import (
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
)

func TestALogThatIsNotReadDropsLinesAndSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, to := io.Pipe()
		w := New(to)
		defer slog.SetDefault(slog.Default())
		slog.SetDefault(slog.New(slog.NewTextHandler(w, nil)))
		const lines = 200_000
		for n := range lines {
			fmt.Fprintln(w, "line", n)
		}
		w.Flush() // it gives up
		go func() {
			w.Flush()
			_ = to.Close()
		}()
		log, _ := io.ReadAll(from)
		kept := strings.Count(string(log), "line ")
		if len(log) > 2*maxWaiting+1000 || !strings.HasPrefix(string(log), "line 0\nline 1\n") {
			t.Errorf("the log has %d bytes, and begins with %.20q", len(log), log)
		}
		dropped := 0
		for _, rest := range strings.Split(string(log), "lines=")[1:] {
			var n int
			_, _ = fmt.Sscan(rest, &n)
			dropped += n
		}
		if kept+dropped != lines {
			t.Errorf("%d lines were kept, and %d are said to be dropped", kept, dropped)
		}
	})
}
