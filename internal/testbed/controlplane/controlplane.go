// Package controlplane starts a throwaway etcd and API server on loopback, for the drill and for tests.
package controlplane

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/client-go/rest"
)

// startLimit is long because only a broken or starved server reaches it.
const startLimit = 90 * time.Second

// Process is a server that the caller has started, and will end.
type Process interface {
	Running() bool
	LastOutput() string
}

// User is an identity that gets a token. One that is no admin has no rights until granted some.
type User struct {
	Name  string
	Admin bool
}

// Options configures a control plane.
type Options struct {
	// Dir is an empty folder for its data.
	Dir  string
	Keys Keys
	// Users must begin with an admin.
	Users []User
	// OnlyCustomResources is for a server that has no built-in kinds, and lacks their flags.
	OnlyCustomResources bool
	// Flags are added to the API server's own, and override them.
	Flags []string
	// Port returns a free loopback port.
	Port func() (int, error)
	// StartEtcd and StartAPIServer start the programs with the given arguments.
	StartEtcd, StartAPIServer func(args []string) (Process, error)
}

// ControlPlane is a running etcd and API server.
type ControlPlane struct {
	URL string
	// Tokens has the token of each user, by name.
	Tokens           map[string]string
	EtcdURL, EtcdDir string

	options         Options
	etcd, apiServer Process
}

// Start returns once the API server is ready.
func Start(ctx context.Context, o Options) (*ControlPlane, error) {
	c := &ControlPlane{options: o, Tokens: map[string]string{}, EtcdDir: filepath.Join(o.Dir, "etcd")}
	if err := c.startEtcd(ctx); err != nil {
		return nil, err
	}
	if err := c.startAPIServer(ctx); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *ControlPlane) startEtcd(ctx context.Context) error {
	clientPort, err := c.options.Port()
	if err != nil {
		return err
	}
	peerPort, err := c.options.Port()
	if err != nil {
		return err
	}
	c.EtcdURL = fmt.Sprintf("http://127.0.0.1:%d", clientPort)
	c.etcd, err = c.options.StartEtcd([]string{
		"--data-dir=" + c.EtcdDir,
		"--listen-client-urls=" + c.EtcdURL,
		"--advertise-client-urls=" + c.EtcdURL,
		fmt.Sprintf("--listen-peer-urls=http://127.0.0.1:%d", peerPort),
		"--unsafe-no-fsync",
	})
	if err != nil {
		return err
	}
	return c.AwaitEtcd(ctx)
}

func (c *ControlPlane) startAPIServer(ctx context.Context) error {
	o := c.options
	port, err := o.Port()
	if err != nil {
		return err
	}
	c.URL = fmt.Sprintf("https://127.0.0.1:%d", port)
	tokenFile := filepath.Join(o.Dir, "tokens.csv")
	if err := c.writeTokens(tokenFile); err != nil {
		return err
	}
	flags := []string{
		"--etcd-servers=" + c.EtcdURL,
		"--bind-address=127.0.0.1",
		"--advertise-address=127.0.0.1",
		fmt.Sprintf("--secure-port=%d", port),
		"--tls-cert-file=" + o.Keys.CertFile,
		"--tls-private-key-file=" + o.Keys.KeyFile,
		"--token-auth-file=" + tokenFile,
	}
	if !o.OnlyCustomResources {
		flags = append(flags,
			"--authorization-mode=RBAC",
			"--endpoint-reconciler-type=none",
			"--service-cluster-ip-range=10.96.0.0/16",
			"--service-account-issuer=https://kubernetes.default.svc",
			"--service-account-key-file="+o.Keys.SigningKeyFile,
			"--service-account-signing-key-file="+o.Keys.SigningKeyFile)
	}
	c.apiServer, err = o.StartAPIServer(append(flags, o.Flags...))
	if err != nil {
		return err
	}
	return c.AwaitAPIServer(ctx)
}

func (c *ControlPlane) writeTokens(path string) error {
	var lines strings.Builder
	for _, user := range c.options.Users {
		c.Tokens[user.Name] = rand.Text()
		fmt.Fprintf(&lines, "%s,%s,%[2]s", c.Tokens[user.Name], user.Name)
		if user.Admin {
			lines.WriteString(",system:masters")
		}
		lines.WriteString("\n")
	}
	return os.WriteFile(path, []byte(lines.String()), 0o600)
}

// AdminConfig returns a client configuration for the first user, with no rate limit.
func (c *ControlPlane) AdminConfig() *rest.Config {
	return &rest.Config{
		Host:            c.URL,
		BearerToken:     c.Tokens[c.options.Users[0].Name],
		TLSClientConfig: rest.TLSClientConfig{CAFile: c.options.Keys.CAFile},
		QPS:             -1,
		WarningHandler:  rest.NoWarnings{},
		Proxy:           func(*http.Request) (*url.URL, error) { return nil, nil },
	}
}

// ControllerManagerFlags make kube-controller-manager run with no leader election and no port.
func (c *ControlPlane) ControllerManagerFlags(kubeconfig string) []string {
	return []string{
		"--kubeconfig=" + kubeconfig,
		"--bind-address=127.0.0.1",
		"--secure-port=0",
		"--leader-elect=false",
		"--flex-volume-plugin-dir=" + filepath.Join(c.options.Dir, "volume-plugins"),
		"--root-ca-file=" + c.options.Keys.CAFile,
		"--service-account-private-key-file=" + c.options.Keys.SigningKeyFile,
	}
}

// AwaitEtcd waits until etcd is ready, as after a restart.
func (c *ControlPlane) AwaitEtcd(ctx context.Context) error {
	return await(ctx, "etcd", c.etcd, &http.Client{Transport: &http.Transport{}}, c.EtcdURL+"/health")
}

// AwaitAPIServer waits until the API server is ready, as after a restart.
func (c *ControlPlane) AwaitAPIServer(ctx context.Context) error {
	client, err := rest.HTTPClientFor(c.AdminConfig())
	if err != nil {
		return err
	}
	return await(ctx, "kube-apiserver", c.apiServer, client, c.URL+"/readyz")
}

func await(ctx context.Context, name string, server Process, client *http.Client, healthURL string) error {
	defer client.CloseIdleConnections()
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	for {
		err := checkHealth(ctx, client, healthURL)
		switch {
		case err == nil:
			return nil
		case !server.Running():
			return fmt.Errorf("%s exited while it started. Its last output:\n%s", name, server.LastOutput())
		case ctx.Err() != nil:
			return fmt.Errorf("%s did not become ready: %w. Its last output:\n%s", name, err, server.LastOutput())
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func checkHealth(ctx context.Context, client *http.Client, healthURL string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, healthURL, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body) // so that the connection can be used again
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("GET %s: %s", healthURL, response.Status)
	}
	return nil
}
