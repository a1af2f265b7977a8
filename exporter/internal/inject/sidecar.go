package inject

import (
	"encoding/json"
	"fmt"
	"slices"
)

const imageUser = 65532

func (in *Injection) buildSidecar(options Options, s settings, subject string, port int) error {
	in.sidecar = container{
		Name: sidecarName, Image: options.Image, ImagePullPolicy: options.PullPolicy,
		Args: append([]string{"run", "--subject=" + subject, fmt.Sprintf("--web.listen-address=:%d", port)}, s.flags()...),
		Env: []envVar{
			{Name: injectedVariable, Value: "true"},
			fieldVariable("POD_NAME", "metadata.name"),
			fieldVariable("POD_NAMESPACE", "metadata.namespace"),
			fieldVariable("POD_UID", "metadata.uid"),
		},
		Ports: []containerPort{{Name: sidecarName, ContainerPort: port, Protocol: "TCP"}},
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
		in.sidecar.Args = append(in.sidecar.Args, "--web.shared-loopback")
	}
	memoryLimit, err := in.chooseSize(options, s)
	if err != nil {
		return err
	}
	// The rest is for the program's own pages and for what the Go runtime does not count.
	mebibytes := int64(memoryLimit / mebibyte)
	in.sidecar.Env = append(in.sidecar.Env, envVar{Name: "GOMEMLIMIT", Value: fmt.Sprintf("%dMiB", min(mebibytes*9/10, mebibytes-24))})
	in.followServer()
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
