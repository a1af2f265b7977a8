package inject

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/alecthomas/kingpin/v2"

	"github.com/stalewatch/stalewatch/exporter/internal/inject/splice"
)

// maxFile bounds one input file.
const maxFile = 32 << 20

// Register adds the `inject` command.
func Register(app *kingpin.Application) (name string, run func(ctx context.Context) error) {
	var r rewriter
	command := app.Command("inject", "Print manifests with the sidecar added to every workload.")
	r.options.AddFlags(command)
	command.Flag("undo", "Remove the sidecar instead.").BoolVar(&r.undo)
	command.Flag("kustomize", "Print a strategic merge patch for Kustomize instead of the manifests.").BoolVar(&r.kustomize)
	files := command.Arg("file", "YAML or JSON manifests, or - for standard input.").Required().Strings()
	return command.FullCommand(), func(ctx context.Context) error {
		// Reading a terminal cannot be interrupted, so it is left behind.
		done := make(chan error, 1)
		go func() { done <- r.run(*files, os.Stdin, os.Stdout, os.Stderr) }()
		select {
		case err := <-done:
			return err
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// run prints nothing unless every file is in order, so that a pipe to kubectl applies all or none.
func (r *rewriter) run(files []string, stdin io.Reader, stdout, stderr io.Writer) error {
	if r.undo && r.kustomize {
		return errors.New("--undo and --kustomize exclude each other: to undo a patch, take it out of the kustomization")
	}
	if err := r.options.Check(); err != nil {
		return err
	}
	var texts [][]byte
	for _, name := range files {
		file, err := readFile(name, stdin)
		if isStdin(name) {
			name = "standard input"
		}
		if err != nil {
			return fmt.Errorf("read %s: %w", name, err)
		}
		file, marked := bytes.CutPrefix(file, []byte(byteOrderMark))
		text, err := r.rewrite(file)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		for _, note := range r.notes {
			fmt.Fprintf(stderr, "%s: %s\n", name, note)
		}
		r.notes = nil
		if marked && len(files) == 1 && !r.kustomize {
			text = append([]byte(byteOrderMark), text...)
		}
		texts = append(texts, text)
	}
	switch {
	case r.workloads == 0:
		fmt.Fprintln(stderr, "found no workload, so nothing was changed")
	case !r.undo && r.options.Image == DefaultImage():
		fmt.Fprintf(stderr, "the sidecar's image is %s: pass --image if your nodes know it by another name\n", r.options.Image)
	}
	out, err := splice.Join(texts)
	if err == nil {
		_, err = stdout.Write(out)
	}
	return err
}

// isStdin allows for kingpin, which reads a lone dash as an empty argument.
func isStdin(name string) bool { return name == "" || name == "-" }

func readFile(name string, stdin io.Reader) ([]byte, error) {
	if !isStdin(name) {
		file, err := os.Open(name)
		if err != nil {
			return nil, errors.Unwrap(err)
		}
		defer io.Closer(file).Close()
		stdin = file
	}
	text, err := io.ReadAll(io.LimitReader(stdin, maxFile+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFile {
		return nil, fmt.Errorf("it is larger than %d MiB: split it", maxFile>>20)
	}
	return toUTF8(text)
}
