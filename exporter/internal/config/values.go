package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/prometheus/common/model"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/stalewatch/stalewatch/internal/kube"
	"github.com/stalewatch/stalewatch/internal/spec"
	"github.com/stalewatch/stalewatch/internal/view"
)

// setter is a value that parses and checks its own text, from a flag or from the file.
type setter interface{ Set(string) error }

const (
	maxValueSize = 4096
	minInterval  = 100 * time.Millisecond
	maxDuration  = 365 * 24 * time.Hour
)

// each returns a function that checks an item as a T, and adds it to the list.
func each[T ~string, P interface {
	*T
	setter
}](list *[]string) func(string) error {
	return func(s string) error {
		var item T
		err := P(&item).Set(s)
		*list = append(*list, string(item))
		return err
	}
}

type (
	text            string
	name            string
	namespace       string
	leaseName       string
	labelKey        string
	labelSelector   string
	fieldSelector   string
	fieldPath       string
	resourceName    string
	pageURL         string
	loopbackURL     string
	loopbackAddress string
	boolean         bool
	count           int
	formatVersion   int
	memorySize      int64 // in bytes, and written as in a container's limits
	plainLists      spec.PlainLists
	bareWatches     spec.BareWatches
)

func (v *text) Set(s string) error { *v = text(s); return nil }

func (v *name) Set(s string) error {
	if strings.TrimSpace(s) == "" || len(s) > 253 || !utf8.ValidString(s) {
		return fmt.Errorf("%q is not a name: use 1 to 253 bytes of UTF-8", s)
	}
	*v = name(s)
	return nil
}

func (v *namespace) Set(s string) error {
	return setValid(v, strings.TrimSpace(s), validation.IsDNS1123Label,
		"a namespace: use up to 63 lower-case letters, digits and dashes, or leave the setting out")
}

func (v *leaseName) Set(s string) error {
	return setValid(v, s, validation.IsDNS1123Subdomain, "a Lease's name: see kubectl get leases --all-namespaces")
}

func (v *labelKey) Set(s string) error {
	return setValid(v, s, validation.IsQualifiedName, "a key: write it like example.com/paused")
}

func setValid[T ~string](v *T, s string, problems func(string) []string, expected string) error {
	if len(problems(s)) > 0 {
		return fmt.Errorf("%q is not %s", s, expected)
	}
	*v = T(s)
	return nil
}

func (v *labelSelector) Set(s string) error {
	if _, err := labels.Parse(s); err != nil {
		return fmt.Errorf("%q is not a label selector like app=web,tier!=test: %w", s, err)
	}
	*v = labelSelector(strings.TrimSpace(s))
	return nil
}

func (v *fieldSelector) Set(s string) error {
	s = strings.TrimSpace(s)
	if _, err := fields.ParseSelector(s); err != nil {
		return fmt.Errorf("%q is not a field selector like type=Opaque: %w", s, err)
	}
	*v = fieldSelector(s)
	return nil
}

var fieldPathPattern = regexp.MustCompile(`^[\w-]+(\[\])?(\.[\w-]+(\[\])?){0,15}$`)

func (v *fieldPath) Set(s string) error {
	// People copy paths from kubectl's JSONPath.
	path := strings.ReplaceAll(strings.TrimPrefix(s, "."), "[*]", "[]")
	if !fieldPathPattern.MatchString(path) {
		return fmt.Errorf("%q is not a path: write it like spec.suspend or status.conditions[].observedGeneration", s)
	}
	*v = fieldPath(path)
	return nil
}

func (v *resourceName) Set(s string) error {
	if _, err := kube.ParseSpelling(s); err != nil {
		return err
	}
	*v = resourceName(strings.TrimSpace(s))
	return nil
}

func (v *pageURL) Set(s string) error {
	// The text is not quoted back, because it may hold a password.
	u, err := url.Parse(s)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" {
		return errors.New("not an HTTP or HTTPS URL: write it like http://127.0.0.1:8080/metrics")
	}
	if u.User != nil {
		return errors.New("the URL holds credentials, which would show in errors: give a token file")
	}
	*v = pageURL(s)
	return nil
}

func (v *loopbackURL) Set(s string) error {
	if err := new(pageURL).Set(s); err != nil {
		return err
	}
	u, _ := url.Parse(s) // it was just checked
	if !isLoopback(u.Hostname()) {
		return fmt.Errorf("%q is not a loopback address, and only the pod's own ports are tried: use 127.0.0.1, or give the page as its URL", u.Hostname())
	}
	*v = loopbackURL(s)
	return nil
}

// IsLoopbackURL reports whether a text is an HTTP or HTTPS URL on loopback, without credentials.
func IsLoopbackURL(s string) bool { return new(loopbackURL).Set(s) == nil }

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	isLoopbackIP := err == nil && ip.IsLoopback()
	return isLoopbackIP || host == "localhost"
}

func (v *loopbackAddress) Set(s string) error {
	host, port, err := net.SplitHostPort(s)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return fmt.Errorf("%q is not an address: write it like 127.0.0.1:9977", s)
	}
	if host == "" {
		host = "127.0.0.1"
	}
	if !isLoopback(host) {
		return fmt.Errorf("%q is not a loopback address, and the tap serves only its own pod: use 127.0.0.1:%s", s, port)
	}
	*v = loopbackAddress(net.JoinHostPort(host, port))
	return nil
}

func (v *boolean) Set(s string) error {
	switch strings.ToLower(s) {
	case "true", "yes", "on":
		*v = true
	case "false", "no", "off":
		*v = false
	default:
		return fmt.Errorf("%q is neither true nor false", s)
	}
	return nil
}

func (v *count) Set(s string) error {
	n, err := strconv.Atoi(s)
	if err != nil || n < 1 || n > maxTotal {
		return fmt.Errorf("%q is not a whole number from 1 to %d", s, maxTotal)
	}
	*v = count(n)
	return nil
}

func (v *formatVersion) Set(s string) error {
	if s != strconv.Itoa(FormatVersion) {
		return fmt.Errorf("this release reads format %d, not %q: write \"version: %[1]d\", or upgrade stalewatch",
			FormatVersion, s)
	}
	*v = FormatVersion
	return nil
}

func (v *memorySize) Set(s string) error {
	const least, most = 48 << 20, 1 << 50
	size, err := apiresource.ParseQuantity(strings.TrimSuffix(strings.TrimSpace(s), "B")) // GOMEMLIMIT's MiB too
	if err != nil || size.CmpInt64(least) < 0 || size.CmpInt64(most) > 0 {
		return fmt.Errorf("%q is not a memory limit: write it like 128Mi, and give at least 48Mi", s)
	}
	*v = memorySize(size.Value())
	return nil
}

func (v *plainLists) Set(s string) error {
	return setOneOf((*spec.PlainLists)(v), s, spec.PlainListsRead, spec.PlainListsRefill, spec.PlainListsStart)
}

func (v *bareWatches) Set(s string) error {
	return setOneOf((*spec.BareWatches)(v), s, spec.BareWatchesKeep, spec.BareWatchesClear)
}

func setOneOf[T ~string](v *T, s string, choices ...T) error {
	choice := T(strings.ToLower(strings.TrimSpace(s)))
	if !slices.Contains(choices, choice) {
		return fmt.Errorf("%q is not one of %s: see docs/clients.md", s, strings.Join(view.Strings(choices), ", "))
	}
	*v = choice
	return nil
}

// duration returns a function that stores a duration of at least the given length.
func duration(into *time.Duration, least time.Duration) func(string) error {
	return func(s string) error {
		d, err := parseDuration(s)
		switch {
		case err != nil:
			return err
		case d < least:
			return fmt.Errorf("%s is too short: use at least %s", s, least)
		case d > maxDuration:
			return fmt.Errorf("%s is too long: use at most 365d", s)
		}
		*into = d
		return nil
	}
}

// intervalOrOff is duration for an interval that may also be 0.
func intervalOrOff(into *time.Duration) func(string) error {
	return func(s string) error {
		if err := duration(into, 0)(s); err != nil || *into == 0 {
			return err
		}
		return duration(into, minInterval)(s)
	}
}

// parseDuration takes both Go's durations (1.5s) and Prometheus's (1d).
func parseDuration(s string) (time.Duration, error) {
	if d, err := time.ParseDuration(s); err == nil {
		return d, nil
	}
	if d, err := model.ParseDuration(s); err == nil {
		return time.Duration(d), nil
	}
	if _, err := strconv.ParseUint(s, 10, 32); err == nil {
		return 0, fmt.Errorf("%q has no unit: did you mean %ss?", s, s)
	}
	return 0, fmt.Errorf("%q is not a duration: write it like 30s, 5m or 1h30m", s)
}
