package exporter

import (
	"context"
	"fmt"
	"io"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/stalewatch/stalewatch/exporter/internal/report"
	"github.com/stalewatch/stalewatch/internal/printable"
	"github.com/stalewatch/stalewatch/internal/view"
)

// parallelClusters is how many clusters are judged at once. Most of the time goes into waiting.
const parallelClusters = 10

// contextsReport is the JSON of check --all --contexts.
type contextsReport struct {
	FormatVersion int             `json:"formatVersion"`
	Verdict       view.Verdict    `json:"verdict"`
	Clusters      []contextResult `json:"clusters"`
}

// contextResult has either an error or a report.
type contextResult struct {
	Context string         `json:"context"`
	Error   string         `json:"error,omitempty"`
	Report  *clusterReport `json:"report,omitempty"`
}

// checkContexts judges several clusters, and prints one table. A cluster that cannot be judged is unknown.
func (c *checkCommand) checkContexts(ctx context.Context, contexts []string) (view.Verdict, error) {
	if _, err := c.read("default"); err != nil {
		return "", err // a fault in the flags is no cluster's
	}
	results := make([]contextResult, len(contexts))
	clusters := make([]report.Cluster, len(contexts))
	var checks errgroup.Group
	checks.SetLimit(parallelClusters)
	for i, name := range contexts {
		checks.Go(func() error {
			one := *c
			one.context = name
			judged, err := one.judgeCluster(ctx, prefixed{os.Stderr, printable.Line(name) + ": "})
			if err != nil {
				results[i] = contextResult{Context: name, Error: err.Error()}
				clusters[i] = report.Cluster{Name: name, Error: err.Error()}
			} else {
				results[i] = contextResult{Context: name, Report: judged}
				clusters[i] = report.Cluster{Name: name, Report: judged.Report, Caveats: judged.caveats}
			}
			return nil
		})
	}
	_ = checks.Wait() // failures have become rows
	verdict := report.VerdictOfClusters(clusters)
	if c.output == "json" {
		return verdict, printable.WriteJSON(os.Stdout, contextsReport{report.FormatVersion, verdict, results})
	}
	return verdict, report.WriteClusters(os.Stdout, clusters)
}

// prefixed takes one whole line in each write.
type prefixed struct {
	to     io.Writer
	prefix string
}

func (p prefixed) Write(line []byte) (int, error) {
	_, err := fmt.Fprintf(p.to, "%s%s", p.prefix, line)
	return len(line), err
}
