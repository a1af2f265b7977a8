package node

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"debug/elf"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/stalewatch/stalewatch/e2e/internal/rig"
)

// Image is a one-layer image, made without a registry.
type Image struct {
	Name       string `json:"-"`
	User       string
	Entrypoint []string
	Env        []string
	// Files maps a path in the image to a file of ours.
	Files map[string]string `json:"-"`
}

// Shell returns the files of a static busybox that also serves as /bin/sh.
func Shell(t rig.T) map[string]string {
	t.Helper()
	busybox := rig.Program(t, "busybox")
	files := Libraries(t, busybox)
	files["/bin/busybox"], files["/bin/sh"] = busybox, busybox
	return files
}

var libraryPath = regexp.MustCompile(`/\S+`)

// Libraries returns the shared libraries that a program needs. With them a sample that is already
// built runs in a pod, and need not be compiled again without cgo.
func Libraries(t rig.T, program string) map[string]string {
	t.Helper()
	binary, err := elf.Open(program)
	rig.Check(t, err)
	isStatic := binary.Section(".interp") == nil
	rig.Check(t, binary.Close())
	files := map[string]string{}
	if !isStatic {
		for _, path := range libraryPath.FindAllString(Output(t, rig.Command{Path: "ldd", Args: []string{program}}), -1) {
			files[path] = path
		}
	}
	return files
}

// Archive writes the image as `docker save` would, and returns the file's path.
func Archive(t rig.T, image Image) string {
	t.Helper()
	files := map[string][]byte{"tmp/": nil}
	for inside, outside := range image.Files {
		content, err := os.ReadFile(outside)
		rig.Check(t, err)
		files[strings.TrimPrefix(inside, "/")] = content
	}
	layer := tarOf(t, files)
	settings, err := json.Marshal(image)
	rig.Check(t, err)
	config := fmt.Appendf(nil, `{"os":"linux","architecture":%q,"config":%s,"rootfs":{"type":"layers","diff_ids":["sha256:%x"]}}`,
		runtime.GOARCH, settings, sha256.Sum256(layer))
	configName := fmt.Sprintf("%x.json", sha256.Sum256(config))
	path := filepath.Join(t.TempDir(), "image.tar")
	rig.Check(t, os.WriteFile(path, tarOf(t, map[string][]byte{
		"layer.tar": layer, configName: config,
		"manifest.json": fmt.Appendf(nil, `[{"Config":%q,"RepoTags":[%q],"Layers":["layer.tar"]}]`, configName, image.Name),
	}), 0o600))
	return path
}

func tarOf(t rig.T, files map[string][]byte) []byte {
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		rig.Check(t, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(files[name]))}))
		_, err := archive.Write(files[name])
		rig.Check(t, err)
	}
	rig.Check(t, archive.Close())
	return out.Bytes()
}

// BuildDockerfile builds the repository's Dockerfile, and returns the image as an archive. The builder
// image is a shell with our own toolchain and caches mounted, so that little is compiled again.
func BuildDockerfile(t rig.T, name string) string {
	t.Helper()
	home, err := os.UserHomeDir()
	rig.Check(t, err)
	goDirs := strings.Split(Output(t, rig.Command{
		Path: "go", Args: []string{"env", "GOROOT", "GOMODCACHE", "GOCACHE"}, Dir: rig.Root(t), Env: []string{"HOME=" + home},
	}), "\n")
	root, modules, cache := goDirs[0], goDirs[1], goDirs[2]
	builder := Archive(t, Image{Name: "localhost/builder:test", Files: Shell(t), Env: []string{
		"PATH=/bin:" + root + "/bin", "GOMODCACHE=" + modules, "GOCACHE=" + cache, "GOPROXY=off", "GOTOOLCHAIN=local",
	}})
	// Otherwise buildah leaves a lock file in the machine's /etc/cni.
	settings := "CONTAINERS_CONF=" + rig.File(t, "containers.conf", fmt.Sprintf("[network]\nnetwork_config_dir = %q\n", t.TempDir()))
	buildah := func(args ...string) {
		p := rig.Start(t, rig.Command{
			Path: rig.Program(t, "buildah"), Args: append([]string{"--storage-driver=vfs"}, args...),
			Dir: rig.Root(t), Env: []string{settings},
		})
		// With a cold cache on a busy machine, this takes longer than Wait allows.
		rig.Within(t, 10*rig.Patience, "buildah "+args[0], func() error {
			if p.Running() {
				return fmt.Errorf("it still runs")
			}
			return nil
		})
		if p.Wait() != 0 {
			t.Fatalf("buildah %s:\n%s%s", strings.Join(args, " "), p.Stdout(), p.Stderr())
		}
	}
	archive := filepath.Join(t.TempDir(), "stalewatch.tar")
	buildah("pull", "docker-archive:"+builder)
	buildah("bud", "--isolation=chroot", "--pull-never", "--build-arg=BUILDER=localhost/builder:test", "--build-arg=VERSION=e2e",
		"--volume="+root+":"+root+":ro", "--volume="+modules+":"+modules+":ro", "--volume="+cache+":"+cache, "--tag="+name, ".")
	buildah("push", name, "docker-archive:"+archive+":"+name)
	return archive
}
