#!/usr/bin/env bash
# Installs the outside programs that tests and lint need, and does nothing if they are there.
#
#   install-tools.sh test | lint | helm | gotestsum | govulncheck | syft | k8s-VERSION ...
#   install-tools.sh --dir       prints the folder that it installs into
#
# What cannot be installed is named, with the command that would do it. That is an error only under
# CI=true: elsewhere the tests that need it are skipped.
set -euo pipefail
cd "$(dirname "$0")/.."

KUBERNETES=1.34.3
HELM=4.2.0
HELM3=3.19.0
KUSTOMIZE=5.8.1
GOLANGCI_LINT=2.12.2
GOTESTSUM=1.13.0
ACTIONLINT=1.7.12
GOVULNCHECK=1.11.0
SYFT=1.44.0

# The same folder as rig.ToolsDir.
case $(uname) in
Darwin) cache=$HOME/Library/Caches ;;
*) cache=${XDG_CACHE_HOME:-$HOME/.cache} ;;
esac
dir=${STALEWATCH_TOOLS:-$cache/stalewatch}
complete=true

lacking() {
	echo "Not installed: $1. To get it: $2" >&2
	complete=false
}

have() { command -v "$1" >/dev/null; }

# link PROGRAM NAME puts a program in $dir/bin, which the Makefile adds to PATH.
link() {
	if [[ -x $dir/$1 ]]; then
		mkdir -p "$dir/bin"
		ln -sf "../$1" "$dir/bin/$2"
	fi
}

# conda_forge FOLDER PROGRAM PACKAGE...
conda_forge() {
	local prefix=$dir/$1 program=$2 installer
	shift 2
	[[ -x $prefix/bin/$program ]] && return
	for installer in micromamba mamba conda; do
		have $installer || continue
		echo "Installing $* from conda-forge into $prefix"
		$installer create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@" >/dev/null && return
	done
	lacking "$*" "install micromamba, mamba or conda and run this again, or put $program on PATH"
}

# go_program NAME MODULE@VERSION
go_program() {
	local folder=$1-${2##*@v}
	if [[ ! -x $dir/$folder/bin/$1 ]]; then
		echo "Building $2 into $dir/$folder"
		GOBIN=$dir/$folder/bin go install "$2" || lacking "$1" "go install $2"
	fi
	link "$folder/bin/$1" "$1"
}

refresh_apt() {
	[[ -n ${refreshed:-} ]] || ((EUID != 0)) || apt-get update -qq
	refreshed=true
}

# unpack PACKAGE PROGRAM... takes a Debian package's programs without installing it, so its service is never set up.
unpack() {
	local package=$1 folder=$dir/debian-$1 program
	shift
	[[ -x $folder/bin/$1 ]] || ! have "$1" || return 0
	if [[ ! -x $folder/bin/$1 ]] && have apt-get; then
		echo "Unpacking $package into $folder"
		mkdir -p "$folder"
		refresh_apt &&
			(cd "$folder" && apt-get download -qq "$package" && dpkg-deb --extract ./*.deb . && ln -sfn usr/bin bin) || true
		rm -f "$folder"/*.deb
	fi
	[[ -x $folder/bin/$1 ]] || lacking "$package" "put $* on PATH"
	for program; do
		link "debian-$package/bin/$program" "$program"
	done
}

# Debian's packages start and enable their services through these four programs. For this one
# installation, dpkg finds ones that do nothing.
apt_install_without_services() {
	local idle=$dir/no-services program
	mkdir -p "$idle"
	for program in invoke-rc.d update-rc.d deb-systemd-invoke deb-systemd-helper; do
		ln -sf /bin/true "$idle/$program"
	done
	DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-remove --no-install-recommends \
		-o "DPkg::Path=$idle:/usr/sbin:/usr/bin:/sbin:/bin" "$@" >/dev/null
}

# debian PACKAGE=PROGRAM_OR_FILE... installs only packages whose program is absent, and removes none.
debian() {
	local pair wanted=()
	for pair; do
		PATH=$PATH:/usr/sbin have "${pair#*=}" || [[ -e ${pair#*=} ]] || wanted+=("${pair%%=*}")
	done
	((${#wanted[@]})) || return 0
	if have apt-get && ((EUID == 0)); then
		echo "Installing ${wanted[*]} with apt-get"
		refresh_apt && apt_install_without_services "${wanted[@]}" && return
	fi
	lacking "${wanted[*]}" "sudo apt-get install ${wanted[*]} (Debian's names)"
}

# The lock file is kept beside node_modules, to tell when it has changed.
javascript_client() {
	local source=e2e/tap/testdata folder=$dir/client-node
	[[ -d $folder/node_modules ]] && cmp -s $source/package-lock.json "$folder/package-lock.json" && return
	if have npm; then
		echo "Installing the JavaScript client into $folder"
		mkdir -p "$folder"
		cp $source/package.json $source/package-lock.json "$folder"
		(cd "$folder" && npm ci --silent --ignore-scripts --no-audit --no-fund) && return
		rm -f "$folder/package-lock.json"
	fi
	lacking "the JavaScript client" "install Node.js 20.18 or later with npm, and run this again"
}

newest_kubernetes() { awk '/k8s.io\/kubernetes v/ { print substr($(NF - 2), 2) }' e2e/kubernetes/go.mod; }

# The version in e2e/kubernetes/go.mod is built from its Go module, since no package of it exists yet.
build_kubernetes() {
	local bin=$dir/k8s-$1/bin names=k8s.io/component-base/version major minor
	[[ -x $bin/kube-apiserver && -x $bin/kube-controller-manager ]] && return
	IFS=. read -r major minor _ <<<"$1"
	echo "Building Kubernetes $1 into $bin, which takes a quarter of an hour or more, once"
	go build -C e2e/kubernetes -buildvcs=false -o "$bin/" \
		-ldflags="-s -w -X $names.gitVersion=v$1 -X $names.gitMajor=$major -X $names.gitMinor=$minor" tool
}

install() {
	case $1 in
	"k8s-$(newest_kubernetes)")
		build_kubernetes "${1#k8s-}"
		# Only the servers are built. kubectl is one more client of the tap.
		install "k8s-$KUBERNETES"
		ln -sf "../../k8s-$KUBERNETES/bin/kubectl" "$dir/$1/bin/kubectl"
		;;
	k8s-*) conda_forge "$1" kube-apiserver "kubernetes-server=${1#k8s-}" "kubernetes-client=${1#k8s-}" ;;
	gotestsum) go_program gotestsum "gotest.tools/gotestsum@v$GOTESTSUM" ;;
	govulncheck) go_program govulncheck "golang.org/x/vuln/cmd/govulncheck@v$GOVULNCHECK" ;;
	syft)
		conda_forge "syft-$SYFT" syft "syft=$SYFT"
		link "syft-$SYFT/bin/syft" syft
		;;
	helm)
		conda_forge "helm-$HELM" helm "kubernetes-helm=$HELM"
		link "helm-$HELM/bin/helm" helm
		;;
	lint)
		conda_forge "golangci-lint-$GOLANGCI_LINT" golangci-lint "golangci-lint=$GOLANGCI_LINT"
		link "golangci-lint-$GOLANGCI_LINT/bin/golangci-lint" golangci-lint
		conda_forge "actionlint-$ACTIONLINT" actionlint "actionlint=$ACTIONLINT"
		link "actionlint-$ACTIONLINT/bin/actionlint" actionlint
		;;
	test)
		install "k8s-$KUBERNETES"
		install helm
		conda_forge "helm-$HELM3" helm "kubernetes-helm=$HELM3"
		link "helm-$HELM3/bin/helm" helm3
		conda_forge "kustomize-$KUSTOMIZE" kustomize "kustomize=$KUSTOMIZE"
		unpack prometheus prometheus promtool
		unpack containerd containerd ctr containerd-shim-runc-v2
		# These need shared libraries, or files at fixed paths.
		debian prometheus-alertmanager=amtool python3-kubernetes=/usr/lib/python3/dist-packages/kubernetes \
			runc=runc containernetworking-plugins=/usr/lib/cni/bridge \
			iptables=iptables iproute2=ip busybox-static=/usr/share/doc/busybox-static \
			buildah=buildah util-linux=nsenter nodejs=node npm=npm jq=jq \
			chromium=chromium chromium-driver=chromedriver fonts-dejavu-core=/usr/share/fonts/truetype/dejavu
		javascript_client
		;;
	*)
		echo "install-tools.sh: unknown set \"$1\"" >&2
		exit 2
		;;
	esac
}

if [[ ${1:-} == --dir ]]; then
	echo "$dir"
	exit
fi
for set in "${@:-test}"; do
	install "$set"
done
$complete || [[ ${CI:-} != true ]]
