package status

import (
	"bytes"
	"context"
	"embed"
	"html/template"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rebuilder/rebuilder/internal/outage"
)

// reportTTL is how long one report serves all who look, so that they cannot load the servers.
const reportTTL = 1500 * time.Millisecond

const policy = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src 'self'; base-uri 'none'; form-action 'none'"

//go:embed page.html page.css page.js icon.svg
var files embed.FS

// PageOptions says what a page shows.
type PageOptions struct {
	// Report is called one call at a time, and only while someone looks.
	Report func(context.Context) Report
	// Metrics are this process's, for the charts.
	Metrics       prometheus.Gatherer
	Version, Role string
}

// Page is the read-only status page of one process, with the verdict, charts, rules and jobs. It is
// rendered here, and loads nothing but its own style sheet and the script that refreshes it.
type Page struct {
	options  PageOptions
	template *template.Template
	history  history

	mu       sync.Mutex
	report   Report
	reported time.Time
}

// NewPage returns a page. Its charts are empty until Sample is called.
func NewPage(o PageOptions) *Page {
	return &Page{options: o, template: template.Must(template.ParseFS(files, "page.html"))}
}

// Route adds the page, at /, and its files.
func (p *Page) Route(routes *http.ServeMux) {
	routes.Handle("GET /{$}", guarded(p.serve))
	for _, name := range []string{"page.css", "page.js", "icon.svg"} {
		routes.Handle("GET /"+name, guarded(func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, files, name) }))
	}
}

func guarded(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		next(w, r)
	}
}

// Sample samples the metrics until stop is called.
func (p *Page) Sample() (stop func()) {
	sample := func(context.Context) {
		families, _ := p.options.Metrics.Gather() // With an error, it still gives what it could gather.
		p.history.add(read(families, time.Now()))
	}
	sample(context.Background())
	return outage.Tick(context.Background(), sampleEvery, sample)
}

// view is what the template is given.
type view struct {
	Report
	Version, Role string
	Charts        []chart
	// Rates has this process's recent keys a second, by rule.
	Rates map[string]string
	// Left is how many more milliseconds a trusted verdict holds.
	Left int64
}

func (p *Page) serve(w http.ResponseWriter, r *http.Request) {
	points, rates := p.history.snapshot()
	v := view{Report: p.recentReport(r.Context()), Version: p.options.Version, Role: p.options.Role, Charts: charts(points), Rates: rates}
	v.Left = time.Until(v.Time.Add(v.ValidFor)).Milliseconds()
	var page bytes.Buffer
	if err := p.template.Execute(&page, v); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_, _ = page.WriteTo(w) // It fails only if the browser has gone.
}

func (p *Page) recentReport(ctx context.Context) Report {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.reported) > reportTTL || p.report.Verdict == Trusted && time.Since(p.report.Time) > p.report.ValidFor {
		// Others will be shown this report, so a browser that leaves must not spoil it.
		p.report = p.options.Report(context.WithoutCancel(ctx))
		p.reported = time.Now()
	}
	return p.report
}
