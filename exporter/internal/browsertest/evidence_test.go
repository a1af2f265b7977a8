package browsertest

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/alecthomas/kingpin/v2"

	"github.com/stalewatch/stalewatch/exporter/internal/evidencereport"
	"github.com/stalewatch/stalewatch/exporter/internal/fixture"
)

// serveEvidence runs the command on a log, and serves what it prints.
func serveEvidence(t *testing.T, log string, flags ...string) string {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "log"), []byte(log), 0o600))
	app := kingpin.New("stalewatch", "")
	name, run := evidencereport.Register(app)
	_, err := app.Parse(append([]string{name, "--output=html", filepath.Join(dir, "log")}, flags...))
	must(t, err)

	stdout := os.Stdout
	defer func() { os.Stdout = stdout }()
	os.Stdout, err = os.Create(filepath.Join(dir, "index.html"))
	must(t, err)
	must(t, run(t.Context()))
	must(t, os.Stdout.Close())

	server := httptest.NewServer(http.FileServer(http.Dir(dir)))
	t.Cleanup(server.Close)
	return server.URL + "/"
}

// crowded is a log of ten controllers with long names, each with every kind of record.
func crowded(log string) string {
	var all strings.Builder
	for i := range 10 {
		subject := fmt.Sprint("payments-operator-controller-manager-", i)
		all.WriteString(strings.NewReplacer(
			"widget-controller", subject, "old-token", longName,
			`"resource":"secrets"`, fmt.Sprintf(`"group":%q,"resource":%q`, longGroup, longResource),
		).Replace(log))
		fmt.Fprintf(&all, `{"stalewatch_evidence":1,"type":"finding","time":"2026-03-01T00:01:00Z","cluster":"prod-eu","instance":"a","run":"r",`+
			`"seq":%d,"subject":%q,"resource":%q,"finding":{"kind":"dangling_informers","total":1}}`+"\n", 2*i+1, subject, longResource)
	}
	return all.String()
}

func TestEvidenceReportIsReadableAndPrints(t *testing.T) {
	b := startBrowser(t)
	log := fixture.Read(t, "../evidencereport/testdata/format-1.jsonl")
	for name, url := range map[string]string{
		"healthy":  serveEvidence(t, log, "--from=2026-03-01T00:00:05Z", "--to=2026-03-01T00:01:00Z"),
		"breached": serveEvidence(t, log),
		"crowded":  serveEvidence(t, crowded(log)),
	} {
		b.open(url)
		b.expectReadable("evidence-" + name)
		for paper, inches := range map[string][2]float64{"a4": {8.27, 11.69}, "letter": {8.5, 11}} {
			const margins = 2 * 14 / 25.4
			b.emulate(int(96*(inches[0]-margins)), "print", "dark")
			b.expectNoFaults(name+" on "+paper, "light")
			if bottom := evaluate[float64](b, `return document.getElementById("summary").getBoundingClientRect().bottom`); bottom > 96*(inches[1]-margins) {
				t.Errorf("%s: the first page is %.0f pixels long, which is more than a sheet of %s", name, bottom, paper)
			}
			b.keep(fmt.Sprintf("evidence-%s-%s.pdf", name, paper), func() []byte {
				return b.devTools("Page.printToPDF", object{"paperWidth": inches[0], "paperHeight": inches[1]})
			})
		}
	}
}
