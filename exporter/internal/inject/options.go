package inject

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/alecthomas/kingpin/v2"
)

// Options are what the operator chooses, and the pod's author cannot.
type Options struct {
	Image      string
	PullPolicy string
	// Defaults are annotations, without their prefix, for pods that do not set them.
	Defaults map[string]string
	// Admitted says that the pod is passing through the API server, which has by now mounted the service
	// account's token and filled in the defaults of LimitRanges, if it will.
	Admitted bool
	// RequestID differs for each pod that is admitted.
	RequestID string
	// Policy is that of the pod's namespace. Unless the pod is admitted, it may be incomplete.
	Policy Policy
}

// AddFlags declares the flags that `inject` and `webhook` share.
func (o *Options) AddFlags(command *kingpin.CmdClause) {
	o.Defaults = map[string]string{}
	command.Flag("image", "The sidecar's image, by the name under which your nodes can pull it. Required.").PlaceHolder("IMAGE").StringVar(&o.Image)
	command.Flag("image-pull-policy", "The sidecar's pull policy: Always, IfNotPresent or Never.").
		EnumVar(&o.PullPolicy, "Always", "IfNotPresent", "Never")
	command.Flag("set", "A value for pods that lack the annotation stalewatch.io/NAME (repeatable).").
		PlaceHolder("NAME=VALUE").StringMapVar(&o.Defaults)
}

var imagePattern = regexp.MustCompile(`^[!-~]+$`)

// Check refuses options that would fail for every pod.
func (o *Options) Check() error {
	if o.Image == "" {
		return errors.New("--image is missing: name the sidecar's image as your nodes can pull it, " +
			"as in --image=REGISTRY/stalewatch:TAG. A pod whose sidecar cannot be pulled never starts")
	}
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
