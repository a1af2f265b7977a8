package web

import (
	"crypto/tls"
	"html"
	"net/http"
	"os/exec"
	"regexp"
	"testing"

	"github.com/stalewatch/stalewatch/exporter/internal/fixture"
	"github.com/stalewatch/stalewatch/internal/view"
)

// The Host header is the caller's own text. In a command it must be one word, and on the page no markup.
func TestCommandsUseTheAddressOfTheRequest(t *testing.T) {
	stale := fixture.Of(view.Result{ID: fixture.Widgets, Verdict: view.Stale, Cause: view.CauseWatchSilent})
	options := Options{Pod: "shop/operator-0", Privacy: Privacy{ShowAll: true}}
	curl := regexp.MustCompile(`<pre>curl -fsS ([^<]*) &gt; report.json</pre>`)
	for _, host := range []string{"localhost:18080", "[::1]:9976", "a$(echo)b;c&d*", "it's", `<b>"x"</b>`} {
		for scheme, state := range map[string]*tls.ConnectionState{"http": nil, "https": {}} {
			page := get(options, stale, "/", loopback, func(r *http.Request) {
				r.Host = host
				r.TLS = state
			}).Body.String()
			match := curl.FindStringSubmatch(page)
			if match == nil {
				t.Fatalf("%s: no command saves the report:\n%s", host, page)
			}
			words, err := exec.Command("sh", "-c", "printf '%s|' "+html.UnescapeString(match[1])).Output()
			if want := scheme + "://" + host + "/api/v1/report|"; err != nil || string(words) != want {
				t.Errorf("the shell reads %q (%v), want %q", words, err, want)
			}
		}
	}
}
