package inject

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/alecthomas/kingpin/v2"
	"github.com/prometheus/common/version"
)

// Options are what the operator chooses, and the pod's author cannot.
type Options struct {
	Image      string
	PullPolicy string
	// Defaults are annotations, without their prefix, for pods that do not set them.
	Defaults map[string]string
	// Admitted says that the API server has mounted the service account's token by now, if it will.
	Admitted bool
}

// DefaultImage is the name that the image gets when it is built with no other.
func DefaultImage() string {
	// Go calls a version that it does not know "(devel)", and marks a changed checkout with "+dirty".
	tag := strings.ReplaceAll(version.Version, "+", "_")
	if !tagPattern.MatchString(tag) {
		tag = "dev"
	}
	return "stalewatch:" + tag
}

// AddFlags declares the flags that `inject` and `webhook` share.
func (o *Options) AddFlags(command *kingpin.CmdClause) {
	o.Defaults = map[string]string{}
	command.Flag("image", "The sidecar's image.").Default(DefaultImage()).StringVar(&o.Image)
	command.Flag("image-pull-policy", "The sidecar's pull policy: Always, IfNotPresent or Never.").
		EnumVar(&o.PullPolicy, "Always", "IfNotPresent", "Never")
	command.Flag("set", "A value for pods that lack the annotation stalewatch.io/NAME (repeatable).").
		PlaceHolder("NAME=VALUE").StringMapVar(&o.Defaults)
}

var (
	imagePattern = regexp.MustCompile(`^[!-~]+$`)
	tagPattern   = regexp.MustCompile(`^\w[\w.-]{0,127}$`)
)

// Check refuses options that would fail for every pod.
func (o *Options) Check() error {
	if !imagePattern.MatchString(o.Image) {
		return fmt.Errorf("--image %q is not an image reference", o.Image)
	}
	defaults := map[string]string{}
	for name, value := range o.Defaults {
		defaults[strings.TrimPrefix(name, prefix)] = value
	}
	o.Defaults = defaults
	if _, err := readSettings(o.Defaults, nil); err != nil {
		return fmt.Errorf("--set: %w", err)
	}
	return nil
}
