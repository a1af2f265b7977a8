package hookd

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stalewatch/stalewatch/internal/view"
)

// unscopedName stands for the hooked informers of unknown scope in --hook.out-of-scope.
const unscopedName = "unscoped"

// coverage is what the connected processes have and the hook does not follow.
type coverage struct {
	gaps []view.Gap
	// uncertain is true if a process may watch resources that the hook cannot name.
	uncertain bool
}

func (s *subject) coverage(outOfScope []string, standby bool) coverage {
	s.mu.Lock()
	defer s.mu.Unlock()
	var c coverage
	for _, p := range s.processes {
		if !p.reported {
			continue
		}
		unscoped := p.unscopedInformers()
		c.uncertain = c.uncertain || !p.searches || unscoped > 0
		if unscoped > 0 && !slices.Contains(outOfScope, unscopedName) {
			c.gaps = append(c.gaps, view.Gap{Cause: view.CauseNotHooked, Witness: view.WitnessHook, Detail: fmt.Sprintf(
				"%s of unknown scope. %s To leave it out: --hook.out-of-scope=%s",
				counted(unscoped, "hooked informer"), addTransport, unscopedName)})
		}
		if p.excess > 0 {
			c.gaps = append(c.gaps, view.Gap{Cause: view.CauseNotHooked, Witness: view.WitnessHook, Detail: fmt.Sprintf(
				"The hook follows %d stores and handlers of a process, and this one has %d more. Use fewer informers, or the tap.", maxViews, p.excess)})
		}
		for _, u := range p.unseen {
			if u.Kind == "unstarted" && standby {
				continue // its informers wait for the Lease, while a metrics page may well read from them
			}
			resource := u.resource()
			c.uncertain = c.uncertain || resource.Name == ""
			if !slices.ContainsFunc(outOfScope, u.isCalled) {
				c.gaps = append(c.gaps, view.Gap{Cause: view.CauseNotHooked, Witness: view.WitnessHook, Resource: resource, Detail: u.describe()})
			}
		}
	}
	return c
}

// resource is zero if the hook's transport saw none of its requests.
func (u unseen) resource() view.Resource {
	scope, _ := parsePath(u.Path)
	return scope.GroupResource()
}

// isCalled matches the resource as kubectl spells it in full, the function, or its type or package.
func (u unseen) isCalled(name string) bool {
	isExact := name == u.resource().String() || name == u.Function
	isParent := strings.HasPrefix(u.Function, name+".") || strings.HasPrefix(u.Function, name+"/")
	return name != "" && (isExact || isParent)
}

// describe says what is not hooked, and which line of code would hook it.
func (u unseen) describe() string {
	if u.Kind == "unstarted" {
		return fmt.Sprintf("%s hooked by %s: read from, and not started, so every read finds nothing. Start it, as with factory.Start. "+
			"To leave it out: --hook.out-of-scope='%s'", counted(u.Count, "informer"), u.String(), u.Function)
	}
	noun := "informer"
	fix := "Add informer = hook.Attach(informer) before it starts."
	switch {
	case u.Kind == "handler":
		noun = "event handler"
		fix = "Add it through what hook.Attach(informer) returns."
	case u.Kind == "watch":
		noun = "plain watch request"
		fix = "The hook follows only shared informers: use one, or the tap."
	case u.Kind == "reflector":
		noun = "reflector"
		fix = "The hook follows only shared informers: use one, or the tap."
	case strings.HasPrefix(u.Function, "sigs.k8s.io/controller-runtime/"):
		fix = "Set options.Cache.NewInformer = hook.NewInformer for its manager or cache."
	}
	text := counted(u.Count, noun)
	if u.Function != "" {
		text += ", started by " + u.String()
	}
	text += ". " + fix
	resource := u.resource()
	if resource.Name == "" {
		text += " The resource is not known: add config.Wrap(hook.Transport) before its client is made."
	}
	switch {
	case resource.Name != "":
		text += " To leave it out: --hook.out-of-scope=" + resource.String()
	case u.Function != "":
		text += " To leave it out: --hook.out-of-scope='" + u.Function + "'" // a method's name has brackets and a star
	}
	return text
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
