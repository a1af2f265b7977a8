package inject

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const defaultPort = 9976

// listenPort matches "--listen=:8080" and "8080", but no URL: that may well be the sidecar's own.
var listenPort = regexp.MustCompile(`^(?:[^/]*[=:])?([0-9]{4,5})$`)

// usedPorts are the ports of a pod's own containers.
type usedPorts struct {
	declared map[int]bool
	// mentioned are those in arguments, variables and probes, since pods need not declare their ports.
	mentioned map[int]bool
	// freshz is the port on which a liveness probe expects the sidecar. On any other, the probe would
	// restart the controller for ever.
	freshz string
}

func portsOf(pod *Pod) usedPorts {
	used := usedPorts{declared: map[int]bool{}, mentioned: map[int]bool{}}
	for _, c := range pod.Spec.allContainers() {
		for _, p := range c.Ports {
			used.declared[p.ContainerPort] = true
		}
		words := slices.Concat(c.Command, c.Args)
		for _, v := range c.Env {
			words = append(words, v.Value)
		}
		for word := range strings.FieldsSeq(strings.Join(words, " ")) {
			if match := listenPort.FindStringSubmatch(word); match != nil {
				n, _ := strconv.Atoi(match[1])
				used.mentioned[n] = true
			}
		}
		for _, p := range []probe{c.LivenessProbe, c.ReadinessProbe} {
			used.mentioned[c.resolvePort(p.GRPC.Port)] = true
			used.mentioned[c.resolvePort(p.TCPSocket.Port)] = true
			if asksSidecar := p.HTTPGet.Path == "/freshz" || p.HTTPGet.Path == "/-/ready"; !asksSidecar {
				used.mentioned[c.resolvePort(p.HTTPGet.Port)] = true
			}
		}
		if get := c.LivenessProbe.HTTPGet; get.Path == "/freshz" && isPort(string(get.Port)) == nil {
			used.freshz = string(get.Port)
		}
	}
	if _, scraped := splitAddress(pod.Metadata.Annotations[scrapePrefix+"port"]); scraped != defaultPort {
		used.mentioned[scraped] = true
	}
	return used
}

func (u usedPorts) firstFree(from int) int {
	for u.declared[from] || u.mentioned[from] {
		from++
	}
	return from
}

// choosePorts finds two that the pod does not use.
func (in *Injection) choosePorts(options Options, s settings, subject string) (port, tapPort int, err error) {
	used := portsOf(in.pod)
	chosen := cmp.Or(s["port"], used.freshz)
	switch {
	case chosen != "":
		port, _ = strconv.Atoi(chosen) // checked before
		if used.declared[port] {
			return 0, 0, fmt.Errorf("annotation %sport: the pod already uses port %d", prefix, port)
		}
	case in.pod.Spec.HostNetwork:
		port = used.firstFree(in.hostPort(options, subject, len(used.declared) == 0))
	default:
		port = used.firstFree(defaultPort)
	}
	tapPort = used.firstFree(port + 1)
	tapLacksPort := s.on("tap") && tapPort > 65535
	if port > 65535 || tapLacksPort {
		return 0, 0, fmt.Errorf("the pod has no free port left: set a lower one in the annotation %sport", prefix)
	}
	return port, tapPort, nil
}

// hostPort picks the port for a pod on the host's network. The scheduler keeps pods with the same host port
// apart, so each workload gets its own. If the workload's pods could share a node, each pod gets its own.
func (in *Injection) hostPort(options Options, subject string, sharesNodes bool) int {
	seed := in.pod.Metadata.Namespace + "/" + subject
	switch {
	case !sharesNodes || in.pod.onePerNode:
	case options.Admitted:
		seed += options.RequestID
	default:
		in.Notes = append(in.Notes, "the sidecar takes a host port, so two of these pods no longer fit on one node: "+
			"the webhook would give each its own")
	}
	// This range is below those of node ports and of outgoing connections.
	return 20000 + 2*int(crc32.ChecksumIEEE([]byte(seed))%4500)
}
