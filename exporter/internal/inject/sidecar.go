package inject

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/stalewatch/stalewatch/exporter/internal/inject/splice"
)

const (
	defaultPort = 9976
	imageUser   = 65532
)

func (in *Injection) buildSidecar(options Options, s settings, subject string, port int) error {
	size, memoryLimit, err := chooseSize(in.pod.Spec, s)
	if err != nil {
		return err
	}
	in.sidecar = container{
		Name: sidecarName, Image: options.Image, ImagePullPolicy: options.PullPolicy,
		Args: append([]string{"run", "--subject=" + subject, fmt.Sprintf("--web.listen-address=:%d", port)}, s.flags()...),
		Env: append([]envVar{
			{Name: injectedVariable, Value: "true"},
			fieldVariable("POD_NAME", "metadata.name"),
			fieldVariable("POD_NAMESPACE", "metadata.namespace"),
			fieldVariable("POD_UID", "metadata.uid"),
			// The rest is for the program's own pages and for what the Go runtime does not count.
			{Name: "GOMEMLIMIT", Value: fmt.Sprintf("%dMiB", min(memoryLimit>>20*9/10, memoryLimit>>20-24))},
		}, serverVariables(in.subject().Env)...),
		Ports:     []containerPort{{Name: sidecarName, ContainerPort: port, Protocol: "TCP"}},
		Resources: size,
		SecurityContext: securityContext{
			RunAsUser: in.user(), RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities: json.RawMessage(`{"drop":["ALL"]}`), SeccompProfile: json.RawMessage(`{"type":"RuntimeDefault"}`),
		},
	}
	if in.native {
		in.sidecar.RestartPolicy = "Always"
	}
	if in.pod.Spec.HostNetwork {
		in.sidecar.Ports[0].HostPort = port
	}
	return nil
}

// user follows the controller's, because the kubelet gives token files to a pod's user only while
// all its containers agree on one. With none set the platform may assign it, as OpenShift does.
func (in *Injection) user() *int64 {
	podUser := in.pod.Spec.SecurityContext.RunAsUser
	user := in.subject().SecurityContext.RunAsUser
	if !in.certain && (isHelper(in.subject()) || !allRunAs(in.pod.Spec.Containers, user)) {
		// It may be a proxy's, and a mesh lets all traffic of its proxy's user go past it.
		user = nil
	}
	switch {
	case user != nil && *user != 0:
		return user
	case podUser != nil && *podUser == 0:
		return new(int64(imageUser))
	default:
		return nil
	}
}

func allRunAs(containers []container, user *int64) bool {
	return !slices.ContainsFunc(containers, func(c container) bool {
		own := c.SecurityContext.RunAsUser
		return !isHelper(c) && (own == nil || user == nil || *own != *user)
	})
}

// serverVariables copies the controller's own choice of API server, with the variables that it
// refers to. Pods that run before the Service network is up make one.
func serverVariables(env []envVar) []envVar {
	var copied []envVar
	for _, v := range slices.Backward(env) {
		needed := v.Name == hostVariable || v.Name == portVariable ||
			slices.ContainsFunc(copied, func(c envVar) bool { return strings.Contains(c.Value, "$("+v.Name+")") })
		isSet := slices.ContainsFunc(copied, func(c envVar) bool { return c.Name == v.Name }) ||
			slices.Contains([]string{"POD_NAME", "POD_NAMESPACE", "POD_UID"}, v.Name)
		if needed && !isSet && len(copied) < 16 {
			copied = slices.Insert(copied, 0, v)
		}
	}
	return copied
}

// chooseSize also returns the memory limit in bytes. It keeps the pod's QoS class, and keeps the pod
// within a quota that demands CPU limits.
func chooseSize(spec podSpec, s settings) (resources, int64, error) {
	limited := true
	guaranteed := true
	for _, c := range spec.allContainers() {
		limited = limited && c.Resources.Limits["cpu"] != nil
		for _, name := range []string{"cpu", "memory"} {
			limit := c.Resources.Limits[name]
			request := c.Resources.Requests[name]
			guaranteed = guaranteed && limit != nil && (request == nil || sameQuantity(request, limit))
		}
	}
	limits := map[string]string{"memory": "128Mi"}
	requests := map[string]string{"cpu": "10m", "memory": "32Mi"}
	if limited {
		limits["cpu"] = "200m"
	}
	size := resources{Requests: map[string]json.RawMessage{}, Limits: map[string]json.RawMessage{}}
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		limit := cmp.Or(s[name+"-limit"], limits[name])
		if guaranteed {
			requests[name] = limit
		}
		request := cmp.Or(s[name+"-request"], requests[name])
		if limit != "" && compareQuantities(request, limit) > 0 {
			return size, 0, fmt.Errorf("annotation %s%s-request: %s is above the limit of %s: raise %[1]s%[2]s-limit", prefix, name, request, limit)
		}
		size.Requests[name] = splice.Encode(request)
		if limit != "" {
			size.Limits[name] = splice.Encode(limit)
		}
	}
	if len(spec.Resources.Limits)+len(spec.Resources.Requests) > 0 {
		// The containers share the pod's budget, and a pod whose containers ask for more is refused.
		size = resources{}
	}
	memory := resource.MustParse(cmp.Or(s["memory-limit"], limits["memory"]))
	return size, memory.Value(), nil
}

func sameQuantity(a, b json.RawMessage) bool {
	x, y := strings.Trim(string(a), `"`), strings.Trim(string(b), `"`)
	return x == y || quantityPattern.MatchString(x) && quantityPattern.MatchString(y) && compareQuantities(x, y) == 0
}

// listenPort matches "--listen=:8080" and "8080", but no URL: that may well be the sidecar's own.
var listenPort = regexp.MustCompile(`^(?:[^/]*[=:])?([0-9]{4,5})$`)

// choosePorts finds two that the pod does not use. Pods need not declare their ports, so addresses in
// arguments and variables are avoided too.
func choosePorts(pod *Pod, s settings, subject string) (port, tapPort int, err error) {
	declared := map[int]bool{}
	mentioned := map[int]bool{}
	probed := "" // on any other port than this one, the probe would restart the controller for ever
	for _, c := range pod.Spec.allContainers() {
		for _, p := range c.Ports {
			declared[p.ContainerPort] = true
		}
		words := slices.Concat(c.Command, c.Args)
		for _, v := range c.Env {
			words = append(words, v.Value)
		}
		for word := range strings.FieldsSeq(strings.Join(words, " ")) {
			if match := listenPort.FindStringSubmatch(word); match != nil {
				n, _ := strconv.Atoi(match[1])
				mentioned[n] = true
			}
		}
		if get := c.LivenessProbe.HTTPGet; get.Path == "/freshz" && isPort(string(get.Port)) == nil {
			probed = string(get.Port)
		}
	}
	free := func(from int) int {
		for declared[from] || mentioned[from] {
			from++
		}
		return from
	}
	first := defaultPort
	if pod.Spec.HostNetwork {
		// With one port for all, no two watched controllers could share a node. This range is below
		// those of node ports and of outgoing connections.
		first = 20000 + 2*int(crc32.ChecksumIEEE([]byte(pod.Metadata.Namespace+"/"+subject))%4500)
	}
	port = free(first)
	if chosen := cmp.Or(s["port"], probed); chosen != "" {
		port, _ = strconv.Atoi(chosen) // checked before
		if declared[port] {
			return 0, 0, fmt.Errorf("annotation %sport: the pod already uses port %d", prefix, port)
		}
	}
	tapPort = free(port + 1)
	if port > 65535 || s.on("tap") && tapPort > 65535 {
		return 0, 0, fmt.Errorf("the pod has no free port left: set a lower one in the annotation %sport", prefix)
	}
	return port, tapPort, nil
}
