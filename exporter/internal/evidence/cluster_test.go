package evidence

import (
	"encoding/pem"
	"os"
	"path/filepath"
	"testing"

	"k8s.io/client-go/rest"
)

func TestAClusterIsKnownByItsFirstAuthority(t *testing.T) {
	certificate := func(content string) []byte {
		return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte(content)})
	}
	idOf := func(tls rest.TLSClientConfig) string { return ClusterID(&rest.Config{TLSClientConfig: tls}) }
	rotating := filepath.Join(t.TempDir(), "ca.crt")
	if err := os.WriteFile(rotating, append(certificate("one"), certificate("next")...), 0o600); err != nil {
		t.Fatal(err)
	}
	one, other := idOf(rest.TLSClientConfig{CAData: certificate("one")}), idOf(rest.TLSClientConfig{CAData: certificate("other")})
	fromFile, none := idOf(rest.TLSClientConfig{CAFile: rotating}), idOf(rest.TLSClientConfig{})
	if one == "" || one == other || fromFile != one || none != "" {
		t.Errorf("one CA is %q, another %q, the first in a file %q, and none %q", one, other, fromFile, none)
	}
}
