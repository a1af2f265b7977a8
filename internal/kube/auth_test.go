package kube

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func idToken(expiry time.Time) string {
	claims := fmt.Appendf(nil, `{"exp":%d}`, expiry.Unix())
	return "header." + base64.RawURLEncoding.EncodeToString(claims) + ".signature"
}

// One server plays both the API server and the identity provider.
func TestKubeconfigWithOIDCProvider(t *testing.T) {
	valid := idToken(time.Now().Add(time.Hour))
	for name, stored := range map[string]string{"a valid token": valid, "one to refresh": idToken(time.Now().Add(-time.Hour))} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Type", "application/json")
				switch r.URL.Path {
				case "/.well-known/openid-configuration":
					fmt.Fprintf(w, `{"token_endpoint":"https://%s/token"}`, r.Host)
				case "/token":
					fmt.Fprintf(w, `{"access_token":"unused","id_token":%q}`, valid)
				default:
					fmt.Fprintf(w, "%q", r.Header.Get("Authorization"))
				}
			}))
			defer server.Close()
			ca := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
			kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
			content := fmt.Appendf(nil, `
current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
clusters: [{name: test, cluster: {server: %[1]q, certificate-authority-data: %[2]q}}]
users:
- name: test
  user:
    auth-provider:
      name: oidc
      config: {idp-issuer-url: %[1]q, idp-certificate-authority-data: %[2]q, client-id: test, refresh-token: again, id-token: %[3]q}
`, server.URL, ca, stored)
			if err := os.WriteFile(kubeconfig, content, 0o600); err != nil {
				t.Fatal(err)
			}

			config, _, err := Load(kubeconfig, "")
			if err != nil {
				t.Fatal(err)
			}
			client, err := New(config)
			if err != nil {
				t.Fatal(err)
			}
			if sent, err := JSON[string](t.Context(), client, Request{Path: "/version"}); err != nil || sent != "Bearer "+valid {
				t.Errorf("the server got %q, with the error %v; want the valid token", sent, err)
			}
		})
	}
}
