package drill

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

// findProgram looks in KUBEBUILDER_ASSETS, and then on PATH.
func findProgram(name string) (string, error) {
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" {
		if path, err := exec.LookPath(filepath.Join(assets, name)); err == nil {
			return path, nil
		}
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("%s is neither in KUBEBUILDER_ASSETS nor on PATH: docs/drill.md says where to get it", name)
	}
	return path, nil
}

// baseEnvironment is ours, without anything that leads to another cluster.
func baseEnvironment() []string {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return name == "KUBECONFIG" || name == "KUBE_CONFIG_PATH" || name == "KUBE_CONFIG_PATHS" || name == "KUBERNETES_MASTER" ||
			strings.HasPrefix(name, "KUBERNETES_SERVICE_") || strings.HasPrefix(name, "KUBERNETES_PORT") || strings.HasPrefix(name, "HELM_KUBE")
	})
	noProxy := strings.TrimSuffix("127.0.0.1,"+cmp.Or(os.Getenv("NO_PROXY"), os.Getenv("no_proxy")), ",")
	env = append(env, "NO_PROXY="+noProxy, "no_proxy="+noProxy)
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" {
		env = append(env, "PATH="+assets+":"+os.Getenv("PATH")) // for its kubectl
	}
	return env
}

// access is a way into a run's cluster.
type access struct{ server, caFile, token string }

// commandEnvironment writes a kubeconfig below the new folder home, and returns the environment that uses it.
//
// Some programs read ~/.kube/config whatever KUBECONFIG says, and would reach the user's real cluster. So home
// stands in for the user's home folder: it has links to everything there, except .kube.
func commandEnvironment(home string, a access) (env []string, kubeconfig string, err error) {
	ca, err := os.ReadFile(a.caFile)
	if err != nil {
		return nil, "", err
	}
	kubeconfig = filepath.Join(home, ".kube", "config")
	err = clientcmd.WriteToFile(api.Config{
		Clusters:       map[string]*api.Cluster{"drill": {Server: a.server, CertificateAuthorityData: ca}},
		AuthInfos:      map[string]*api.AuthInfo{"drill": {Token: a.token}},
		Contexts:       map[string]*api.Context{"drill": {Cluster: "drill", AuthInfo: "drill", Namespace: "default"}},
		CurrentContext: "drill",
	}, kubeconfig)
	if err != nil {
		return nil, "", err
	}
	realHome := os.Getenv("HOME")
	entries, _ := os.ReadDir(realHome) // with no home folder there is nothing to link
	for _, entry := range entries {
		if entry.Name() == ".kube" {
			continue
		}
		if err := os.Symlink(filepath.Join(realHome, entry.Name()), filepath.Join(home, entry.Name())); err != nil {
			return nil, "", err
		}
	}
	// USE_EXISTING_CLUSTER makes envtest use this cluster, and not start one.
	return append(baseEnvironment(), "HOME="+home, "KUBECONFIG="+kubeconfig, "USE_EXISTING_CLUSTER=true"), kubeconfig, nil
}
