package check

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stalewatch/stalewatch/exporter/internal/fixture"
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
)

const goldenReport = "../report/testdata/report.json"

func TestSettle(t *testing.T) {
	const limit = time.Minute
	fresh, stale := view.Result{Verdict: view.Fresh}, view.Result{Verdict: view.Stale}
	unknown := func(cause view.Cause) view.Result { return view.Result{Verdict: view.Unknown, Cause: cause} }
	type story func(elapsed time.Duration) view.Result
	turns := func(first view.Result, at time.Duration, then view.Result) story {
		return func(elapsed time.Duration) view.Result {
			if elapsed < at {
				return first
			}
			return then
		}
	}
	for name, c := range map[string]struct {
		story   story
		timeout time.Duration
		want    view.Verdict
		after   time.Duration
	}{
		"a slow first list":          {turns(unknown(view.CauseStarting), 5*time.Second, fresh), 0, view.Fresh, 5 * time.Second},
		"an old difference stays":    {turns(unknown(view.CauseAgeUnknown), limit, stale), 0, view.Stale, limit},
		"an old difference resolves": {turns(unknown(view.CauseAgeUnknown), 9*time.Second, fresh), 0, view.Fresh, 9 * time.Second},
		"a timeout":                  {turns(unknown(view.CauseAgeUnknown), limit, stale), 20 * time.Second, view.Unknown, 20 * time.Second},
		"never confirmed":            {turns(fresh, 0, unknown(view.CauseUnconfirmed)), 0, view.Unknown, limit + slack},
		"waiting would not help":     {turns(fresh, 0, unknown(view.CauseNoWitness)), 0, view.Unknown, 0},
		"a blind reference":          {turns(fresh, 0, unknown(view.CauseReferenceBlind)), 0, view.Unknown, slack},
		"a busy cluster":             {turns(fresh, 0, view.Result{Verdict: view.Fresh, Staleness: 2 * time.Second}), 0, view.Fresh, 3 * time.Second},
		"a change that never arrives": {func(elapsed time.Duration) view.Result {
			return turns(view.Result{Verdict: view.Fresh, Staleness: elapsed}, limit, stale)(elapsed)
		}, 0, view.Stale, limit},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				started := time.Now()
				s := Settle(t.Context(), Wait{Canaries: NewCanaries(nil), Started: started, Timeout: c.timeout, Progress: io.Discard, Snapshot: func() *view.Snapshot {
					result := c.story(time.Since(started))
					result.Limit, result.AsOf = limit, time.Now()
					return fixture.Of(result)
				}})
				got, took := s.Subjects[0].Resources[0].Results[0].Verdict, time.Since(started)
				if got != c.want || took < c.after || took > c.after+2*quiet {
					t.Errorf("%s after %s, want %s after %s", got, took, c.want, c.after)
				}
			})
		})
	}
}

func TestSettleWaitsForEvidenceFromAfterTheCanary(t *testing.T) {
	const scrapeAge = 3 * time.Second
	for written, want := range map[time.Duration]time.Duration{5 * time.Second: 5*time.Second + scrapeAge, time.Hour: canaryPatience} {
		synctest.Test(t, func(t *testing.T) {
			started, canaries := time.Now(), NewCanaries([]spec.Subject{{Name: fixture.Widgets.Subject, Canary: &spec.Canary{}}})
			write := time.AfterFunc(written, func() { canaries.CanaryLag(view.ID{Subject: fixture.Widgets.Subject, Stage: view.StageShadow}, 0) })
			defer write.Stop()
			Settle(t.Context(), Wait{Canaries: canaries, Started: started, Progress: io.Discard, Snapshot: func() *view.Snapshot {
				return fixture.Of(view.Result{ID: fixture.Widgets, Verdict: view.Fresh, AsOf: time.Now().Add(-scrapeAge)})
			}})
			if took := time.Since(started); took < want || took > want+2*quiet {
				t.Errorf("a canary after %s: settled after %s, want %s", written, took, want)
			}
		})
	}
}

func TestFetch(t *testing.T) {
	replies := map[string]string{"": fixture.Read(t, goldenReport), "/page": "<html>", "/other": "{}", "/newer": `{"formatVersion": 2, "subjects": 1}`}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if reply, ok := replies[strings.TrimSuffix(r.URL.Path, "/api/v1/report")]; ok {
			_, _ = io.WriteString(w, reply)
		} else {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer server.Close()
	host := strings.TrimPrefix(server.URL, "http://")
	for _, address := range []string{host, server.URL, server.URL + "/", server.URL + "/metrics", server.URL + "/api/v1/report"} {
		if r, err := Fetch(t.Context(), address, 0); err != nil || r.Verdict != view.Stale {
			t.Errorf("%s: %v", address, err)
		}
	}
	if r, err := Fetch(t.Context(), "http://sre:hunter2@"+host+"/metrics", 0); err != nil || r.Address != server.URL {
		t.Errorf("commands would not use the address alone, with no password: %+v, %v", r, err)
	}
	for path, want := range map[string]string{
		"/page": "not a stalewatch report", "/other": "not a stalewatch report", "/newer": "upgrade stalewatch", "/locked": "401 Unauthorized",
	} {
		_, err := Fetch(t.Context(), "http://sre:hunter2@"+host+path, 0)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: error %v, want %q and no password", path, err, want)
		}
	}
}

func FuzzReport(f *testing.F) {
	f.Add(fixture.Read(f, goldenReport))
	f.Add(`{"formatVersion":1,"verdict":"\u001b[2J","subjects":[{"resources":[{"views":[{"verdict":"stale","stage":"\r"}]}]}]}`)
	f.Fuzz(func(t *testing.T, reply string) {
		r, err := decode(strings.NewReader(reply))
		if err != nil {
			return
		}
		var out strings.Builder
		if err := r.WriteText(&out); err != nil || strings.ContainsAny(out.String(), "\x1b\r\u009b") {
			t.Errorf("error %v, text %q", err, out.String())
		}
	})
}
