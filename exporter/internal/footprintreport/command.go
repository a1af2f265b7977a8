// Package footprintreport is `stalewatch footprint`: it adds up what sidecars saw of their subjects'
// rights and caches, and drafts roles from that. For a draft it lists bindings and pods. It applies nothing.
package footprintreport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/alecthomas/kingpin/v2"

	"github.com/stalewatch/stalewatch/exporter/internal/check"
	"github.com/stalewatch/stalewatch/exporter/internal/evidence"
	"github.com/stalewatch/stalewatch/exporter/internal/evidencereport"
	"github.com/stalewatch/stalewatch/internal/footprint"
	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/printable"
)

type command struct {
	urls, files            []string
	cluster, subject       string
	output                 string
	narrow, force, offline bool
	// connect is called only for a draft.
	connect func() (*kube.Client, error)
}

// Register adds the command to app.
func Register(app *kingpin.Application) (name string, run func(ctx context.Context) error) {
	var c command
	cmd := app.Command("footprint", "Compare the rights that controllers hold with those they use, show what their caches cost, or draft a role.")
	cmd.Flag("url", "Ask the sidecar at this address. Repeat it for each replica.").PlaceHolder("URL").StringsVar(&c.urls)
	cmd.Flag("cluster", "Report on this cluster only.").StringVar(&c.cluster)
	cmd.Flag("subject", "Report on this subject only.").StringVar(&c.subject)
	cmd.Flag("output", "Output format: text, json or role.").Short('o').Default("text").EnumVar(&c.output, "text", "json", "role")
	cmd.Flag("narrow", "In a role, grant each right only in the namespaces where it was used, even if the controller watches all.").BoolVar(&c.narrow)
	cmd.Flag("force", "Draft a role even if too little was seen.").BoolVar(&c.force)
	cmd.Flag("offline", "Draft a role without reading the account's bindings and pods from the cluster.").BoolVar(&c.offline)
	kubeconfig := cmd.Flag("kubeconfig", "Kubeconfig file, for the bindings that a role replaces. Defaults to $KUBECONFIG, then ~/.kube/config.").
		PlaceHolder("FILE").String()
	contextName := cmd.Flag("context", "Context in the kubeconfig. Defaults to the current one.").PlaceHolder("NAME").String()
	c.connect = func() (*kube.Client, error) {
		access, _, err := kube.Load(*kubeconfig, *contextName)
		if err != nil {
			return nil, err
		}
		return kube.New(access)
	}
	cmd.Arg("log", "Evidence logs, plain or gzipped, or folders of them. With -, or with no log and no URL, standard input.").StringsVar(&c.files)
	return cmd.FullCommand(), func(ctx context.Context) error {
		if info, err := os.Stdin.Stat(); len(c.files)+len(c.urls) == 0 && err == nil && info.Mode()&os.ModeCharDevice != 0 {
			return errors.New("nothing to read: give --url or log files, or pipe a log in, as in `kubectl logs POD -c stalewatch | stalewatch footprint`")
		}
		if err := c.run(ctx, os.Stdin, os.Stdout, os.Stderr); err != nil {
			return errors.New(printable.Line(err.Error())) // it may quote a file or a reply
		}
		return nil
	}
}

// run writes nothing to stdout unless it can write everything.
func (c *command) run(ctx context.Context, stdin io.Reader, stdout, stderr io.Writer) error {
	if (c.narrow || c.force) && c.output != "role" {
		return errors.New("--narrow and --force apply to --output=role only")
	}
	subjects, err := c.gather(ctx, stdin, stderr)
	if err != nil {
		return err
	}
	var out bytes.Buffer
	switch c.output {
	case "json":
		err = writeJSON(&out, subjects)
	case "role":
		err = c.writeRoles(ctx, &out, subjects)
	default:
		err = writeText(&out, subjects)
	}
	if err != nil {
		return err
	}
	_, err = out.WriteTo(stdout)
	return err
}

func (c *command) gather(ctx context.Context, stdin io.Reader, stderr io.Writer) ([]evidence.SubjectUsage, error) {
	usages := &evidence.Usages{}
	if len(c.files) > 0 || len(c.urls) == 0 {
		var input evidencereport.Input
		var err error
		if usages, input, err = evidencereport.ReadUsage(ctx, c.files, stdin); err != nil {
			return nil, err
		}
		for _, warning := range input.Warnings {
			fmt.Fprintln(stderr, "Warning:", printable.Line(warning))
		}
		if len(usages.Subjects()) == 0 {
			return nil, fmt.Errorf("no usage in the logs, which hold %d evidence records and %d other lines: a sidecar with the tap and "+
				"the Rights gate on writes it one --evidence.interval after its start, and then at least hourly", input.Records, input.OtherLines)
		}
	}
	for _, address := range c.urls {
		records, err := check.FetchUsage(ctx, address)
		if err != nil {
			return nil, err
		}
		for i := range records {
			usages.Add(&records[i])
		}
	}
	return c.choose(usages.Subjects())
}

func (c *command) choose(all []evidence.SubjectUsage) ([]evidence.SubjectUsage, error) {
	chosen := slices.DeleteFunc(slices.Clone(all), func(s evidence.SubjectUsage) bool {
		otherCluster := c.cluster != "" && s.Cluster != c.cluster
		otherSubject := c.subject != "" && s.Subject != c.subject
		return otherCluster || otherSubject
	})
	if len(chosen) == 0 {
		return nil, fmt.Errorf("nothing matches --cluster and --subject: there is usage of %s", listSubjects(all))
	}
	if !slices.ContainsFunc(chosen, func(s evidence.SubjectUsage) bool { return s.Requests() > 0 || len(s.Caches) > 0 || s.Redacted }) {
		return nil, fmt.Errorf("no usage of %s is on record: no request has passed the tap, so check that the controller is pointed at it", listSubjects(chosen))
	}
	return chosen, nil
}

func listSubjects(subjects []evidence.SubjectUsage) string {
	names := make([]string, len(subjects))
	for i, s := range subjects {
		names[i] = fmt.Sprintf("%q in the cluster %q", s.Subject, s.Cluster)
	}
	return strings.Join(names, ", ")
}

func writeJSON(w io.Writer, subjects []evidence.SubjectUsage) error {
	type subject struct {
		Name    string `json:"name"`
		Cluster string `json:"cluster"`
		*footprint.Summary
	}
	document := struct {
		FormatVersion int       `json:"formatVersion"`
		Subjects      []subject `json:"subjects"`
	}{FormatVersion: 1}
	for _, s := range subjects {
		document.Subjects = append(document.Subjects, subject{s.Subject, s.Cluster, s.Summarize()})
	}
	return printable.WriteJSON(w, document)
}
