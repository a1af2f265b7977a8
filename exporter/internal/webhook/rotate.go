package webhook

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/stalewatch/stalewatch/exporter/internal/inject/splice"
	"github.com/stalewatch/stalewatch/internal/kube"
)

// rotator keeps a certificate in a Secret that all replicas share, and its trust in the webhook
// configuration. There is no leader: every write names the version that it read, so of two that
// race one fails and reads again.
type rotator struct {
	client                           *kube.Client
	namespace, secret, configuration string
	host                             string
	lifetime                         time.Duration
	now                              func() time.Time
	// trusted is the bundle that the configuration held at the last round.
	trusted []byte
}

type objectVersion struct {
	ResourceVersion string `json:"resourceVersion"`
}

type keySecret struct {
	Metadata objectVersion `json:"metadata"`
	Data     struct {
		Current  []byte `json:"current.pem"`
		Previous []byte `json:"previous.pem"`
	} `json:"data"`
}

type webhookConfiguration struct {
	Metadata objectVersion `json:"metadata"`
	Webhooks []struct {
		Name         string `json:"name"`
		ClientConfig struct {
			CABundle []byte `json:"caBundle"`
		} `json:"clientConfig"`
	} `json:"webhooks"`
}

// roundInterval leaves five rounds between a certificate's renewal and its end.
func roundInterval(lifetime time.Duration) time.Duration { return min(10*time.Second, lifetime/15) }

// sync runs one round, and returns the certificate to serve until the next.
func (r *rotator) sync(ctx context.Context) (pair *tls.Certificate, err error) {
	for range 4 {
		pair, err = r.round(ctx)
		if kube.Code(err) != http.StatusConflict {
			break
		}
	}
	return pair, err
}

func (r *rotator) round(ctx context.Context) (*tls.Certificate, error) {
	// Read the configuration before the Secret. If another replica renews the certificate after we have read
	// the Secret, our version of the configuration is outdated too, and we cannot publish the old certificate.
	path := "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/" + r.configuration
	configuration, err := kube.JSON[webhookConfiguration](ctx, r.client, kube.Request{Path: path})
	if err != nil {
		return nil, fmt.Errorf("read the webhook configuration: %w", err)
	}
	current, previous, err := r.keyPairs(ctx)
	if err != nil {
		return nil, err
	}
	bundle := certificatePEM(current.Certificate[0])
	if previous != nil {
		bundle = append(bundle, certificatePEM(previous.Certificate[0])...)
	}
	published := true
	for i := range configuration.Webhooks {
		field := &configuration.Webhooks[i].ClientConfig.CABundle
		published = published && bytes.Equal(*field, bundle)
		*field = bundle
	}
	if !published {
		if _, err := kube.JSON[struct{}](ctx, r.client, kube.Request{
			Method: http.MethodPatch, Path: path, ContentType: "application/strategic-merge-patch+json", Body: splice.Encode(configuration),
		}); err != nil {
			return nil, fmt.Errorf("publish the certificate in the webhook configuration: %w", err)
		}
	}
	// A new certificate waits a round, in which every API server learns to trust it, unless the
	// old one would expire meanwhile.
	alreadyTrusted := bytes.HasPrefix(r.trusted, certificatePEM(current.Certificate[0]))
	r.trusted = slices.Clone(bundle)
	if previous != nil && !alreadyTrusted && previous.Leaf.NotAfter.Sub(r.now()) > 2*roundInterval(r.lifetime) {
		return previous, nil
	}
	return current, nil
}

// keyPairs renews the current pair when it is due. The previous one may be nil.
func (r *rotator) keyPairs(ctx context.Context) (current, previous *tls.Certificate, err error) {
	path := "/api/v1/namespaces/" + r.namespace + "/secrets/" + r.secret
	secret, err := kube.JSON[keySecret](ctx, r.client, kube.Request{Path: path})
	if err != nil {
		return nil, nil, fmt.Errorf("read the certificate's Secret, which must exist but may be empty: %w", err)
	}
	now := r.now()
	current = usableKeyPair(secret.Data.Current, r.host, now)
	if current == nil || isDue(current, now) {
		secret.Data.Previous = secret.Data.Current
		if secret.Data.Current, err = newKeyPair(r.host, now, r.lifetime); err != nil {
			return nil, nil, fmt.Errorf("make a certificate: %w", err)
		}
		if _, err := kube.JSON[struct{}](ctx, r.client, kube.Request{
			Method: http.MethodPatch, Path: path, ContentType: "application/merge-patch+json", Body: splice.Encode(secret),
		}); err != nil {
			return nil, nil, fmt.Errorf("store the new certificate: %w", err)
		}
		current = usableKeyPair(secret.Data.Current, r.host, now)
		if current == nil {
			return nil, nil, fmt.Errorf("no certificate can be made for the host %q", r.host)
		}
	}
	return current, usableKeyPair(secret.Data.Previous, r.host, now), nil
}
