package report

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"html/template"
	"io"
	"io/fs"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/stalewatch/stalewatch/exporter/internal/layout"
	"github.com/stalewatch/stalewatch/internal/printable"
)

// Each file in page/ whose name starts with a number is a section. They are shown in that order, and
// each is given the page.
//
//go:embed page/*.html
var pageFiles embed.FS

//go:embed page/refresh.js
var refreshScript string

// Most sidecars are never asked for the page, so they do not parse it.
var pageTemplates = sync.OnceValue(func() *template.Template {
	funcs := template.FuncMap{"clock": clock, "explanation": Explanation, "plural": layout.Plural[int]}
	return template.Must(layout.Templates().Funcs(funcs).ParseFS(pageFiles, "page/*.html"))
})

// page is one rendering of a report.
type page struct {
	*Report
	Glossary layout.Glossary
	Sections []section
	Script   template.JS
}

type section struct {
	Name string
	HTML template.HTML
}

// Explain gives the meanings of the words that the page has not explained yet.
func (p *page) Explain(words ...string) []layout.Term { return p.Glossary.Explain(words) }

// PagePolicy is the page's Content-Security-Policy: it runs its own script, and asks only for itself.
func PagePolicy() string {
	digest := sha256.Sum256([]byte(refreshScript))
	return "default-src 'none'; style-src 'unsafe-inline'; img-src data:; connect-src 'self'; " +
		"script-src 'sha256-" + base64.StdEncoding.EncodeToString(digest[:]) + "'"
}

// WriteHTML writes the status page, which needs no other file.
func (r *Report) WriteHTML(w io.Writer) error {
	p := &page{Report: r, Glossary: layout.Glossary{}, Script: template.JS(refreshScript)}
	files, err := fs.Glob(pageFiles, "page/[0-9]*.html")
	if err != nil {
		return err
	}
	for _, file := range files {
		html, err := p.render(path.Base(file))
		if err != nil {
			return err
		}
		p.Sections = append(p.Sections, section{strings.Trim(strings.TrimSuffix(path.Base(file), ".html"), "0123456789-"), html})
	}
	html, err := p.render("page.html")
	if err != nil {
		return err
	}
	_, err = io.WriteString(w, printable.Text(string(html)))
	return err
}

func (p *page) render(name string) (template.HTML, error) {
	var out strings.Builder
	err := pageTemplates().ExecuteTemplate(&out, name, p)
	return template.HTML(out.String()), err // the template has escaped it
}

func clock(t time.Time) string { return t.Format("Jan 2 15:04:05") }
