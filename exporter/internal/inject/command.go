package inject

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"

	"github.com/alecthomas/kingpin/v2"

	"github.com/stalewatch/stalewatch/exporter/internal/inject/splice"
	"github.com/stalewatch/stalewatch/internal/manifest"
)

// Register adds the `inject` command.
func Register(app *kingpin.Application) (name string, run func(ctx context.Context) error) {
	var r rewriter
	command := app.Command("inject", "Print manifests with the sidecar added to every workload.")
	r.options.AddFlags(command)
	command.Flag("workload", "Change only this workload, as NAME or KIND/NAME. Repeatable.").PlaceHolder("NAME").StringsVar(&r.choice.wanted)
	command.Flag("undo", "Remove the sidecar instead.").BoolVar(&r.undo)
	command.Flag("kustomize", "Print a strategic merge patch for Kustomize instead of the manifests.").BoolVar(&r.kustomize)
	files := command.Arg("file", "YAML or JSON manifests, or - for standard input.").Required().Strings()
	return command.FullCommand(), func(context.Context) error {
		signal.Reset() // there is nothing to clean up, and a read from a terminal cannot be cancelled
		return r.run(*files, os.Stdin, os.Stdout, os.Stderr)
	}
}

// run prints nothing unless every file is in order, so that a pipe to kubectl applies all or none.
func (r *rewriter) run(files []string, stdin io.Reader, stdout, stderr io.Writer) error {
	if r.undo && r.kustomize {
		return errors.New("--undo and --kustomize exclude each other: to undo a patch, take it out of the kustomization")
	}
	if !r.undo {
		if err := r.options.Check(); err != nil {
			return err
		}
	}
	var fileNames []string
	var contents [][]manifest.Document
	var mark []byte
	for _, path := range files {
		name, file, err := readFile(path, stdin)
		if err != nil {
			return fmt.Errorf("read %s: %w", name, err)
		}
		documents, err := r.survey(file)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if len(files) == 1 && !r.kustomize && bytes.HasPrefix(file, []byte(byteOrderMark)) {
			mark = []byte(byteOrderMark)
		}
		fileNames = append(fileNames, name)
		contents = append(contents, documents)
	}
	for i, documents := range contents {
		if err := r.rewrite(documents); err != nil {
			return fmt.Errorf("%s: %w", fileNames[i], err)
		}
		for _, note := range r.notes {
			fmt.Fprintf(stderr, "%s: %s\n", fileNames[i], note)
		}
		r.notes = nil
	}
	if err := r.choice.check(); err != nil {
		return err
	}
	if !r.undo {
		r.choice.noteSeveral(stderr)
	}
	if len(r.choice.chosen) == 0 {
		fmt.Fprintln(stderr, "found no workload, so nothing was changed")
	}
	out, err := splice.Join(contents)
	if err == nil {
		_, err = stdout.Write(append(mark, out...))
	}
	return err
}

// readFile also returns what to call the file in messages.
func readFile(path string, stdin io.Reader) (name string, content []byte, err error) {
	if path == "" || path == "-" { // kingpin reads a lone dash as an empty argument
		content, err = manifest.Read(stdin, manifest.MaxSize)
		return "standard input", content, err
	}
	content, err = manifest.ReadFile(path, manifest.MaxSize)
	return path, content, err
}
