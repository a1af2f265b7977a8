package inject

import (
	"testing"

	"github.com/prometheus/common/version"
)

func TestDefaultImageIsAValidReference(t *testing.T) {
	defer func(built string) { version.Version = built }(version.Version)
	for built, want := range map[string]string{
		"":                                     "stalewatch:dev",
		"(devel)":                              "stalewatch:dev",
		"1.2.3-rc.1":                           "stalewatch:1.2.3-rc.1",
		"v0.0.0-20260101000000-2d9b65e0+dirty": "stalewatch:v0.0.0-20260101000000-2d9b65e0_dirty",
	} {
		version.Version = built
		if got := DefaultImage(); got != want {
			t.Errorf("version %q gives %q, want %q", built, got, want)
		}
	}
}
