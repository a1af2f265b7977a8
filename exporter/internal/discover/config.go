package discover

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/stalewatch/stalewatch/exporter/internal/config"
	"github.com/stalewatch/stalewatch/internal/printable"
	"github.com/stalewatch/stalewatch/internal/spec"
)

// The part of the config file that discovery fills in. The chart's values have the same form.
type (
	configFile struct {
		Version  int       `yaml:"version"`
		Subjects []subject `yaml:"subjects"`
	}
	subject struct {
		Name       string            `yaml:"name"`
		Team       string            `yaml:"team,omitempty"`
		Profile    string            `yaml:"profile,omitempty"`
		Namespaces []string          `yaml:"namespaces,omitempty,flow"`
		Lease      *leaseSettings    `yaml:"lease,omitempty,flow"`
		Workload   *workloadSettings `yaml:"workload,omitempty,flow"`
		Status     statusRule        `yaml:"status,omitempty"`
		Resources  []resource        `yaml:"resources"`
	}
	leaseSettings struct {
		Enabled   *bool  `yaml:"enabled,omitempty"`
		Namespace string `yaml:"namespace,omitempty"`
		Name      string `yaml:"name,omitempty"`
	}
	workloadSettings struct {
		Enabled   *bool  `yaml:"enabled,omitempty"`
		Kind      string `yaml:"kind,omitempty"`
		Namespace string `yaml:"namespace,omitempty"`
		Name      string `yaml:"name,omitempty"`
	}
	resource struct {
		Name       string     `yaml:"name"`
		Namespaces *[]string  `yaml:"namespaces,omitempty"`
		Status     statusRule `yaml:"status,omitempty"`
	}
	statusRule struct {
		Enabled       *bool   `yaml:"enabled,omitempty"`
		FieldManager  string  `yaml:"fieldManager,omitempty"`
		Exempt        []match `yaml:"exempt,omitempty"`
		OnlyDeletions bool    `yaml:"onlyDeletions,omitempty"`
	}
	match struct {
		Path       string   `yaml:"path,omitempty"`
		Annotation string   `yaml:"annotation,omitempty"`
		Values     []string `yaml:"values,flow"`
		Unless     *match   `yaml:"unless,omitempty,flow"`
	}
)

// Refine returns what the printed config would give, with the flags as defaults and the entries of the
// config file, if there is one, laid over it. It is not held to the file's limit on subjects.
func (c *Cluster) Refine(flags *config.Flags, file []byte, env config.Environment) (config.Refined, error) {
	var found []config.Found
	judged := c.subjects()
	for _, s := range slices.Concat(judged, c.holdersAsSubjects(judged), c.unreadableSubjects()) {
		content, err := yaml.Marshal(configFile{config.FormatVersion, []subject{s}})
		if err != nil {
			return config.Refined{}, err
		}
		found = append(found, config.Found{Name: s.Name, Content: content})
	}
	refined, err := flags.Refine(file, found, env)
	for i := range refined.Subjects {
		s := &refined.Subjects[i]
		s.Definitions.Disabled = strings.HasPrefix(s.Name, unreadablePrefix)
		if n := slices.IndexFunc(c.Controllers, func(controller *Controller) bool { return controller.Name == s.Name }); n >= 0 {
			c.Controllers[n].addFindings(s)
		}
	}
	return refined, err
}

// addFindings gives a subject what discovery knows and the config file has no key for. An entry that
// says where the controller runs, or where its metrics are, wins.
func (c *Controller) addFindings(s *spec.Subject) {
	s.Discovered = true
	namesWorkload := s.Workload != nil && !s.Workload.Guessed
	namesLease := s.Lease != nil && !s.Lease.Guessed
	if !namesWorkload && !namesLease && s.Metrics == nil && s.Tap == nil && s.Hook == nil {
		s.UnattendedSince = c.unattendedSince
	}
	if namesWorkload && c.Workload.isSure() && s.Workload.Name == c.Workload.Name && s.Metrics == nil {
		s.LeaderPages = c.Workload.pages
	}
}

// Subjects is Refine for a single check, with no config file.
func (c *Cluster) Subjects(flags *config.Flags, env config.Environment) ([]spec.Subject, error) {
	refined, err := c.Refine(flags, nil, env)
	for i := range refined.Subjects {
		// One run is too short to see a definition change, and there may be hundreds.
		refined.Subjects[i].Definitions.Disabled = true
		// A check promises to talk to the API server only.
		refined.Subjects[i].LeaderPages = nil
	}
	return refined.Subjects, errors.Join(append(refined.Refused, err)...)
}

func (c *Cluster) subjects() []subject {
	var all []subject
	for _, controller := range c.Controllers {
		part := 0
		var resources []resource
		for _, k := range controller.judged() {
			resources = append(resources, c.resource(controller, k))
		}
		resources = append(resources, c.heldResources(controller)...)
		for some := range slices.Chunk(resources, config.MaxResources) {
			s := subject{Name: controller.Name, Profile: controller.Profile, Namespaces: c.namespaces, Lease: controller.leaseSettings()}
			s.Team = controller.Team
			s.Workload = controller.workloadSettings()
			s.Status.FieldManager = strings.Join(controller.Managers, ",")
			part++
			if part > 1 {
				s.Name += fmt.Sprintf("/part-%d", part)
			}
			s.Resources = some
			all = append(all, s)
		}
	}
	return all
}

func (c *Controller) leaseSettings() *leaseSettings {
	switch {
	case c.Lease != nil && !c.Lease.Guess:
		return &leaseSettings{Namespace: c.Lease.Namespace, Name: c.Lease.Name}
	case c.Lease != nil && c.isProfilesLease(lease{name: c.Lease.Name}):
		return &leaseSettings{Namespace: c.Lease.Namespace} // without a name it counts only on evidence
	case c.profile != nil && c.profile.Lease != nil:
		return &leaseSettings{Enabled: new(false)}
	}
	return nil
}

func (c *Controller) workloadSettings() *workloadSettings {
	w := c.Workload
	switch {
	case w != nil && w.Guess && c.isProfilesWorkload(w.Kind, w.Name):
		return &workloadSettings{Namespace: w.Namespace} // without a name it counts only until the controller disproves it
	case w != nil && (!w.Guess || c.Unanswered):
		// A wrong guess cannot blame a controller that works, if no controller has done any work.
		return &workloadSettings{Kind: w.Kind, Namespace: w.Namespace, Name: w.Name}
	case c.profile != nil && c.profile.Workload != nil:
		return &workloadSettings{Enabled: new(false)}
	}
	return nil
}

func (c *Cluster) resource(controller *Controller, k Kind) resource {
	s := k.sample
	r := resource{Name: k.Resource}
	if !strings.HasSuffix(s.Name, "s") { // the chart could take it for a singular
		r.Name = s.Name + "." + s.Version + "." + s.Group
	}
	if !s.Namespaced && len(c.namespaces) > 0 {
		r.Namespaces = &[]string{}
	}
	if s.Namespaced && len(s.namespaces) < len(c.namespaces) {
		r.Namespaces = &s.namespaces
	}
	if k.Shared {
		// Whose an object without a status is would be a guess. The list replaces the one inherited.
		r.Status.Exempt = append(controller.exemptions(s), match{
			Path: "kind", Values: []string{s.kind},
			Unless: &match{Path: "metadata.managedFields[].subresource", Values: []string{"status"}},
		})
	}
	return r
}

func (c *Controller) exemptions(s *sample) []match {
	rule := c.ruleIn(c.profile, s)
	if rule == nil && c.profile != nil {
		rule = &c.profile.Defaults.Status
	}
	if rule == nil || rule.UsualExemptions {
		return []match{{Path: "spec.suspend", Values: []string{"true"}}, {Path: "spec.paused", Values: []string{"true"}}}
	}
	var all []match
	for _, m := range rule.Exempt {
		all = append(all, *matchOf(&m))
	}
	return all
}

func matchOf(m *spec.Match) *match {
	if m == nil {
		return nil
	}
	return &match{m.Path, m.Annotation, m.Values, matchOf(m.Unless)}
}

// WriteConfig prints a config file for all that can be judged from outside.
func (c *Cluster) WriteConfig(w io.Writer) error {
	subjects, err := c.printableSubjects()
	if err != nil {
		return err
	}
	return writeYAML(w, configFile{config.FormatVersion, subjects})
}

// WriteValues prints the same as values for the chart, which derives the least rights from them.
func (c *Cluster) WriteValues(w io.Writer) error {
	subjects, err := c.printableSubjects()
	if err != nil {
		return err
	}
	type mode struct {
		Enabled  bool      `yaml:"enabled"`
		Subjects []subject `yaml:"subjects,omitempty"`
	}
	return writeYAML(w, map[string]mode{"injector": {}, "standalone": {true, subjects}})
}

func (c *Cluster) printableSubjects() ([]subject, error) {
	subjects := c.subjects()
	switch {
	case len(subjects) == 0:
		return nil, errors.New("no controller can be judged from outside: `stalewatch discover` says why")
	case len(subjects) > config.MaxSubjects:
		return nil, fmt.Errorf("%d controllers can be judged, and one instance takes %d: divide them with --namespace",
			len(subjects), config.MaxSubjects)
	}
	return subjects, nil
}

func writeYAML[T any](w io.Writer, value T) error {
	var root yaml.Node
	if err := root.Encode(value); err != nil {
		return err
	}
	quoteUnprintable(&root)
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(&root); err != nil {
		return err
	}
	_, err := io.WriteString(w, printable.Text(out.String()))
	return err
}

// quoteUnprintable asks for double quotes, within which YAML reads escapes back.
func quoteUnprintable(n *yaml.Node) {
	if printable.Line(n.Value) != n.Value {
		n.Style = yaml.DoubleQuotedStyle
	}
	for _, child := range n.Content {
		quoteUnprintable(child)
	}
}
