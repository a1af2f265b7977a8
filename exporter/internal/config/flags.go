package config

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/alecthomas/kingpin/v2"
)

// Flags are the flags that say what to watch.
type Flags struct {
	// File is the config file's path, if any.
	File string

	// shared holds the flags that are also defaults for the file's subjects, and subject holds the others.
	shared  rules
	subject subject
	// ownSubject is set by any flag that makes sense for one subject only.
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
	cmd.Flag("config.file", "YAML file with subjects and profiles. Reloaded on change and on SIGHUP.").
		PlaceHolder("FILE").StringVar(&f.File)
	for _, s := range table(new(draft), &f.subject) {
		if s.Flag != "" {
			f.addFlag(cmd, s)
		}
	}
	cmd.Flag("shard.index", "This instance's shard, from 0.").Default("0").IntVar(&f.shardIndex)
	cmd.Flag("shard.total", "Number of instances that share the scopes.").Default("1").IntVar(&f.shardTotal)
	cmd.Flag("shard.pod-name", "A StatefulSet pod's name, whose ordinal replaces --shard.index.").PlaceHolder("NAME").StringVar(&f.shardPod)
}

// RegisterNamespace adds --namespace alone, with another help text.
func (f *Flags) RegisterNamespace(cmd FlagGroup, help string) {
	s, _ := findSetting(Settings(), namespacesKey)
	s.Help = help + " All if absent."
	f.addFlag(cmd, s)
}

func (f *Flags) addFlag(cmd FlagGroup, s Setting) {
	switch s.Form {
	case Repeated:
		s.Help += " Repeatable."
	case List:
		s.Help += " Repeatable; commas too."
	}
	flag := cmd.Flag(s.Flag, s.Help).PlaceHolder(cmp.Or(s.Default, s.Placeholder))
	if s.Key == namespacesKey {
		flag.Short('n')
	}
	flag.SetValue(flagValue{setting: s, flags: f})
}

// Namespaces returns what --namespace gave, each once.
func (f *Flags) Namespaces() []string { return distinct(f.shared.values[namespacesKey]) }

// NamesOneSubject reports whether a flag was given that makes sense for one subject only.
func (f *Flags) NamesOneSubject() bool { return f.ownSubject }

// NamesSubjects reports whether the flags say whom to watch, and not only how.
func (f *Flags) NamesSubjects() bool { return f.ownSubject || f.File != "" }

// flagValue adapts a setting to kingpin, whose own errors would not name the flag.
type flagValue struct {
	setting Setting
	flags   *Flags
}

func (v flagValue) String() string     { return "" }
func (v flagValue) IsCumulative() bool { return v.setting.isList() }
func (v flagValue) IsBoolFlag() bool   { return v.setting.Form == Switch }

func (v flagValue) Set(value string) error {
	s := v.setting
	if len(value) > maxValueSize {
		return fmt.Errorf("--%s: the value is longer than %d bytes", s.Flag, maxValueSize)
	}
	// Templates write --flag= for a value that is not set.
	if value == "" {
		return nil
	}
	given := &v.flags.shared.values
	if s.level < defaultsLevel {
		given = &v.flags.subject.values
		isSwitchedOff := s.Form == Switch && value != "true"
		v.flags.ownSubject = v.flags.ownSubject || !isSwitchedOff
	}
	items := []string{value}
	if s.Form == List {
		items = SplitAtCommas(value)
	}
	for _, item := range items {
		if err := s.set(item); err != nil {
			return fmt.Errorf("--%s: %w", s.Flag, err)
		}
		if s.Key != "" {
			given.add(s.Key, item)
		}
	}
	return nil
}

// SplitAtCommas returns the items in the values of a flag, trimmed and each once.
func SplitAtCommas(lists ...string) []string {
	var items []string
	for item := range strings.SplitSeq(strings.Join(lists, ","), ",") {
		if item = strings.TrimSpace(item); item != "" && !slices.Contains(items, item) {
			items = append(items, item)
		}
	}
	return items
}

func (s *subject) addResource(spelling string) error {
	var r resource
	err := r.Set(spelling)
	s.Resources = append(s.Resources, r)
	return err
}

func (s *subject) addCanaryLabels(list string) error {
	for pair := range strings.SplitSeq(list, ",") {
		key, value, ok := strings.Cut(strings.TrimSpace(pair), "=")
		if !ok {
			return fmt.Errorf("%q is not a label: write it like app=web", pair)
		}
		if s.CanaryLabels == nil {
			s.CanaryLabels = map[string]string{}
		}
		s.CanaryLabels[key] = value
	}
	return nil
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
