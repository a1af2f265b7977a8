package config

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/alecthomas/kingpin/v2"
	"github.com/prometheus/common/model"
)

// Flags are the flags that say what to watch.
type Flags struct {
	// File is the config file's path, if any.
	File string

	subject subject
	// ownSubject is set by any flag that makes sense for one subject only. The other flags are also
	// defaults for the file's subjects.
	ownSubject bool

	shardIndex, shardTotal int
	shardPod               string
}

// FlagGroup is an application or one of its commands.
type FlagGroup interface {
	Flag(name, help string) *kingpin.FlagClause
}

// Register adds the flags to a command.
func (f *Flags) Register(cmd FlagGroup) {
	s := &f.subject
	shared := func(name, placeholder string, v flagValue, help string) {
		v.name = name
		cmd.Flag(name, help).PlaceHolder(placeholder).SetValue(&v)
	}
	own := func(name, placeholder string, v flagValue, help string) {
		v.given = &f.ownSubject
		shared(name, placeholder, v, help)
	}
	show := func(d time.Duration) string { return model.Duration(d).String() }

	cmd.Flag("config.file", "YAML file with subjects and profiles. Reloaded on change and on SIGHUP.").
		PlaceHolder("FILE").StringVar(&f.File)
	own("subject", "NAME", single(&s.Name),
		"The controller's name in labels. Defaults to the pod's workload, else the profile, else \""+defaultSubject+"\".")
	own("team", "NAME", single(&s.Team), "Who answers for the subject. Its alerts carry this as the label team.")
	own("profile", "NAME", single(&s.Profile), "Settings for a known controller: built in, or from the config file.")
	own("resource", "RESOURCE", list(&s.Resources),
		"Resource to judge, in any kubectl spelling or as apps/v1/Deployment. Repeatable; commas too. Discovered if absent.")
	f.RegisterNamespace(cmd, "Namespace that the subject watches.")
	shared("selector", "SELECTOR", optional(&s.Selector), "Label selector that the subject uses.")
	shared("field-selector", "SELECTOR", optional(&s.FieldSelector), "Field selector that the subject uses.")
	shared("grace-period", show(defaultGrace), optional(&s.GracePeriod), "How long a difference must last to count as divergence.")
	shared("max-staleness", show(defaultMaxStaleness), optional(&s.MaxStaleness), "Beyond it a cache stage is stale. At least 10s.")
	shared("max-reconcile-lag", show(defaultMaxReconcileLag), optional(&s.MaxReconcileLag), "Beyond it the reconciled stage is stale.")
	shared("status.field-manager", "NAME", optional(&s.Status.FieldManager), "Judge only objects whose status this manager writes.")
	shared("audit-interval", show(defaultAuditInterval), optional(&s.AuditInterval), "Time between two sampled reads by name, shared by up to ten scopes. 0 turns them off.")
	shared("churn.window", show(defaultChurnWindow), optional(&s.ChurnWindow), "Time within which fights and loops are counted. At least 5s.")
	shared("max-discovered", strconv.Itoa(defaultMaxDiscovered), optional(&s.MaxDiscovered), "Most resources to choose from our own rights.")
	shared("max-scopes", strconv.Itoa(defaultMaxScopes), optional(&s.MaxScopes), "Most scopes that the tap, the hook and gauges may add.")
	shared("memory-limit", "SIZE", optional(&s.MemoryLimit),
		"Memory for the whole process, as in 128Mi. Near it, scopes are shed. Defaults to the container's limit, or follows GOMEMLIMIT.")
	shared("feature-gates", "GATE=BOOL", flagValue{set: s.FeatureGates.Set, repeatable: true},
		"Turn an analysis off, as in Writes=false. The gates are Writes, Fights, Rights and Reads, all on. Repeatable; commas too.")

	own("lease", "NAMESPACE/NAME", flagValue{set: s.Lease.setFromFlag},
		"The subject's leader election Lease. \"none\" turns off a profile's.")
	own("lease.identity", "NAME", single(&s.Lease.Identity), "This replica's name in the Lease. In a sidecar, defaults to the pod's host name.")
	own("workload", "NAMESPACE/KIND/NAME", flagValue{set: s.Workload.setFromFlag},
		"The Deployment, StatefulSet or DaemonSet that runs the subject. In a sidecar, defaults to the pod's. \"none\" turns that off.")

	own("controller.metrics-url", "URL", single(&s.Metrics.URL), "The subject's metrics page. Turns on the metrics witness.")
	own("controller.metrics-guess", "URL", repeated(&s.Metrics.Guesses),
		"A loopback URL that may be the subject's metrics page, tried without a token if --controller.metrics-url is absent. Repeatable.")
	own("controller.token-file", "FILE", single(&s.Metrics.TokenFile), "Bearer token for the metrics page.")
	own("controller.ca-file", "FILE", single(&s.Metrics.CAFile), "CA certificates for the metrics page.")
	own("controller.server-name", "NAME", single(&s.Metrics.ServerName), "Name to expect in the metrics page's certificate.")
	own("controller.insecure-skip-verify", "", toggle(&s.Metrics.Insecure), "Do not verify the metrics page's certificate.")
	own("controller.pod-selector", "SELECTOR", single(&s.Definitions.PodSelector), "Labels of the subject's pods, whose start times tell of a restart.")
	own("controller.pod-namespace", "NAME", single(&s.Definitions.PodNamespace), "Namespace of the subject's pods. Defaults to our own.")

	own("canary.enabled", "", toggle(&s.Canary.Enabled), "Write a dedicated object and time it through the stages.")
	own("canary.interval", show(defaultCanaryInterval), single(&s.Canary.Interval), "Time between two writes of the canary.")
	own("canary.resource", defaultCanaryResource, single(&s.Canary.Resource), "The canary's resource.")
	own("canary.namespace", "NAME", single(&s.Canary.Namespace), "The canary's namespace. Defaults to our own, or to a watched one if ours is not.")
	own("canary.label", "KEY=VALUE", flagValue{set: s.Canary.addLabels, repeatable: true},
		"Label that lets the canary into the subject's selector. Repeatable; commas too.")

	own("tap.listen-address", "ADDRESS", single(&s.Tap.ListenAddress), "Loopback address for the tap (HTTPS). Turns on the tap.")
	own("tap.dir", "DIR", single(&s.Tap.Dir), "Folder, shared with the subject, in which the tap writes ca.crt.")
	own("tap.state-dir", "DIR", single(&s.Tap.StateDir), "Private folder that keeps the tap's certificate, its key and what it knows of the caches across restarts. Defaults to --tap.dir.")
	own("tap.service-account-dir", "DIR", single(&s.Tap.ServiceAccountDir),
		"Where the subject sees its real token and namespace files, to link to from --tap.dir.")
	own("tap.heal-after", "DURATION", single(&s.Tap.HealAfter), "Make a watch that has been provably stale this long relist. Off if absent.")
	own("tap.relist-resumed", "", optionalToggle(&s.Tap.RelistResumed),
		"Make an informer relist if the tap does not know its contents, as after a restart. On unless set to false.")
	own("tap.plain-lists", "USE", single(&s.Tap.PlainLists), "What the subject does with a list that no watch follows: read, refill or start.")
	own("tap.bare-watches", "USE", single(&s.Tap.BareWatches), "What the subject does with its cache on a watch from no version: keep or clear.")
	own("stops-informers", "", optionalToggle(&s.StopsInformers), "The subject stops informers on purpose, so a stopped one is no longer judged.")
	own("hook.socket", "PATH", single(&s.Hook.Socket), "Unix socket for the hook library. Turns on the hook witness.")
	own("hook.out-of-scope", "NAME", list(&s.Hook.OutOfScope),
		"Unhooked informers that need not be judged, by resource, or by the function or package that starts them. Repeatable; commas too.")

	own("crd.pin", "PATH", repeated(&s.Definitions.Pins), "File or folder with the CRD manifests that the subject shipped with. Repeatable.")
	own("crd.poll-interval", show(defaultPollInterval), single(&s.Definitions.PollInterval), "Time between two reads of OpenAPI, without the right to read CRDs.")

	cmd.Flag("shard.index", "This instance's shard, from 0.").Default("0").IntVar(&f.shardIndex)
	cmd.Flag("shard.total", "Number of instances that share the scopes.").Default("1").IntVar(&f.shardTotal)
	cmd.Flag("shard.pod-name", "A StatefulSet pod's name, whose ordinal replaces --shard.index.").PlaceHolder("NAME").StringVar(&f.shardPod)
}

func (l *lease) setFromFlag(s string) error {
	if s == "none" {
		l.Enabled = new(boolean(false))
		return nil
	}
	if ns, rest, qualified := strings.Cut(s, "/"); qualified {
		if err := l.Namespace.Set(ns); err != nil {
			return err
		}
		s = rest
	}
	return l.Name.Set(s)
}

func (c *canary) addLabels(s string) error {
	for pair := range strings.SplitSeq(s, ",") {
		key, value, ok := strings.Cut(strings.TrimSpace(pair), "=")
		if !ok {
			return fmt.Errorf("%q is not a label: write it like app=web", pair)
		}
		if c.Labels == nil {
			c.Labels = map[string]string{}
		}
		c.Labels[key] = value
	}
	return nil
}

// flagValue adapts a setter to kingpin, whose errors do not name the flag.
type flagValue struct {
	name               string
	set                func(string) error
	given              *bool
	repeatable, toggle bool
}

func (v *flagValue) String() string     { return "" }
func (v *flagValue) IsCumulative() bool { return v.repeatable }
func (v *flagValue) IsBoolFlag() bool   { return v.toggle }

func (v *flagValue) Set(s string) error {
	if len(s) > maxValueSize {
		return fmt.Errorf("--%s: the value is longer than %d bytes", v.name, maxValueSize)
	}
	// Templates write --flag= for a value that is not set.
	if s == "" {
		return nil
	}
	if err := v.set(s); err != nil {
		return fmt.Errorf("--%s: %w", v.name, err)
	}
	if v.given != nil && (!v.toggle || s == "true") {
		*v.given = true
	}
	return nil
}

type setterOf[T any] interface {
	*T
	setter
}

func single(target setter) flagValue   { return flagValue{set: target.Set} }
func toggle(target *boolean) flagValue { return flagValue{set: target.Set, toggle: true} }

func optional[T any, P setterOf[T]](target **T) flagValue {
	return flagValue{set: func(s string) error {
		*target = new(T)
		return P(*target).Set(s)
	}}
}

func repeated[T any, P setterOf[T]](target *[]T) flagValue {
	return flagValue{repeatable: true, set: func(s string) error {
		var item T
		err := P(&item).Set(s)
		*target = append(*target, item)
		return err
	}}
}

// list is repeated, and also splits at commas.
func list[T any, P setterOf[T]](target *[]T) flagValue {
	add := repeated[T, P](target).set
	return flagValue{repeatable: true, set: func(s string) error {
		for item := range strings.SplitSeq(s, ",") {
			if strings.TrimSpace(item) == "" {
				continue
			}
			if err := add(strings.TrimSpace(item)); err != nil {
				return err
			}
		}
		return nil
	}}
}

// SpellBooleans rewrites --flag=true and --flag=false, which people bring from Kubernetes and
// kingpin refuses, as --flag and --no-flag.
func SpellBooleans(app *kingpin.Application, args []string) []string {
	flags := app.Model().Flags
	for _, cmd := range app.Model().FlattenedCommands() {
		flags = append(flags, cmd.Flags...)
	}
	args = slices.Clone(args)
	for i, arg := range args {
		if arg == "--" {
			break
		}
		flag, value, _ := strings.Cut(arg, "=")
		on, err := strconv.ParseBool(value)
		if err != nil || !slices.ContainsFunc(flags, func(f *kingpin.FlagModel) bool { return "--"+f.Name == flag && f.IsBoolFlag() }) {
			continue
		}
		args[i] = flag
		if !on {
			args[i] = "--no-" + flag[2:]
		}
	}
	return args
}
