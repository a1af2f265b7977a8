package check

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/stalewatch/stalewatch/exporter/internal/report"
	"github.com/stalewatch/stalewatch/exporter/internal/web"
	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/printable"
)

const (
	maxReportSize  = 32 << 20
	requestTimeout = 15 * time.Second
)

// Reach fails if the API server does not answer or refuses our credentials. A daemon waits that
// out; a person or a pipeline wants to hear of it now.
func Reach(ctx context.Context, client *kube.Client, timeout time.Duration, progress io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, min(cmp.Or(timeout, requestTimeout), requestTimeout))
	defer cancel()
	fmt.Fprintf(progress, "Checking %s\n", printable.Text(client.Config().Host))
	if _, err := client.Discover(ctx); err != nil {
		return fmt.Errorf("cannot use the cluster: %w: check --kubeconfig and --context", err)
	}
	return nil
}

// Fetch reads the report of a running instance. address may lack its scheme, and may end in any of
// the instance's endpoints.
func Fetch(ctx context.Context, address string, timeout time.Duration) (*report.Report, error) {
	base, err := baseURL(address)
	if err != nil {
		return nil, err
	}
	r, err := get(ctx, address, web.ReportPath, cmp.Or(timeout, requestTimeout), decode)
	if err != nil {
		return nil, err
	}
	base.User = nil // the report's commands are printed, and must not hold a password
	base.RawQuery = ""
	r.Address = base.String()
	return r, nil
}

func baseURL(address string) (*url.URL, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	target, err := url.Parse(address)
	if err != nil || target.Host == "" {
		return nil, errors.New("--url: not a URL: write it like http://localhost:9976")
	}
	for _, endpoint := range []string{"/", "/metrics", "/freshz", web.ReportPath, web.UsagePath} {
		target.Path = strings.TrimSuffix(target.Path, endpoint)
	}
	return target, nil
}

func get[T any](ctx context.Context, address, path string, timeout time.Duration, decode func(io.Reader) (T, error)) (T, error) {
	var none T
	target, err := baseURL(address)
	if err != nil {
		return none, err
	}
	target.Path += path

	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return none, fmt.Errorf("--url: %w", err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return none, fmt.Errorf("no answer from stalewatch: %w", err)
	}
	defer response.Body.Close()
	if code := response.StatusCode; code != http.StatusOK {
		advice := "is this stalewatch's port?"
		if code == http.StatusUnauthorized {
			advice = "give the user and password in the URL"
		}
		return none, fmt.Errorf("%s answered %d %s: %s", target.Redacted(), code, http.StatusText(code), advice)
	}
	r, err := decode(response.Body)
	if err != nil {
		return none, fmt.Errorf("%s: %w", target.Redacted(), err)
	}
	return r, nil
}

func decode(body io.Reader) (*report.Report, error) {
	var r report.Report
	err := json.NewDecoder(io.LimitReader(body, maxReportSize)).Decode(&r)
	switch {
	case r.FormatVersion > report.FormatVersion:
		return nil, fmt.Errorf("the report has format %d, and this release reads %d: upgrade stalewatch here",
			r.FormatVersion, report.FormatVersion)
	case err != nil:
		return nil, fmt.Errorf("the reply is not a stalewatch report of at most %d MiB: %w", maxReportSize>>20, err)
	case r.FormatVersion < 1 || r.Verdict == "":
		return nil, errors.New("the reply is JSON, but not a stalewatch report")
	}
	return &r, nil
}
