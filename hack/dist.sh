#!/bin/sh
# Writes the binaries, the packaged chart and their checksums to $DIST (dist/).
#
#   VERSION    such as 1.2.3; without it the binaries say "dev" and the chart keeps its own version
#   PLATFORMS  os/arch pairs
#   HELM       the helm program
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

for platform in ${PLATFORMS:-linux/amd64 linux/arm64}; do
	os=${platform%/*} arch=${platform#*/}
	GOOS=$os GOARCH=$arch sh hack/dist-binary.sh "$DIST/stalewatch-$VERSION-$os-$arch"
done

cd "$DIST"
if command -v sha256sum >/dev/null; then
	sha256sum stalewatch-* >SHA256SUMS
else
	shasum -a 256 stalewatch-* >SHA256SUMS
fi
cat SHA256SUMS
