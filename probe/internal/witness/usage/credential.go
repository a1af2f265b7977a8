package usage

import (
	"crypto/sha256"
	"encoding/base64"
	"os"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/client-go/rest"
)

const accountPrefix = "system:serviceaccount:"

// credential tells tokens apart without keeping them. The zero value is no token.
type credential struct {
	digest [sha256.Size]byte
	// account is the service account that the token claims to be of. Such tokens rotate, and each
	// container may have its own. A false claim only earns a 401, which is not recorded.
	account string
}

func credentialOf(authorization string) credential {
	scheme, token, _ := strings.Cut(authorization, " ")
	token = strings.TrimSpace(token)
	if !strings.EqualFold(scheme, "Bearer") || token == "" {
		return credential{}
	}
	c := credential{digest: sha256.Sum256([]byte(token))}
	if parts := strings.Split(token, "."); len(parts) == 3 {
		claims, _ := base64.RawURLEncoding.DecodeString(parts[1]) // any other token has no claims
		if subject := gjson.GetBytes(claims, "sub").Str; strings.HasPrefix(subject, accountPrefix) {
			c.account = subject
		}
	}
	return c
}

// ownCredential is the zero value for a certificate or a plugin, which the subject cannot be seen to share.
func ownCredential(config *rest.Config) credential {
	if user := config.Impersonate.UserName; user != "" {
		if strings.HasPrefix(user, accountPrefix) {
			return credential{account: user}
		}
		return credential{}
	}
	if token, err := os.ReadFile(config.BearerTokenFile); err == nil {
		return credentialOf("Bearer " + string(token))
	}
	return credentialOf("Bearer " + config.BearerToken)
}

func (c credential) matches(other credential) bool {
	if c.account != "" {
		return c.account == other.account
	}
	return c == other && c != credential{}
}

// namespace is where the service account lives, or "".
func (c credential) namespace() string {
	namespace, _, _ := strings.Cut(strings.TrimPrefix(c.account, accountPrefix), ":")
	return namespace
}
