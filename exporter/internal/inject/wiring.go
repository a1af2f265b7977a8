package inject

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
)

const (
	accountDir = "/var/run/secrets/kubernetes.io/serviceaccount"
	runDir     = "/var/run/stalewatch"
	// keptDir and keptVariable go before the path of a mount and the name of a variable that make way for ours.
	keptDir      = runDir + "/original"
	keptVariable = "STALEWATCH_ORIGINAL_"

	hostVariable = "KUBERNETES_SERVICE_HOST"
	portVariable = "KUBERNETES_SERVICE_PORT"
	hookVariable = "STALEWATCH_HOOK_SOCKET"
	loopback     = "127.0.0.1"

	tokenVolume    = "stalewatch-token"
	tapVolume      = "stalewatch-tap"
	tapStateVolume = "stalewatch-tap-state"
	hookVolume     = "stalewatch-hook"

	// The kernel refuses writes beyond the size of a volume in memory, so a full one evicts nobody.
	socketSpace = `{"medium":"Memory","sizeLimit":"1Mi"}`
	// stateSpace holds the 5 MiB that the tap saves at most, and what else has to outlive a restart.
	stateSpace = `{"medium":"Memory","sizeLimit":"8Mi"}`
	// tokenSources are those of the volume that the API server adds. It takes 3607 s to mean a token
	// that may outlive its expiry, for clients that never read the file again. Only OpenShift has the last.
	tokenSources = `{"sources":[{"serviceAccountToken":{"expirationSeconds":3607,"path":"token"}},` +
		`{"configMap":{"name":"kube-root-ca.crt","items":[{"key":"ca.crt","path":"ca.crt"}]}},` +
		`{"downwardAPI":{"items":[{"path":"namespace","fieldRef":{"fieldPath":"metadata.namespace"}}]}},` +
		`{"configMap":{"name":"openshift-service-ca.crt","items":[{"key":"service-ca.crt","path":"service-ca.crt"}],"optional":true}}]}`
)

func isOurVolume(name string) bool {
	return slices.Contains([]string{tokenVolume, tapVolume, tapStateVolume, hookVolume}, name)
}

// mountedAt spells a mount's path in one way. In most images /var/run leads to /run.
func mountedAt(m volumeMount) string {
	dir := path.Clean(m.MountPath)
	if strings.HasPrefix(dir, "/run/") {
		return "/var" + dir
	}
	return dir
}

func (in *Injection) accountMount() (volumeMount, bool) {
	for _, m := range in.subject().VolumeMounts {
		if mountedAt(m) == accountDir {
			return m, true
		}
	}
	return volumeMount{}, false
}

// mountToken gives the sidecar the controller's token, or else one for the pod's own account.
func (in *Injection) mountToken() {
	mount, found := in.accountMount()
	if !found || !in.readable(mount.Name) {
		mount = volumeMount{Name: tokenVolume}
		in.volumes = append(in.volumes, volume{Name: tokenVolume, Projected: json.RawMessage(tokenSources)})
	}
	mount.MountPath = accountDir
	mount.ReadOnly = true
	in.sidecar.VolumeMounts = append(in.sidecar.VolumeMounts, mount)
}

func (in *Injection) readable(volumeName string) bool {
	for _, v := range in.pod.Spec.Volumes {
		for _, mode := range []*int{v.Projected.DefaultMode, v.Secret.DefaultMode} {
			if v.Name == volumeName && mode != nil && *mode&0o004 == 0 {
				return in.pod.Spec.SecurityContext.FSGroup != nil
			}
		}
	}
	return true
}

// wireTap points the controller's in-cluster configuration at the tap. A kubelet cannot mount one
// file over ca.crt, so the tap's folder replaces the whole account folder and links to the token.
func (in *Injection) wireTap(port, tapPort int, admitted bool) error {
	if CopiesServerAddress(in.subject().Name, in.subject().Image) {
		return errors.New("this operator would copy the tap's address, 127.0.0.1, into the pods that it deploys " +
			"and cut them off from the API server: inject it without the tap")
	}
	if slices.ContainsFunc(in.subject().VolumeMounts, func(m volumeMount) bool {
		return strings.HasPrefix(mountedAt(m), accountDir+"/")
	}) {
		return errors.New("the controller has mounts inside " + accountDir + ": mount one volume at that folder")
	}
	original, found := in.accountMount()
	if !found {
		automountIsOff := in.pod.Spec.Automount != nil && !*in.pod.Spec.Automount
		if admitted || automountIsOff {
			return errors.New("the controller has no token at " + accountDir + ", so it does not use the in-cluster configuration")
		}
		original = volumeMount{Name: tokenVolume, MountPath: accountDir}
		in.mounts = append(in.mounts, volumeMount{Name: tokenVolume, MountPath: keptDir + accountDir, ReadOnly: true})
	}
	in.mounts = append(in.mounts, volumeMount{Name: tapVolume, MountPath: accountDir, ReadOnly: true})
	in.env = append(in.env, tapVariables(strconv.Itoa(tapPort))...)
	in.volumes = append(in.volumes,
		// Not in memory: there the folder is sticky, and Linux lets no other user follow our links.
		volume{Name: tapVolume, EmptyDir: json.RawMessage(`{"sizeLimit":"1Mi"}`)},
		volume{Name: tapStateVolume, EmptyDir: json.RawMessage(stateSpace)})
	in.sidecar.VolumeMounts = append(in.sidecar.VolumeMounts,
		volumeMount{Name: tapVolume, MountPath: runDir + "/tap"}, volumeMount{Name: tapStateVolume, MountPath: runDir + "/tap-state"})
	// The tap links to each entry, so it must see the folder where the controller does.
	original.MountPath = path.Clean(keptDir + original.MountPath)
	original.ReadOnly = true
	in.sidecar.VolumeMounts = append(in.sidecar.VolumeMounts, original)
	in.sidecar.Args = append(in.sidecar.Args,
		fmt.Sprintf("--tap.listen-address=127.0.0.1:%d", tapPort), "--tap.dir="+runDir+"/tap", "--tap.state-dir="+runDir+"/tap-state",
		"--tap.service-account-dir="+original.MountPath)
	in.sidecar.StartupProbe = fmt.Appendf(nil,
		`{"exec":{"command":["/stalewatch","ready","--port=%d"]},"periodSeconds":1,"timeoutSeconds":5,"failureThreshold":120}`, port)
	return in.bypassProxy()
}

// tapVariables overrides every variable in which the kubelet puts the API server's host or port. Clients
// combine them in different ways, so all must lead to the tap.
func tapVariables(port string) []envVar {
	return []envVar{
		{Name: hostVariable, Value: loopback},
		{Name: portVariable, Value: port},
		{Name: "KUBERNETES_SERVICE_PORT_HTTPS", Value: port},
		{Name: "KUBERNETES_PORT_443_TCP_ADDR", Value: loopback},
		{Name: "KUBERNETES_PORT_443_TCP_PORT", Value: port},
	}
}

func (in *Injection) wireHook() {
	const socket = runDir + "/hook/hook.sock"
	mount := volumeMount{Name: hookVolume, MountPath: path.Dir(socket)}
	in.volumes = append(in.volumes, volume{Name: hookVolume, EmptyDir: json.RawMessage(socketSpace)})
	in.sidecar.VolumeMounts = append(in.sidecar.VolumeMounts, mount)
	in.sidecar.Args = append(in.sidecar.Args, "--hook.socket="+socket)
	mount.ReadOnly = true // connecting to a socket is no write
	in.mounts = append(in.mounts, mount)
	in.env = append(in.env, envVar{Name: hookVariable, Value: socket})
}

func (in *Injection) displacesVariable(v envVar) bool {
	return slices.ContainsFunc(in.env, func(ours envVar) bool { return ours.Name == v.Name })
}

func (in *Injection) displacesMount(m volumeMount) bool {
	return slices.ContainsFunc(in.mounts, func(ours volumeMount) bool { return ours.MountPath == mountedAt(m) })
}
