package status

import (
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// maxTimeout keeps a sum of durations from overflowing.
const maxTimeout = 365 * 24 * time.Hour

// usualTimeouts are the fields in which a user commonly says how long one reconcile may take.
func usualTimeouts() []string {
	return []string{
		"spec.timeout",
		"spec.install.timeout", "spec.upgrade.timeout", "spec.test.timeout", "spec.rollback.timeout", "spec.uninstall.timeout",
	}
}

// timeout is how long the object allows one reconcile to wait, or 0 if it does not say.
func (r rule) timeout(object []byte) time.Duration {
	if len(r.timeouts) == 0 {
		return 0
	}
	longest := impliedTimeout(object)
	for _, path := range r.timeouts {
		for _, text := range values(gjson.GetBytes(object, path)) {
			longest = max(longest, parseTimeout(text))
		}
	}
	return min(longest, maxTimeout)
}

// impliedTimeout is what Flux applies where spec.timeout is left out. The schema has no default, so the
// object does not show it.
func impliedTimeout(object []byte) time.Duration {
	if gjson.GetBytes(object, "spec.timeout").Exists() {
		return 0
	}
	group, _, _ := strings.Cut(gjson.GetBytes(object, "apiVersion").Str, "/")
	switch group {
	case "helm.toolkit.fluxcd.io":
		return 5 * time.Minute
	case "kustomize.toolkit.fluxcd.io":
		// Only the health checks wait, and for nearly a whole interval.
		if gjson.GetBytes(object, `status.conditions.#(type=="Healthy").status`).Str == "Unknown" {
			return parseTimeout(gjson.GetBytes(object, "spec.interval").Str)
		}
	}
	return 0
}

// parseTimeout reads a duration such as "5m", or a number of seconds. Anything else is 0.
func parseTimeout(text string) time.Duration {
	timeout, err := time.ParseDuration(text)
	if err != nil {
		timeout, _ = time.ParseDuration(text + "s")
	}
	return timeout
}
