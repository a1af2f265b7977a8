package deploy

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/fault"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

const tokenFile = "/var/run/secrets/kubernetes.io/serviceaccount/token"

// mode is a witness that injection wires into the controller.
type mode struct {
	annotation, program string
	view                sw.Labels
}

var (
	tapMode  = mode{"tap", sample.ClientGo, sw.View("configmaps", "delivered")}
	hookMode = mode{"hook", hooked, sw.View("configmaps", "cached")}
)

func (m mode) settings() map[string]string {
	return map[string]string{m.annotation: "true", "max-staleness": "10s", "grace-period": "2s"}
}

func (m mode) stall(t *testing.T, proxy *fault.Proxy, p pod) (lift func()) {
	t.Helper()
	watches := fault.Match{Agent: m.program, Resource: "configmaps"}
	proxy.AwaitWatch(t, watches)
	lift = proxy.Stall(watches)
	p.change(t)
	return lift
}

// acrossRestarts uses a token of the test's own, because the kubelet renews none within eight minutes
// and the old one would stay valid. The kubelet swaps the file in the same way for both.
func (s *site) acrossRestarts(t *testing.T, m mode) {
	c := controller{Namespace: s.namespace(t, "restricted"), Program: m.program, Labelled: true, OwnToken: true, Settings: m.settings()}
	proxy := s.behindProxy(t, &c)
	s.apply(t, c.Namespace, c.manifest(t))
	_, revoke := s.issueToken(t, c.Namespace)
	p := s.readyPods(t, c.Namespace, "app=widgets", 1)[0]
	p.works(t)
	p.eventually(t, sw.Fresh(m.view))
	if keys := p.exec(t, `/bin/busybox find /var/run -type f -exec /bin/busybox grep -l "PRIVATE KEY" {} + || true`); keys != "" {
		t.Errorf("the controller can read the keys %s", keys)
	}

	token, _ := s.issueToken(t, c.Namespace)
	s.kubectl(t, c.Namespace, "annotate", "pod", p.Name, "synced=again") // or the kubelet would take a minute
	rig.Eventually(t, "the controller's token file to change", func() error {
		if p.exec(t, "/bin/busybox cat "+tokenFile) != token {
			return errors.New("it holds the old token")
		}
		return nil
	})
	revoke()
	s.node.Kill(t, p.status(t, "stalewatch"))
	proxy.Cut(fault.Match{}) // an open watch outlives its token
	p.awaitRestart(t, "stalewatch")
	p.works(t)
	p.eventually(t, shadowUp("widgets", 1), sw.NotVerdict(m.view, "stale"))

	lift := m.stall(t, proxy, p)
	p.eventually(t, sw.Stale(m.view))
	p.freshz(t, http.StatusServiceUnavailable)
	lift()
	p.eventually(t, sw.NotVerdict(m.view, "stale"))
	if restarts := p.status(t, "manager").RestartCount; restarts != 0 {
		t.Errorf("the controller restarted %d times", restarts)
	}
}

// issueToken puts a new token in the Secret "token". revoke returns when the API server refuses it.
func (s *site) issueToken(t *testing.T, namespace string) (token string, revoke func()) {
	t.Helper()
	secrets := s.kube.CoreV1().Secrets(namespace)
	anchor, err := secrets.Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: cluster.Unique("anchor")}}, metav1.CreateOptions{})
	rig.Check(t, err)
	issued, err := s.kube.CoreV1().ServiceAccounts(namespace).CreateToken(t.Context(), "widgets", &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{
			BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Secret", Name: anchor.Name},
		},
	}, metav1.CreateOptions{})
	rig.Check(t, err)
	token = issued.Status.Token
	s.apply(t, namespace, fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: token}\nstringData: {token: %q}", token))
	return token, func() {
		rig.Check(t, secrets.Delete(t.Context(), anchor.Name, metav1.DeleteOptions{}))
		rig.Eventually(t, "the old token to be refused", func() error {
			review, err := s.kube.AuthenticationV1().TokenReviews().Create(t.Context(),
				&authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}, metav1.CreateOptions{})
			if err == nil && review.Status.Authenticated {
				err = errors.New("it is accepted")
			}
			return err
		})
	}
}

func (s *site) liveness(t *testing.T, m mode) {
	c := controller{Namespace: s.namespace(t, "restricted"), Program: m.program, Labelled: true, Liveness: true, Settings: m.settings()}
	proxy := s.behindProxy(t, &c)
	p := s.run(t, c)
	p.eventually(t, sw.Fresh(m.view))
	if restarts := p.status(t, "manager").RestartCount; restarts != 0 {
		t.Fatalf("the healthy controller restarted %d times", restarts)
	}

	defer m.stall(t, proxy, p)()
	p.awaitRestart(t, "manager")
	p.works(t)
	p.eventually(t, sw.Fresh(m.view), sw.AtLeast("episodes_total", m.view, 1))
	p.freshz(t, http.StatusOK)
	// The kubelet sends its events through one queue, which can be long behind.
	rig.Eventually(t, "an event that says that the restart was for /freshz", func() error {
		events := s.kubectl(t, c.Namespace, "get", "events")
		if !strings.Contains(events, "Liveness probe failed: HTTP probe failed with statuscode: 503") {
			return errors.New(events)
		}
		return nil
	})
	if restarts := p.status(t, "stalewatch").RestartCount; restarts != 0 {
		t.Errorf("the sidecar restarted %d times", restarts)
	}
}
