package inject

import (
	"maps"
	"regexp"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

var reference = regexp.MustCompile(`\$\(\w+\)`)

// environmentOf does what a kubelet does, given the data of the pod's only ConfigMap.
func environmentOf(c corev1.Container, data map[string]string) map[string]string {
	env := map[string]string{}
	if len(c.EnvFrom) > 0 {
		maps.Copy(env, data)
	}
	for _, v := range c.Env {
		if v.ValueFrom != nil && v.ValueFrom.ConfigMapKeyRef != nil {
			env[v.Name] = data[v.ValueFrom.ConfigMapKeyRef.Key]
			continue
		}
		env[v.Name] = reference.ReplaceAllStringFunc(v.Value, func(ref string) string {
			if value, found := env[ref[2:len(ref)-1]]; found {
				return value
			}
			return ref
		})
	}
	return env
}

const fromMap = "envFrom: [{configMapRef: {name: settings}}]"

func TestTapIsReachedWithoutTheProxy(t *testing.T) {
	const proxy = "{name: HTTPS_PROXY, value: 'http://proxy.example.com'}"
	const cluster = "10.96.0.1"
	for name, c := range map[string]struct {
		fields string
		data   map[string]string
	}{
		"upper case":         {fields: "env: [" + proxy + ", {name: NO_PROXY, value: 10.96.0.1}]"},
		"lower case":         {fields: "env: [" + proxy + ", {name: no_proxy, value: 10.96.0.1}]"},
		"one from the other": {fields: "env: [{name: no_proxy, value: 10.96.0.1}, {name: NO_PROXY, value: $(no_proxy)}]"},
		"one is empty":       {fields: "env: [{name: no_proxy, value: ''}, {name: NO_PROXY, value: 10.96.0.1}]"},
		"already listed":     {fields: "env: [{name: NO_PROXY, value: '127.0.0.1,10.96.0.1'}]"},
		"from a key":         {"env: [{name: NO_PROXY, valueFrom: {configMapKeyRef: {key: k}}}]", map[string]string{"k": cluster}},
		"upper from a map":   {fromMap, map[string]string{"NO_PROXY": cluster}},
		"lower from a map":   {fromMap, map[string]string{"no_proxy": cluster}},
	} {
		pod, err := admit(t, "tap=true", "containers: [{name: a, "+mount+", "+c.fields+"}]")
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		env := environmentOf(pod.Spec.Containers[0], c.data)
		for _, spelling := range []string{"NO_PROXY", "no_proxy"} {
			if hosts := splitList(env[spelling]); !slices.Contains(hosts, loopback) || !slices.Contains(hosts, cluster) {
				t.Errorf("%s: %s is %q, want both the tap and the cluster", name, spelling, env[spelling])
			}
		}
	}
}

func TestProxyVariablesThatNeedNoChange(t *testing.T) {
	for _, c := range []struct{ settings, env, want string }{
		{"tap=true", "[{name: NO_PROXY, value: '*'}]", "*"}, // most clients honour a star only if it stands alone
		{"tap=true", "[]", ""},
		{"hook=true", "[{name: NO_PROXY, value: a}]", "a"},
	} {
		pod, err := admit(t, c.settings, "containers: [{name: a, "+mount+", env: "+c.env+"}]")
		if err != nil {
			t.Fatal(err)
		}
		if got := environmentOf(pod.Spec.Containers[0], nil)["NO_PROXY"]; got != c.want {
			t.Errorf("%s with %s: NO_PROXY is %q, want %q", c.settings, c.env, got, c.want)
		}
	}
}

func TestSidecarAsksTheControllersServer(t *testing.T) {
	data := map[string]string{
		hostVariable: "api.example.com", portVariable: "6443", "OTHER": "other.example.com",
		"KUBECONFIG": "/not/mounted", "HTTPS_PROXY": "http://proxy.example.com", "GOMEMLIMIT": "4GiB", "POD_NAME": "wrong",
	}
	for fields, want := range map[string]map[string]string{
		fromMap: {hostVariable: "api.example.com", portVariable: "6443", "KUBECONFIG": "", "HTTPS_PROXY": "", "GOMEMLIMIT": "104MiB", "POD_NAME": ""},
		fromMap + ", env: [{name: KUBERNETES_SERVICE_HOST, value: $(OTHER)}]": {
			hostVariable: "other.example.com", portVariable: "6443", "HTTPS_PROXY": "http://proxy.example.com",
		},
		"env: [{name: KUBERNETES_SERVICE_HOST, value: a}, {name: https_proxy, value: b}, {name: NO_PROXY, value: c}]": {
			hostVariable: "a", "https_proxy": "b", "NO_PROXY": "c",
		},
		"env: [{name: https_proxy, value: b}]": {"https_proxy": ""},
	} {
		pod, err := admit(t, "tap=true", "containers: [{name: a, "+mount+", "+fields+"}]")
		if err != nil {
			t.Fatal(err)
		}
		env := environmentOf(pod.Spec.InitContainers[0], data)
		for name, value := range want {
			if env[name] != value {
				t.Errorf("%s: the sidecar's %s is %q, want %q", fields, name, env[name], value)
			}
		}
	}
}
