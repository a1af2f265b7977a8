package inject

import (
	"fmt"
	"slices"
	"strings"
)

// exception ends the list of hosts that a tapped controller reaches without its HTTP proxy.
const exception = "," + loopback

func isProxyVariable(name string) bool {
	return slices.Contains([]string{"https_proxy", "http_proxy", "all_proxy", "no_proxy"}, strings.ToLower(name))
}

// followServer makes the sidecar ask the API server that the controller asks. Pods that run before the
// Service network is up choose their own, in env or in envFrom.
func (in *Injection) followServer() {
	subject := in.subject()
	copied := serverVariables(subject.Env)
	if len(subject.EnvFrom) > 0 {
		in.sidecar.EnvFrom = subject.EnvFrom
		// Nobody can say here what else those sources hold, so blank what would change how the sidecar runs.
		blanked := []string{"KUBECONFIG", "GODEBUG", "GOGC", "GOMAXPROCS"}
		if !choosesServer(subject.Env) {
			blanked = append(blanked, "HTTPS_PROXY", "https_proxy")
		}
		for _, name := range blanked {
			if !hasVariable(copied, name) {
				in.sidecar.Env = append(in.sidecar.Env, envVar{Name: name})
			}
		}
	}
	in.sidecar.Env = append(in.sidecar.Env, copied...)
}

func choosesServer(env []envVar) bool { return hasVariable(env, hostVariable) }

func hasVariable(env []envVar, name string) bool { return lastVariable(env, name) >= 0 }

// lastVariable returns the position of the variable that counts, or -1.
func lastVariable(env []envVar, name string) int {
	for i, v := range slices.Backward(env) {
		if v.Name == name {
			return i
		}
	}
	return -1
}

func refersTo(env []envVar, name string) bool {
	return slices.ContainsFunc(env, func(v envVar) bool { return strings.Contains(v.Value, "$("+name+")") })
}

// serverVariables copies the controller's own choice of API server, with the variables that it refers
// to. Such a server may lie behind the controller's HTTP proxy, which the cluster's Service never does.
func serverVariables(env []envVar) []envVar {
	const most = 24
	ownServer := choosesServer(env)
	var copied []envVar
	for _, v := range slices.Backward(env) {
		namesServer := v.Name == hostVariable || v.Name == portVariable
		leadsToServer := ownServer && isProxyVariable(v.Name)
		needed := namesServer || leadsToServer || refersTo(copied, v.Name)
		isSet := hasVariable(copied, v.Name) || slices.Contains([]string{"POD_NAME", "POD_NAMESPACE", "POD_UID"}, v.Name)
		if needed && !isSet && len(copied) < most {
			copied = slices.Insert(copied, 0, v)
		}
	}
	return copied
}

// bypassProxy keeps the controller's requests to the tap away from its HTTP proxy. Go never uses a proxy
// for loopback, but other languages do unless NO_PROXY says otherwise, and they differ in which spelling they read.
//
// A proxy that only the image sets is left alone. A variable in the pod's spec replaces the image's and
// cannot refer to it, so setting NO_PROXY here would drop the image's own exceptions.
func (in *Injection) bypassProxy() error {
	subject := in.subject()
	mayHaveProxy := len(subject.EnvFrom) > 0 || slices.ContainsFunc(subject.Env, func(v envVar) bool { return isProxyVariable(v.Name) })
	if !mayHaveProxy {
		return nil
	}
	var added, extended []string
	for _, spellings := range [][2]string{{"NO_PROXY", "no_proxy"}, {"no_proxy", "NO_PROXY"}} {
		name, other := spellings[0], spellings[1]
		list := exceptionsIn(subject, name)
		if coversLoopback(list) {
			continue
		}
		i := lastVariable(subject.Env, name)
		switch {
		case i >= 0 && subject.Env[i].Value != "" && !strings.ContainsAny(list, "\n\\\"'"):
			// It stays in its place, because later variables may refer to it. A value with line breaks or
			// escapes cannot be edited as text, and makes way for a new one instead.
			in.extended = append(in.extended, i)
			extended = append(extended, name)
			continue
		case i >= 0 && refersTo(subject.Env, name):
			return fmt.Errorf("the tap's address has to be added to %s, to which another variable refers: write its value out", name)
		case i < 0 || list == "":
			// A client that found none under this spelling went on to the other.
			list = strings.Trim(list+","+exceptionsIn(subject, other), ",")
		}
		if !coversLoopback(list) {
			list = strings.TrimPrefix(strings.TrimSpace(list)+exception, ",")
		}
		in.env = append(in.env, envVar{Name: name, Value: list})
		added = append(added, name)
	}
	in.record(addedVariable, strings.Join(added, ","))
	in.record(extendedVariable, strings.Join(extended, ","))
	return nil
}

// exceptionsIn returns a variable's value, or else a reference that the kubelet will replace with it.
// If envFrom has no such variable the reference stays as it is, and matches no host.
func exceptionsIn(c container, name string) string {
	i := lastVariable(c.Env, name)
	switch {
	case i >= 0 && c.Env[i].ValueFrom != nil:
		return "$(" + keptVariable + name + ")"
	case i >= 0:
		return c.Env[i].Value
	case len(c.EnvFrom) > 0:
		return "$(" + name + ")"
	default:
		return ""
	}
}

func coversLoopback(exceptions string) bool {
	return exceptions == "*" || slices.Contains(splitList(exceptions), loopback)
}
