package web

import (
	"net/http"
	"os"

	"go.yaml.in/yaml/v3"
)

// Privacy decides who sees names and rules.
type Privacy struct {
	// ShowAll shows them to every caller.
	ShowAll bool
	// ConfigFile is the web configuration, which may make callers authenticate.
	ConfigFile string
	Loopback   Loopback
}

func (p Privacy) showsNames(r *http.Request) bool {
	return p.ShowAll || p.Loopback.isOwn(r) || p.authenticated(r)
}

// authenticated relies on the toolkit, which has already refused a wrong password if the file has
// users. The toolkit reads the file anew for each request, so we must too.
func (p Privacy) authenticated(r *http.Request) bool {
	if r.TLS != nil && len(r.TLS.VerifiedChains) > 0 {
		return true
	}
	if _, _, given := r.BasicAuth(); !given || p.ConfigFile == "" {
		return false
	}
	var config struct {
		Users map[string]string `yaml:"basic_auth_users"`
	}
	content, err := os.ReadFile(p.ConfigFile)
	return err == nil && yaml.Unmarshal(content, &config) == nil && len(config.Users) > 0
}
