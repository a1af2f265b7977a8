package clients_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stalewatch/stalewatch/e2e/internal/cluster"
	"github.com/stalewatch/stalewatch/e2e/internal/rig"
	"github.com/stalewatch/stalewatch/e2e/internal/sample"
	"github.com/stalewatch/stalewatch/e2e/internal/sample/held"
	"github.com/stalewatch/stalewatch/e2e/internal/sw"
)

// client is a running program that caches a lane's ConfigMaps through the tap.
type client struct {
	*rig.Process
	lane *lane
	// cache returns what it truly holds, by "namespace/name".
	cache   func() map[string]held.Object
	restart func()
	// awaitRetries, if set, waits in an outage until the client is down to one loop of retries.
	awaitRetries func()
}

// library starts a client.
type library func(*lane) *client

func goSample(o sample.Options) library {
	return func(l *lane) *client {
		options := o
		options.Watch = []*cluster.Objects{l.maps}
		controller := sample.Start(l.t, l.subject, options)
		cache := func() map[string]held.Object { return controller.Cache(l.maps) }
		return &client{Process: controller.Process, lane: l, cache: cache, restart: controller.Restart}
	}
}

func python(mode string) library {
	return func(l *lane) *client {
		interpreter := rig.Program(l.t, "/usr/bin/python3")
		find := "import importlib.util, sys; sys.exit(not importlib.util.find_spec('kubernetes'))"
		if _, _, code := rig.Run(l.t, rig.Command{Path: interpreter, Args: []string{"-c", find}}); code != 0 {
			rig.Missing(l.t, "the Python client", "run `make tools`")
		}
		return script(l, interpreter, filepath.Join("testdata", "cache.py"), l.maps.Namespace, mode)
	}
}

func node(file, module string, args ...string) library {
	return func(l *lane) *client {
		modules := filepath.Join(rig.ToolsDir(), "client-node", "node_modules")
		if _, err := os.Stat(filepath.Join(modules, module)); err != nil {
			rig.Missing(l.t, module, "run `make tools`")
		}
		source, err := os.ReadFile(filepath.Join("testdata", file))
		rig.Check(l.t, err)
		path := rig.File(l.t, file, string(source))
		rig.Check(l.t, os.Symlink(modules, filepath.Join(filepath.Dir(path), "node_modules")))
		return script(l, rig.Program(l.t, "node"), append([]string{path, l.maps.Namespace}, args...)...)
	}
}

// fluent reconnects after an error both at once and on a timer. If both succeed, it has two watches.
func fluent(relistSeconds string) library {
	return func(l *lane) *client {
		c := node("fluent.mjs", "kubernetes-fluent-client", relistSeconds)(l)
		c.awaitRetries = func() { c.AwaitLogged("retrying", 2) }
		return c
	}
}

// script runs a client that prints its cache as a line of JSON whenever it changes.
func script(l *lane, path string, args ...string) *client {
	process := rig.Start(l.t, rig.Command{Path: path, Args: args, Env: []string{"KUBECONFIG=" + l.subject.Kubeconfig(l.t)}})
	// Loading these libraries takes seconds of CPU, and many are loaded at once.
	awaitOutput := func(beyond int) {
		rig.Within(l.t, 3*rig.Patience, "the client to start", func() error {
			if process.Running() && len(process.Stdout()) == beyond {
				return errors.New("it has printed nothing")
			}
			return nil
		})
	}
	awaitOutput(0)
	restart := func() {
		process.Kill()
		printed := len(process.Stdout())
		process.Restart()
		awaitOutput(printed)
	}
	cache := func() map[string]held.Object {
		lines := strings.Split(process.Stdout(), "\n")
		if len(lines) < 2 {
			return nil
		}
		var byName map[string]held.Object
		rig.Check(l.t, json.Unmarshal([]byte(lines[len(lines)-2]), &byName))
		byKey := map[string]held.Object{}
		for name, object := range byName {
			byKey[l.maps.Key(name)] = object
		}
		return byKey
	}
	return &client{Process: process, lane: l, cache: cache, restart: restart}
}

// run starts a client, and waits until it is current and judged so.
func (l *lane) run(start library) *client {
	l.t.Helper()
	c := start(l)
	c.awaitCurrent()
	l.Eventually(sw.Fresh(l.view))
	return c
}

// freeze stops the process. Its cache cannot change from then on.
func (c *client) freeze() {
	last := c.cache()
	c.cache = func() map[string]held.Object { return last }
	c.Pause()
}

// wrong returns the objects that the client truly has wrong, with the report's word for each.
func (c *client) wrong() map[string]string {
	l := c.lane
	list, err := l.maps.Client.List(l.t.Context(), metav1.ListOptions{})
	rig.Check(l.t, err)
	cache := c.cache()
	wrong := map[string]string{}
	for key := range cache {
		wrong[key] = "ghost"
	}
	for _, item := range list.Items {
		key := l.maps.Key(item.GetName())
		switch object, holds := cache[key]; {
		case !holds:
			wrong[key] = "missing"
		case object.UID != string(item.GetUID()):
			wrong[key] = "replaced"
		case object.Version != item.GetResourceVersion():
			wrong[key] = "outdated"
		default:
			delete(wrong, key)
		}
	}
	return wrong
}

func (c *client) awaitCurrent() {
	c.lane.t.Helper()
	c.Await("to catch up", func() error {
		if wrong := c.wrong(); len(wrong) > 0 {
			return fmt.Errorf("it has %v", wrong)
		}
		return nil
	})
}
