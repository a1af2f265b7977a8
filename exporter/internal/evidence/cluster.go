package evidence

import (
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"os"

	"k8s.io/client-go/rest"
)

// ClusterID is a short digest of the certificate authority that the API server is trusted by, or empty if
// there is none. From inside a pod the API server has the same address in most clusters, but never the same CA.
func ClusterID(config *rest.Config) string {
	bundle := config.CAData
	if len(bundle) == 0 {
		bundle, _ = os.ReadFile(config.CAFile) // the client reports a file that cannot be read
	}
	// A bundle grows while its CA is rotated, so only the first certificate counts.
	first, _ := pem.Decode(bundle)
	if first == nil {
		return ""
	}
	digest := sha256.Sum256(first.Bytes)
	return fmt.Sprintf("%x", digest[:4])
}
