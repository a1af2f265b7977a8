package web

import (
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Privacy decides who sees the names of objects.
type Privacy struct {
	// ShowAll shows them to every caller.
	ShowAll bool
	// ConfigFile is the web configuration, which may make callers authenticate.
	ConfigFile string
}

func (p Privacy) showsNames(r *http.Request) bool {
	return p.ShowAll || fromLoopback(r) || p.authenticated(r)
}

// Istio's sidecar hands remote callers on from this loopback address.
var meshAddress = netip.AddrFrom4([4]byte{127, 0, 0, 6})

// fromLoopback is false also where loopback only relays a remote caller: for a proxy in the pod,
// and for a web page that has pointed its own DNS name at a forwarded port.
func fromLoopback(r *http.Request) bool {
	peer, err := netip.ParseAddrPort(r.RemoteAddr)
	if err != nil || !peer.Addr().IsLoopback() || peer.Addr().Unmap() == meshAddress {
		return false
	}
	for _, header := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Proto", "X-Real-Ip"} {
		if r.Header.Get(header) != "" {
			return false
		}
	}
	host := (&url.URL{Host: r.Host}).Hostname()
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || (err == nil && (ip.IsLoopback() || ip.IsUnspecified()))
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
