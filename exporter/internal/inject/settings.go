package inject

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/stalewatch/stalewatch/internal/kube"
)

const (
	prefix = "stalewatch.io/"
	// OptInLabel, set to "true", asks the webhook for a sidecar.
	OptInLabel = prefix + "inject"
	// maxValue bounds one annotation.
	maxValue = 4096
)

// setting is one annotation. Its value goes to flag, if it has one, once check has passed it.
type setting struct {
	name, flag string
	check      func(value string) error
	// needs names a setting without which this one means nothing.
	needs string
}

// known lists every annotation. None names an image, a file, an account or a remote address.
func known() []setting {
	return []setting{
		{name: "subject", check: isSubject},
		{name: "container", check: valid(validation.IsDNS1123Label)},
		{name: "port", check: isPort},
		{name: "native-sidecar", check: isSwitch},
		{name: "cpu-request", check: isQuantity("1m")},
		{name: "cpu-limit", check: isQuantity("10m")},
		{name: "memory-request", check: isQuantity("1Mi")},
		{name: "memory-limit", check: isQuantity("48Mi")},
		{name: "profile", flag: "profile", check: valid(validation.IsDNS1123Label)},
		{name: "resources", flag: "resource", check: each(isResource)},
		{name: "namespaces", check: each(valid(validation.IsDNS1123Label))},
		{name: "selector", flag: "selector", check: parses(func(s string) (labels.Selector, error) { return labels.Parse(s) })},
		{name: "field-selector", flag: "field-selector", check: parses(fields.ParseSelector)},
		{name: "grace-period", flag: "grace-period", check: isDuration(0)},
		{name: "max-staleness", flag: "max-staleness", check: isDuration(10 * time.Second)},
		{name: "max-reconcile-lag", flag: "max-reconcile-lag", check: isDuration(time.Second)},
		{name: "field-manager", flag: "status.field-manager", check: isSubject},
		{name: "metrics-url", flag: "controller.metrics-url", check: isLoopbackURL},
		{name: "lease", flag: "lease", check: isLease},
		{name: "tap", check: isSwitch},
		{name: "tap-heal-after", flag: "tap.heal-after", check: isDuration(time.Second), needs: "tap"},
		{name: "tap-relist-resumed", flag: "tap.relist-resumed", check: isSwitch, needs: "tap"},
		{name: "hook", check: isSwitch},
		{name: "canary", flag: "canary.enabled", check: isSwitch},
		{name: "canary-interval", flag: "canary.interval", check: isDuration(time.Second), needs: "canary"},
		{name: "canary-resource", flag: "canary.resource", check: isResource, needs: "canary"},
		{name: "events", flag: "events.enabled", check: isSwitch},
		{name: "cluster", flag: "evidence.cluster", check: isSubject},
		{name: "log-level", flag: "log.level", check: oneOf("debug", "info", "warn", "error")},
		{name: "log-format", flag: "log.format", check: oneOf("logfmt", "json")},
	}
}

// settings are checked values by annotation name, without the prefix.
type settings map[string]string

func (s settings) on(name string) bool { return s[name] == "true" }

// readSettings lays a pod's annotations over the defaults. It is strict because a sidecar that
// exits on a bad flag would keep its pod from becoming ready.
func readSettings(defaults, annotations map[string]string) (settings, error) {
	s := settings{}
	maps.Copy(s, defaults)
	for key, value := range annotations {
		if name, ok := strings.CutPrefix(key, prefix); ok && key != OptInLabel {
			s[name] = value
		}
	}
	all := known()
	for _, name := range slices.Sorted(maps.Keys(s)) {
		i := slices.IndexFunc(all, func(k setting) bool { return k.name == name })
		if i < 0 {
			return nil, fmt.Errorf("annotation %.80q is not a setting of stalewatch: see docs/injection.md for the list", prefix+name)
		}
		if len(s[name]) > maxValue {
			return nil, fmt.Errorf("annotation %s%s is longer than %d bytes", prefix, name, maxValue)
		}
		s[name] = strings.TrimSpace(s[name])
		if err := all[i].check(s[name]); err != nil {
			return nil, fmt.Errorf("annotation %s%s: %.60q: %w", prefix, name, s[name], err)
		}
	}
	for _, k := range all {
		if _, set := annotations[prefix+k.name]; k.needs != "" && !s.on(k.needs) {
			if _, switchedOff := s[k.needs]; set && !switchedOff {
				return nil, fmt.Errorf(`annotation %s%s needs %s%s: "true"`, prefix, k.name, prefix, k.needs)
			}
			delete(s, k.name)
		}
	}
	return s, nil
}

// flags spells the settings that stand for flags of `stalewatch run`.
func (s settings) flags() []string {
	var flags []string
	for _, k := range known() {
		value := s[k.name]
		switch {
		case k.flag == "" || value == "":
		case k.isSwitch():
			if s.on(k.name) {
				flags = append(flags, "--"+k.flag)
			}
		case k.name == "resources":
			flags = append(flags, "--"+k.flag+"="+strings.Join(splitList(value), ","))
		default:
			flags = append(flags, "--"+k.flag+"="+value)
		}
	}
	for _, namespace := range splitList(s["namespaces"]) {
		flags = append(flags, "--namespace="+namespace)
	}
	if strings.HasPrefix(s["metrics-url"], "https:") {
		// Controllers serve metrics with a self-signed certificate behind token authentication, and
		// the address is the pod's own loopback.
		flags = append(flags, "--controller.token-file="+accountDir+"/token", "--controller.insecure-skip-verify")
	}
	return flags
}

func (k setting) isSwitch() bool {
	return k.name == "canary" || k.name == "events" || k.name == "tap-relist-resumed"
}

func splitList(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r <= ' ' })
}

func each(check func(string) error) func(string) error {
	return func(value string) error {
		items := splitList(value)
		if len(items) == 0 {
			return errors.New("the list is empty")
		}
		for _, item := range items {
			if err := check(item); err != nil {
				return err
			}
		}
		return nil
	}
}

func valid(problems func(string) []string) func(string) error {
	return func(value string) error {
		if len(problems(value)) > 0 {
			return errors.New("a name has at most 63 lower-case letters, digits and dashes")
		}
		return nil
	}
}

func parses[T any](parse func(string) (T, error)) func(string) error {
	return func(value string) error {
		_, err := parse(value)
		return err
	}
}

func oneOf(choices ...string) func(string) error {
	return func(value string) error {
		if !slices.Contains(choices, value) {
			return fmt.Errorf("write one of %q", choices)
		}
		return nil
	}
}

func isSwitch(value string) error { return oneOf("true", "false")(value) }

func isResource(value string) error { return parses(kube.ParseSpelling)(value) }

var subjectPattern = regexp.MustCompile(`^[A-Za-z0-9][-A-Za-z0-9_.:/]{0,252}$`)

func isSubject(value string) error {
	if !subjectPattern.MatchString(value) {
		return errors.New("a name has at most 253 letters, digits and characters of -_.:/")
	}
	return nil
}

func isLease(value string) error {
	namespace, name, _ := strings.Cut(value, "/")
	if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
		return errors.New("write namespace/name")
	}
	return nil
}

func isPort(value string) error {
	if port, err := strconv.Atoi(value); err != nil || port < 1024 || port > 65535 {
		return errors.New("write a port from 1024 to 65535")
	}
	return nil
}

func isDuration(least time.Duration) func(string) error {
	return func(value string) error {
		if d, err := time.ParseDuration(value); err != nil || d < least {
			return fmt.Errorf("write a duration of at least %s, such as 90s or 5m", least)
		}
		return nil
	}
}

// quantityPattern leaves out exponents, which can take the parser minutes.
var quantityPattern = regexp.MustCompile(`^[0-9]{1,12}(\.[0-9]{1,3})?$|^[0-9]{1,6}(\.[0-9]{1,3})?(m|k|M|G|Ki|Mi|Gi)$`)

func isQuantity(least string) func(string) error {
	return func(value string) error {
		if !quantityPattern.MatchString(value) || compareQuantities(value, least) < 0 {
			return fmt.Errorf("write a quantity of at least %s", least)
		}
		return nil
	}
}

// compareQuantities takes values that match quantityPattern.
func compareQuantities(a, b string) int {
	quantity := resource.MustParse(a)
	return quantity.Cmp(resource.MustParse(b))
}

func isLoopbackURL(value string) error {
	u, err := url.Parse(value)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.User != nil ||
		u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback() {
		return errors.New("write an address in the pod itself, such as http://127.0.0.1:8080/metrics")
	}
	return nil
}
