package inject

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/stalewatch/stalewatch/exporter/internal/inject/splice"
)

// need is what the sidecar wants of one resource.
type need struct {
	resource string
	usual    allowance
	// least is the lowest limit under which it still works.
	least amount
}

func needs() []need {
	return []need{
		{resource: cpu, usual: allowance{request: 10 * millicore, limit: 200 * millicore}, least: 10 * millicore},
		{resource: memory, usual: allowance{request: 32 * mebibyte, limit: 128 * mebibyte}, least: 48 * mebibyte},
		// This is for its log, of which a kubelet keeps 50 MiB by default.
		{resource: storage, usual: allowance{request: 16 * mebibyte, limit: 256 * mebibyte}, least: 64 * mebibyte},
	}
}

// chooseSize gives the sidecar its resources, and returns the memory that it may use.
func (in *Injection) chooseSize(options Options, s settings) (memoryLimit amount, err error) {
	spec := in.pod.Spec
	policy := options.Policy
	size := map[string]allowance{}
	for _, n := range needs() {
		if size[n.resource], err = n.fit(spec, s, options); err != nil {
			return 0, err
		}
	}
	memoryLimit = size[memory].limit

	after := spec
	switch {
	case spec.Resources.isSet():
		// The containers share the pod's budget, and a pod whose containers ask for more is refused.
		if len(policy.limitsFor("Container")) > 0 {
			return 0, errors.New("the namespace's LimitRange would give the sidecar requests that the pod's own resources " +
				"do not cover: move them to its containers")
		}
		delete(size, cpu)
		delete(size, memory)
		if after.Resources, err = in.raisePodMemory(memoryLimit); err != nil {
			return 0, err
		}
	case spec.isBestEffort() && policy.dependsOnClass():
		clear(size) // with any request the pod would come under other quotas
	}
	in.sidecar.Resources = resourcesOf(size)
	after.Containers = append(slices.Clone(spec.Containers), in.sidecar)
	return memoryLimit, policy.check(spec, after, in.sidecar)
}

// fit starts from the usual size, and moves what no annotation fixes until the pod keeps its QoS class
// and meets the namespace's LimitRanges.
func (n need) fit(spec podSpec, s settings, options Options) (allowance, error) {
	chosen := allowance{request: parseAmount(s[n.resource+"-request"]), limit: parseAmount(s[n.resource+"-limit"])}
	allowed := options.Policy.containerBounds(n.resource)
	size := chosen

	if chosen.limit == 0 && n.wantsLimit(spec, allowed) {
		size.limit = max(n.usual.limit, allowed.min)
		if allowed.max > 0 {
			size.limit = min(size.limit, allowed.max)
		}
		if size.limit < n.least {
			return size, fmt.Errorf("the namespace's LimitRange allows a container %s of %s, and the sidecar needs %s",
				size.limit.format(n.resource), n.resource, n.least.format(n.resource))
		}
	}
	if size.limit > 0 && chosen.request > size.limit {
		return size, fmt.Errorf("annotation %s%s-request: %s is above the limit of %s: raise %[1]s%[2]s-limit",
			prefix, n.resource, chosen.request.format(n.resource), size.limit.format(n.resource))
	}
	needsNoStorage := n.resource == storage && size.limit == 0
	if chosen.request > 0 || needsNoStorage {
		return size, nil
	}

	size.request = max(n.usual.request, allowed.min, size.limit.over(allowed.ratio, n.resource))
	if limitRangesUnknown := !options.Admitted || options.Policy.Unread; limitRangesUnknown {
		likeThePods, found := n.requestLikeThePods(spec, size.limit)
		if !found && size.limit == 0 {
			return allowance{}, nil // a LimitRange fills it in, as it does for the other containers
		}
		size.request = max(size.request, likeThePods)
	}
	mustStayGuaranteed := spec.isGuaranteed() && n.resource != storage
	if size.limit > 0 && (size.request > size.limit || mustStayGuaranteed) {
		size.request = size.limit
	}
	return size, nil
}

func (n need) wantsLimit(spec podSpec, allowed bounds) bool {
	limited := 0
	containers := spec.allContainers()
	for _, c := range containers {
		if c.Resources.of(n.resource).limit > 0 {
			limited++
		}
	}
	switch {
	case n.resource == memory, allowed.max > 0, allowed.ratio > 0:
		return true
	case n.resource == storage:
		// A kubelet evicts a pod whose files and logs, ours too, exceed the sum of its containers' limits.
		return limited > 0
	default:
		// A quota may demand CPU limits. If it does not, the sidecar is better off without one.
		return limited == len(containers)
	}
}

// requestLikeThePods picks a request where the namespace's LimitRanges cannot be read. The pod's own containers
// satisfy them. So a request is safe if it is no smaller than theirs, and its ratio to the limit is no wider.
// It is capped at the sidecar's usual limit, so that a large controller does not get a large sidecar.
func (n need) requestLikeThePods(spec podSpec, limit amount) (request amount, found bool) {
	smallest := n.usual.limit
	widestRatio := 0.0
	for _, c := range spec.allContainers() {
		theirs := c.Resources.of(n.resource)
		if theirs.request == 0 {
			continue
		}
		found = true
		smallest = min(smallest, theirs.request)
		widestRatio = max(widestRatio, float64(cmp.Or(theirs.limit, amount(math.Inf(1)))/theirs.request))
	}
	return min(max(smallest, limit.over(widestRatio, n.resource)), n.usual.limit), found
}

// raisePodMemory adds the sidecar's memory to a limit that holds for the whole pod. Otherwise the sidecar's
// memory could get the controller killed. It returns the pod's resources as they will be.
func (in *Injection) raisePodMemory(by amount) (resources, error) {
	own := in.pod.Spec.Resources
	size := own.of(memory)
	if size.limit == 0 {
		return own, nil
	}
	raised := (size.limit + by).over(1, memory).format(memory)
	in.podResources.Limits = map[string]json.RawMessage{memory: splice.Encode(raised)}
	if own.Requests[memory] != nil && size.request == size.limit {
		in.podResources.Requests = in.podResources.Limits // or the pod would no longer be Guaranteed
	}
	for _, text := range []json.RawMessage{own.Limits[memory], own.Requests[memory]} {
		if text != nil && text[0] != '"' {
			return own, errors.New("the pod's own memory has to be raised for the sidecar: write it with a unit, as in 256Mi")
		}
	}
	in.record(podMemoryVariable, unquote(own.Limits[memory])+" to "+raised)
	return own.with(in.podResources), nil
}

func unquote(text json.RawMessage) string { return strings.Trim(string(text), `"`) }
