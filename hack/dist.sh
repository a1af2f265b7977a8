#!/bin/sh
# Writes the binaries, the packaged chart and their checksums to $DIST (dist/).
#
#   VERSION    such as 1.2.3; without it the binaries say "dev" and the chart keeps its own version
#   PLATFORMS  os/arch pairs
#   HELM       the helm program
#   SYFT       the syft program; with it, each binary gets a bill of materials in SPDX
set -eu
cd "$(dirname "$0")/.."

DIST=${DIST:-dist}
HELM=${HELM:-helm}
VERSION=${VERSION:-dev}
VERSION=${VERSION#v}
REVISION=$(git rev-parse HEAD 2>/dev/null || echo unknown)
# An image is always built at the same paths, but a checkout can be anywhere.
GOFLAGS="$(go env GOFLAGS) -trimpath"
export VERSION REVISION GOFLAGS

if ! command -v "$HELM" >/dev/null; then
	echo "dist: $HELM not found: install Helm, or set HELM to its path" >&2
	exit 1
fi
mkdir -p "$DIST"
rm -f "$DIST"/stalewatch-* "$DIST/SHA256SUMS"

# The chart goes first, as it refuses a version that is not SemVer.
if [ "$VERSION" = dev ]; then
	"$HELM" package charts/stalewatch --destination "$DIST"
else
	"$HELM" package charts/stalewatch --destination "$DIST" --version "$VERSION" --app-version "$VERSION"
fi

# build PROGRAM PACKAGE OS/ARCH
build() {
	os=${3%/*} arch=${3#*/}
	binary=$DIST/$1-$VERSION-$os-$arch
	GOOS=$os GOARCH=$arch sh hack/dist-binary.sh "$binary" "$2"
	if [ -n "${SYFT:-}" ]; then
		SYFT_CHECK_FOR_APP_UPDATE=false "$SYFT" scan "file:$binary" --quiet \
			--source-name "$1" --source-version "$VERSION" --output "spdx-json=$binary.spdx.json"
	fi
}

for platform in ${PLATFORMS:-linux/amd64 linux/arm64}; do
	build stalewatch . "$platform"
	build stalewatch-drill ./probe/stalewatch-drill "$platform"
done

cd "$DIST"
if command -v sha256sum >/dev/null; then
	sha256sum stalewatch-* >SHA256SUMS
else
	shasum -a 256 stalewatch-* >SHA256SUMS
fi
cat SHA256SUMS
