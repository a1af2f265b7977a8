package scrape

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/prometheus/common/config"

	"github.com/stalewatch/stalewatch/internal/spec"
)

const fetchTimeout = 5 * time.Second

// source is one URL that has, or may have, the subject's metrics.
type source struct {
	settings spec.Metrics
	client   *http.Client
}

func (s *source) close() {
	if s.client != nil {
		s.client.CloseIdleConnections()
	}
}

// connect is put off until the first fetch, since the CA file may appear only after we start. The client
// follows no redirect and uses no proxy.
func (s *source) connect() error {
	settings := config.HTTPClientConfig{TLSConfig: config.TLSConfig{
		CAFile: s.settings.CAFile, ServerName: s.settings.ServerName, InsecureSkipVerify: s.settings.Insecure,
	}}
	if s.settings.TokenFile != "" {
		settings.Authorization = &config.Authorization{Type: "Bearer", CredentialsFile: s.settings.TokenFile}
	}
	client, err := config.NewClientFromConfig(settings, "subject")
	if err != nil {
		return fmt.Errorf("set up the metrics client: %w", err)
	}
	s.client = client
	return nil
}

func (s *source) fetch(ctx context.Context) (Page, error) {
	if s.client == nil {
		if err := s.connect(); err != nil {
			return Page{}, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.settings.URL, nil)
	if err != nil {
		return Page{}, errors.New("the metrics URL is not valid")
	}
	req.Header.Set("Accept", "text/plain;version=0.0.4")
	resp, err := s.client.Do(req)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // the URL can hold a credential
	}
	if err != nil {
		return Page{}, fmt.Errorf("read the metrics page at %s: %w", req.URL.Host, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return Page{}, fmt.Errorf("the metrics page at %s answered %d %s", req.URL.Host, resp.StatusCode, http.StatusText(resp.StatusCode))
	}
	page, err := parse(resp.Body)
	if err != nil {
		return Page{}, fmt.Errorf("read the metrics page at %s: %w", req.URL.Host, err)
	}
	page.Host = req.URL.Host
	return page, nil
}
