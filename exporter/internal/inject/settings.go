package inject

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/stalewatch/stalewatch/exporter/internal/config"
)

const (
	prefix = "stalewatch.io/"
	// OptInLabel asks the webhook for a sidecar when it is "true".
	OptInLabel = prefix + "inject"
	// maxValue bounds one annotation.
	maxValue = 4096
)

// annotation is one setting of injection.
type annotation struct {
	// name lacks the prefix.
	name string
	// flag, if any, is the flag of `stalewatch run` that takes the value.
	flag string
	form config.Form
	// mayBeOn marks a switch that can be on without its flag, so that "false" has to be passed.
	mayBeOn bool
	// check is for what `stalewatch run` would not check, or not so strictly.
	check func(value string) error
	// needs names a switch without which this setting means nothing.
	needs string
}

// known lists every annotation. None names an image, a file, an account or a remote address.
func known() []annotation {
	return slices.Concat(podAnnotations(), subjectAnnotations(), processAnnotations())
}

// podAnnotations say how the sidecar is fitted into the pod.
func podAnnotations() []annotation {
	return []annotation{
		{name: "subject", check: isName},
		{name: "container"},
		{name: "port", check: isPort},
		{name: "native-sidecar", form: config.Switch},
		{name: "cpu-request", check: isQuantity("1m")},
		{name: "cpu-limit", check: isQuantity("10m")},
		{name: "memory-request", check: isQuantity("1Mi")},
		{name: "memory-limit", check: isQuantity("48Mi")},
		{name: "metrics-guess", form: config.Switch},
		{name: "tap", form: config.Switch},
		{name: "hook", form: config.Switch},
	}
}

// subjectAnnotations come from the table of a subject's settings.
func subjectAnnotations() []annotation {
	checks := map[string]func(string) error{"team": isName, "metrics-url": isLoopbackURL}
	var all []annotation
	for _, s := range config.Settings() {
		if s.Annotation == "" {
			continue
		}
		a := annotation{name: s.Annotation, flag: s.Flag, form: s.Form, mayBeOn: s.MayBeOnUnasked(), check: checks[s.Annotation]}
		for _, part := range []string{"tap", "hook", "canary"} {
			if strings.HasPrefix(a.name, part+"-") {
				a.needs = part
			}
		}
		all = append(all, a)
	}
	return all
}

// processAnnotations stand for flags of the whole process.
func processAnnotations() []annotation {
	return []annotation{
		{name: "events", flag: "events.enabled", form: config.Switch},
		{name: "evidence-object-names", flag: "evidence.object-names", form: config.Switch},
		{name: "cluster", flag: "evidence.cluster", check: isName},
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
		i := slices.IndexFunc(all, func(k annotation) bool { return k.name == name })
		if i < 0 {
			return nil, fmt.Errorf("annotation %.80q is not a setting of stalewatch: see docs/injection.md for the list", prefix+name)
		}
		if len(s[name]) > maxValue {
			return nil, fmt.Errorf("annotation %s%s is longer than %d bytes", prefix, name, maxValue)
		}
		s[name] = strings.TrimSpace(s[name])
		if err := all[i].checkValue(s[name]); err != nil {
			return nil, fmt.Errorf("annotation %s%s: %.60q: %w", prefix, name, s[name], err)
		}
	}
	for _, k := range all {
		if k.needs == "" || s.on(k.needs) {
			continue
		}
		_, isOnPod := annotations[prefix+k.name]
		_, isSwitchedOff := s[k.needs]
		if isOnPod && !isSwitchedOff {
			return nil, fmt.Errorf(`annotation %s%s needs %s%s: "true"`, prefix, k.name, prefix, k.needs)
		}
		delete(s, k.name)
	}
	return s, s.checkFlags()
}

func (k annotation) checkValue(value string) error {
	switch {
	case k.form == config.Switch:
		return oneOf("true", "false")(value)
	case k.check != nil:
		return k.check(value)
	case strings.ContainsRune(value, 0):
		return errors.New("no argument of a program can hold a NUL")
	}
	return nil
}

// checkFlags asks the code that the sidecar will start with, and words its answer in annotations.
func (s settings) checkFlags() error {
	own := maps.Clone(s)
	for _, k := range processAnnotations() {
		delete(own, k.name)
	}
	flags := own.flags()
	if s.on("tap") {
		flags = append(flags, "--tap.listen-address=127.0.0.1:1", "--tap.dir="+runDir)
	}
	err := config.CheckFlags(flags)
	if err == nil {
		return nil
	}
	for _, k := range known() {
		if rest, found := strings.CutPrefix(err.Error(), "--"+k.flag+":"); found {
			return fmt.Errorf("annotation %s%s:%.300s", prefix, k.name, rest)
		}
	}
	return fmt.Errorf("the %s annotations: %w", prefix, err)
}

// flags spells the settings that stand for flags of `stalewatch run`.
func (s settings) flags() []string {
	var flags []string
	for _, k := range known() {
		value := s[k.name]
		switch {
		case k.flag == "" || value == "":
		case k.mayBeOn && !s.on(k.name):
			flags = append(flags, "--"+k.flag+"=false")
		case k.form == config.Switch:
			if s.on(k.name) {
				flags = append(flags, "--"+k.flag)
			}
		case k.form == config.List:
			flags = append(flags, "--"+k.flag+"="+strings.Join(splitList(value), ","))
		default:
			flags = append(flags, "--"+k.flag+"="+value)
		}
	}
	if strings.HasPrefix(s["metrics-url"], "https:") {
		// Controllers serve metrics with a self-signed certificate behind token authentication, and
		// the address is the pod's own loopback.
		flags = append(flags, "--controller.token-file="+accountDir+"/token", "--controller.insecure-skip-verify")
	}
	return flags
}

func splitList(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r <= ' ' })
}

func oneOf(choices ...string) func(string) error {
	return func(value string) error {
		if !slices.Contains(choices, value) {
			return fmt.Errorf("write one of %q", choices)
		}
		return nil
	}
}

var namePattern = regexp.MustCompile(`^[A-Za-z0-9][-A-Za-z0-9_.:/]*$`)

func isName(value string) error {
	if len(value) > 253 || !namePattern.MatchString(value) {
		return errors.New("a name has at most 253 letters, digits and characters of -_.:/")
	}
	return nil
}

func isPort(value string) error {
	if port, err := strconv.Atoi(value); err != nil || port < 1024 || port > 65535 {
		return errors.New("write a port from 1024 to 65535")
	}
	return nil
}

// quantityPattern leaves out exponents, which can take the parser minutes.
var quantityPattern = regexp.MustCompile(`^[0-9]{1,12}(\.[0-9]{1,3})?$|^[0-9]{1,6}(\.[0-9]{1,3})?(m|k|M|G|Ki|Mi|Gi)$`)

func isQuantity(least string) func(string) error {
	return func(value string) error {
		if !quantityPattern.MatchString(value) || parseAmount(value) < parseAmount(least) {
			return fmt.Errorf("write a quantity of at least %s", least)
		}
		return nil
	}
}

func isLoopbackURL(value string) error {
	if !config.IsLoopbackURL(value) {
		return errors.New("write an address in the pod itself, such as http://127.0.0.1:8080/metrics")
	}
	return nil
}
