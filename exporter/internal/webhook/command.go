package webhook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/alecthomas/kingpin/v2"
	"github.com/prometheus/exporter-toolkit/web"

	"github.com/stalewatch/stalewatch/exporter/internal/inject"
	"github.com/stalewatch/stalewatch/internal/kube"
)

const minLifetime = 30 * time.Second

type flags struct {
	injection                                 inject.Options
	kubeconfig, context                       string
	listenAddress, webAddress, webConfig      string
	namespace, service, secret, configuration string
	certificateDir                            string
	lifetime, scanInterval, shutdownDelay     time.Duration
}

// Register adds the `webhook` command.
func Register(app *kingpin.Application) (name string, run func(ctx context.Context) error) {
	var f flags
	command := app.Command("webhook", "Serve the admission webhook that injects the sidecar into labelled pods.")
	f.injection.AddFlags(command)
	command.Flag("kubeconfig", "Path to a kubeconfig file; in a pod, none is needed.").StringVar(&f.kubeconfig)
	command.Flag("context", "The kubeconfig context to use.").StringVar(&f.context)
	command.Flag("webhook.listen-address", "Where the API server reaches the webhook, over HTTPS.").
		Default(":10250").StringVar(&f.listenAddress)
	command.Flag("webhook.namespace", "The namespace of the Service and the Secret. The default is our own.").StringVar(&f.namespace)
	command.Flag("webhook.service", "The Service in front of the webhook.").Default("stalewatch-injector").StringVar(&f.service)
	command.Flag("webhook.configuration", "The MutatingWebhookConfiguration whose caBundle is kept current.").
		Default("stalewatch-injector").StringVar(&f.configuration)
	command.Flag("webhook.shutdown-delay", "How long to go on serving after SIGTERM, while the Service drops this replica.").
		Default("3s").DurationVar(&f.shutdownDelay)
	command.Flag("certificate.secret", "An existing Secret in which the replicas keep their certificate.").
		Default("stalewatch-injector").StringVar(&f.secret)
	command.Flag("certificate.lifetime", "The life of a certificate. It is replaced after two thirds.").
		Default("2160h").DurationVar(&f.lifetime)
	command.Flag("certificate.dir", "Serve tls.crt and tls.key from this folder and make no certificate, as with cert-manager.").
		StringVar(&f.certificateDir)
	command.Flag("scan-interval", "The time between two searches for pods that missed injection.").
		Default("1m").DurationVar(&f.scanInterval)
	command.Flag("web.listen-address", "Where to serve metrics and health.").Default(":9976").StringVar(&f.webAddress)
	command.Flag("web.config.file", "A file that turns on TLS or authentication for that address.").StringVar(&f.webConfig)
	return command.FullCommand(), func(ctx context.Context) error { return f.run(ctx, slog.Default()) }
}

func (f *flags) check() error {
	switch {
	case f.lifetime < minLifetime:
		return fmt.Errorf("--certificate.lifetime must be at least %s", minLifetime)
	case f.scanInterval < time.Second:
		return errors.New("--scan-interval must be at least 1s")
	}
	if err := web.Validate(f.webConfig); err != nil {
		return fmt.Errorf("--web.config.file: %w", err)
	}
	return f.injection.Check()
}

func (f *flags) run(ctx context.Context, logger *slog.Logger) error {
	if err := f.check(); err != nil {
		return err
	}
	config, ownNamespace, err := kube.Load(f.kubeconfig, f.context)
	if err != nil {
		return err
	}
	client, err := kube.New(config)
	if err != nil {
		return err
	}
	namespace := cmp.Or(f.namespace, ownNamespace)
	s := &server{flags: f, logger: logger, missed: newMissedPods(client), admitter: newAdmitter(f.injection, logger)}
	s.admitter.policy = (&policyReader{client: client, logger: logger}).read
	s.renew = (&rotator{
		client: client, namespace: namespace, secret: f.secret, configuration: f.configuration,
		host: f.service + "." + namespace + ".svc", lifetime: f.lifetime, now: time.Now,
	}).sync
	if f.certificateDir != "" {
		s.renew = s.loadFiles
	}
	return s.run(ctx)
}
