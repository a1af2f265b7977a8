package inject

import (
	"cmp"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	maxGuesses = 3
	// runtimeMetricsPort is where controller-runtime serves metrics unless it is told otherwise.
	runtimeMetricsPort = 8080
	scrapePrefix       = "prometheus.io/"
)

// page is an address in the pod at which the controller may serve its metrics.
type page struct {
	host   string
	port   int
	secure bool
}

// guessMetricsPages returns the URLs at which the controller probably serves metrics, the best first.
func guessMetricsPages(pod *Pod, controller, sidecarPort int) []string {
	if pod.Spec.HostNetwork {
		// Loopback is the node's there, and any process on the node could answer for the controller.
		return nil
	}
	c := pod.Spec.Containers[controller]
	options := optionsOf(c)
	pages, configured, off := pagesFromOptions(options)
	if len(pages) == 0 && !off {
		pages = slices.Concat(pagesFromPorts(c), pagesFromAnnotations(pod, controller, sidecarPort))
		if len(pages) == 0 && !configured && mayUseRuntimeDefault(pod, controller, options) {
			pages = []page{{host: loopback, port: runtimeMetricsPort}}
		}
	}

	avoided := portsWithAnotherUse(pod, controller, options)
	avoided[sidecarPort] = true
	var urls []string
	for _, p := range pages {
		if !avoided[p.port] && len(urls) < maxGuesses {
			avoided[p.port] = true
			urls = append(urls, p.url(pod.Metadata.Annotations, options))
		}
	}
	return urls
}

// namesMetricsPage accepts a name only if it knows every word in it. One more word can change the
// meaning: a --metrics-service-address may be a gRPC port, and a --statsd-metrics-port another program's.
func namesMetricsPage(words []string) bool {
	metrics := []string{"metrics", "metric", "prometheus", "prom", "monitoring", "diagnostics"}
	harmless := []string{
		"addr", "address", "port", "bind", "listen", "serve", "server", "http", "https", "tcp",
		"controller", "ctrl", "manager", "operator",
	}
	hasUnknownWord := slices.ContainsFunc(words, func(word string) bool {
		return !slices.Contains(metrics, word) && !slices.Contains(harmless, word)
	})
	return hasAnyWord(words, metrics...) && !hasUnknownWord
}

// pagesFromOptions also reports whether any option sets the address, and whether one turns the page off.
func pagesFromOptions(options []option) (pages []page, configured, off bool) {
	for _, o := range options {
		if !namesMetricsPage(o.words) || !hasAnyWord(o.words, "addr", "address", "port", "bind", "listen") {
			continue
		}
		configured = true
		off = off || o.value == "" || o.value == "0" || o.value == ":0"
		host, port := splitAddress(o.value)
		if port == 0 {
			continue
		}
		switch host {
		case "", "0.0.0.0", "::", "localhost", loopback:
			pages = append(pages, page{host: loopback, port: port, secure: slices.Contains(o.words, "https")})
		case "::1":
			pages = append(pages, page{host: host, port: port, secure: slices.Contains(o.words, "https")})
		}
	}
	return pages, configured, off
}

func pagesFromPorts(c container) []page {
	var pages []page
	for _, p := range c.Ports {
		words := wordsOf(p.Name)
		if namesMetricsPage(words) && cmp.Or(p.Protocol, "TCP") == "TCP" && p.ContainerPort > 0 {
			pages = append(pages, page{host: loopback, port: p.ContainerPort, secure: slices.Contains(words, "https")})
		}
	}
	return pages
}

// pagesFromAnnotations needs to know that the port is the controller's, since annotations speak for the
// whole pod. A service mesh points them at its own proxy.
func pagesFromAnnotations(pod *Pod, controller, sidecarPort int) []page {
	_, port := splitAddress(pod.Metadata.Annotations[scrapePrefix+"port"])
	_, declared := pod.Spec.Containers[controller].portNumbered(port)
	mayBeANeighbours := !declared && len(pod.Spec.neighbours(controller)) > 0
	if port == 0 || port == sidecarPort || mayBeANeighbours {
		return nil
	}
	return []page{{host: loopback, port: port}}
}

// mayUseRuntimeDefault reports whether port 8080 is known to be the controller's plain HTTP port, or
// else nothing in the pod seems to have a use for it.
func mayUseRuntimeDefault(pod *Pod, controller int, options []option) bool {
	c := pod.Spec.Containers[controller]
	declared, isDeclared := c.portNumbered(runtimeMetricsPort)
	if declared.Name == "http" {
		return true
	}
	for _, p := range []probe{c.LivenessProbe, c.ReadinessProbe} {
		if c.resolvePort(p.HTTPGet.Port) == runtimeMetricsPort {
			return p.HTTPGet.Scheme != "HTTPS"
		}
	}
	mentioned := slices.ContainsFunc(options, func(o option) bool {
		return strings.Contains(o.value, strconv.Itoa(runtimeMetricsPort))
	})
	if mentioned || declared.Name != "" || cmp.Or(declared.Protocol, "TCP") != "TCP" {
		return false
	}
	mayBeANeighbours := slices.ContainsFunc(pod.Spec.neighbours(controller), func(n container) bool { return !isHelper(n) })
	return isDeclared || !mayBeANeighbours
}

// otherProtocol is found in the names of ports on which a stray HTTP request is logged as an attack,
// counted as a failed login, or taken for a command.
var otherProtocol = regexp.MustCompile(`rpc|webhook|admission|sql|postgres|redis|mongo|memcache|etcd|database|\bdb\b|statsd|otlp`)

// portsWithAnotherUse lists the ports that are never tried for metrics: the ports of other containers, and
// those on which the controller speaks another protocol.
func portsWithAnotherUse(pod *Pod, controller int, options []option) map[int]bool {
	ports := map[int]bool{}
	for _, neighbour := range pod.Spec.neighbours(controller) {
		for _, p := range neighbour.Ports {
			ports[p.ContainerPort] = true
		}
	}
	c := pod.Spec.Containers[controller]
	for _, p := range c.Ports {
		if otherProtocol.MatchString(p.Name) {
			ports[p.ContainerPort] = true
		}
	}
	for _, o := range options {
		if _, port := splitAddress(o.value); otherProtocol.MatchString(strings.Join(o.words, " ")) {
			ports[port] = true
		}
	}
	for _, p := range []probe{c.LivenessProbe, c.ReadinessProbe} {
		ports[c.resolvePort(p.GRPC.Port)] = true
	}
	return ports
}

var plainPath = regexp.MustCompile(`^/[\w./-]{0,200}$`)

// url takes the scheme and the path from the best source that names them.
func (p page) url(annotations map[string]string, options []option) string {
	secure := p.secure || p.port%1000 == 443
	path := "/metrics"
	if _, port := splitAddress(annotations[scrapePrefix+"port"]); port == p.port {
		if scheme := annotations[scrapePrefix+"scheme"]; scheme != "" {
			secure = scheme == "https"
		}
		if plainPath.MatchString(annotations[scrapePrefix+"path"]) {
			path = annotations[scrapePrefix+"path"]
		}
	}
	for _, o := range options {
		if slices.Equal(o.words, []string{"metrics", "secure"}) {
			secure = !strings.EqualFold(o.value, "false")
		}
	}
	scheme := "http://"
	if secure {
		scheme = "https://"
	}
	return scheme + net.JoinHostPort(p.host, strconv.Itoa(p.port)) + path
}
