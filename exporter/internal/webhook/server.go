package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/http"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/collectors/version"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/exporter-toolkit/web"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"
)

type server struct {
	flags       *flags
	logger      *slog.Logger
	admitter    *admitter
	missed      *missedPods
	renew       func(context.Context) (*tls.Certificate, error)
	certificate atomic.Pointer[tls.Certificate]
}

func (s *server) run(ctx context.Context) error {
	admissionListener, err := net.Listen("tcp", s.flags.listenAddress)
	if err != nil {
		return fmt.Errorf("--webhook.listen-address: %w", err)
	}
	defer admissionListener.Close()
	webListener, err := net.Listen("tcp", s.flags.webAddress)
	if err != nil {
		return fmt.Errorf("--web.listen-address: %w", err)
	}
	defer webListener.Close()

	routes := http.NewServeMux()
	routes.Handle("POST /inject", s.admitter)
	admission := s.httpServer(routes)
	status := s.httpServer(s.statusRoutes())
	admission.TLSConfig = &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.serving() },
	}
	s.logger.Info("serving admission reviews", "webhook_address", admissionListener.Addr().String())

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return admission.ServeTLS(admissionListener, "", "") })
	group.Go(func() error {
		return web.Serve(webListener, status, &web.FlagConfig{WebConfigFile: &s.flags.webConfig}, s.logger)
	})
	group.Go(func() error { return s.repeat(ctx, roundInterval(s.flags.lifetime), s.refreshCertificate) })
	group.Go(func() error { return s.repeat(ctx, s.flags.scanInterval, s.missed.scan) })
	group.Go(func() error {
		<-ctx.Done()
		// A review that still comes here and finds nobody is a pod without its sidecar.
		time.Sleep(s.flags.shutdownDelay)
		deadline, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		return errors.Join(admission.Shutdown(deadline), status.Close())
	})
	if err := group.Wait(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (s *server) httpServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler: handler, MaxHeaderBytes: 64 << 10, ErrorLog: slog.NewLogLogger(s.logger.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: 5 * time.Second, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
	}
}

// repeat tries again sooner after a failure: at install time our rights may come after us.
func (s *server) repeat(ctx context.Context, interval time.Duration, task func(context.Context) error) error {
	backoff := wait.Backoff{Duration: min(time.Second, interval), Factor: 2, Steps: math.MaxInt, Cap: interval}
	retries := backoff
	for ctx.Err() == nil {
		delay := interval
		if err := task(ctx); err == nil {
			retries = backoff
		} else if ctx.Err() == nil {
			s.logger.Warn("will try again", "err", err)
			delay = retries.Step()
		}
		select {
		case <-ctx.Done():
		case <-time.After(delay):
		}
	}
	return nil
}

// refreshCertificate keeps the old certificate on failure, as the API server still trusts it.
func (s *server) refreshCertificate(ctx context.Context) error {
	pair, err := s.renew(ctx)
	if err != nil {
		return err
	}
	if old := s.certificate.Swap(pair); old == nil || !old.Leaf.Equal(pair.Leaf) {
		s.logger.Info("serving a certificate", "expires", pair.Leaf.NotAfter)
	}
	return nil
}

func (s *server) loadFiles(context.Context) (*tls.Certificate, error) {
	dir := s.flags.certificateDir
	pair, err := tls.LoadX509KeyPair(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
	if err != nil {
		return nil, fmt.Errorf("--certificate.dir: %w", err)
	}
	return &pair, nil
}

func (s *server) serving() (*tls.Certificate, error) {
	pair := s.certificate.Load()
	if pair == nil || time.Now().After(pair.Leaf.NotAfter) {
		return nil, errors.New("the webhook has no valid certificate: its log says why")
	}
	return pair, nil
}

func (s *server) statusRoutes() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(s.admitter.results, s.missed, version.NewCollector("stalewatch"),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "stalewatch_webhook_certificate_expiry_timestamp_seconds",
			Help: "When the certificate that this replica serves expires; 0 while it has none.",
		}, func() float64 {
			if pair := s.certificate.Load(); pair != nil {
				return float64(pair.Leaf.NotAfter.Unix())
			}
			return 0
		}))
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8}))
	routes.HandleFunc("GET /-/healthy", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "healthy") })
	routes.HandleFunc("GET /-/ready", func(w http.ResponseWriter, _ *http.Request) {
		if _, err := s.serving(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
	return routes
}
