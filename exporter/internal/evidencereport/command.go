// Package evidencereport is `stalewatch evidence`: it reads evidence logs, offline, and accounts for
// every moment of a period as fresh, stale, standby or unproven.
package evidencereport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/alecthomas/kingpin/v2"

	"github.com/stalewatch/stalewatch/internal/printable"
)

// minLimit is the resolution of the log.
const minLimit = time.Second

type command struct {
	files            []string
	from, to, output string
	query            query
}

// Register adds the command to app.
func Register(app *kingpin.Application) (name string, run func(ctx context.Context) error) {
	var c command
	cmd := app.Command("evidence", "Summarise evidence logs: time proven fresh, stale and unproven, and every breach.")
	cmd.Flag("from", "Start of the period: a date (UTC) or an RFC 3339 time. Default: the first record.").StringVar(&c.from)
	cmd.Flag("to", "End of the period, not included. Default: the last record.").StringVar(&c.to)
	cmd.Flag("limit", "Staleness beyond which a view counts as stale, such as 60s. Default: the limit in force at the time.").DurationVar(&c.query.limit)
	cmd.Flag("reconcile-limit", "Another limit for the reconciled stage. Default: --limit.").DurationVar(&c.query.reconcileLimit)
	cmd.Flag("cluster", "Report on this cluster only.").StringVar(&c.query.cluster)
	cmd.Flag("subject", "Report on this subject only.").StringVar(&c.query.subject)
	cmd.Flag("output", "Output format: text, json or html.").Short('o').Default("text").EnumVar(&c.output, "text", "json", "html")
	cmd.Arg("file", "Log files, plain or gzipped, or folders of them. With - or none, standard input.").StringsVar(&c.files)
	return cmd.FullCommand(), func(ctx context.Context) error {
		if info, err := os.Stdin.Stat(); len(c.files) == 0 && err == nil && info.Mode()&os.ModeCharDevice != 0 {
			return errors.New("no logs to read: name files, or pipe them in, as in `kubectl logs POD -c stalewatch | stalewatch evidence`")
		}
		if err := c.run(ctx, os.Stdin, os.Stdout); err != nil {
			return errors.New(printable.Line(err.Error())) // it may quote a file's name or content
		}
		return nil
	}
}

func (c *command) run(ctx context.Context, stdin io.Reader, stdout io.Writer) error {
	q, err := c.parse()
	if err != nil {
		return err
	}
	t := newTally(q)
	if err := t.readAll(ctx, c.files, stdin); err != nil {
		return err
	}
	report, err := t.report()
	if err != nil {
		return err
	}
	return render(stdout, report, c.output)
}

// interruptible lets Ctrl-C end a read from a terminal or an idle pipe.
func interruptible(ctx context.Context, r io.Reader) io.Reader {
	reader, writer := io.Pipe()
	stop := context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	go func() {
		defer stop()
		_, err := io.Copy(writer, r)
		writer.CloseWithError(err)
	}()
	return reader
}

func (c *command) parse() (query, error) {
	q := c.query
	var fromErr, toErr error
	q.from, fromErr = parseTime("--from", c.from)
	q.to, toErr = parseTime("--to", c.to)
	switch {
	case fromErr != nil || toErr != nil:
		return q, cmp.Or(fromErr, toErr)
	case c.from != "" && c.to != "" && !q.to.After(q.from):
		return q, fmt.Errorf("--to=%s is not after --from=%s; the end is not part of the period", c.to, c.from)
	case q.limit != 0 && q.limit < minLimit, q.reconcileLimit != 0 && q.reconcileLimit < minLimit:
		return q, fmt.Errorf("--limit and --reconcile-limit must be at least %s, which is the resolution of the log", minLimit)
	}
	return q, nil
}

func parseTime(flag, text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly, time.DateTime, "2006-01-02T15:04:05", "2006-01-02 15:04:05Z07:00", "2006-01-02T15:04", "2006-01-02 15:04"} {
		if t, err := time.Parse(layout, text); err == nil && plausible(t) {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%s=%q is not a time in this century: write 2026-01-31, or 2026-01-31T08:00:00Z", flag, text)
}
