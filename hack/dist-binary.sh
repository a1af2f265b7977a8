#!/bin/sh
# Builds a static binary for $GOOS and $GOARCH at the path $1, from the package $2 or else the sidecar's.
# The image and the release's files both come from here, so they hold the same program.
set -eu

stamp=github.com/prometheus/common/version
CGO_ENABLED=0 go build -buildvcs=false -o "$1" \
	-ldflags "-s -w -X $stamp.Version=${VERSION:-dev} -X $stamp.Revision=${REVISION:-unknown}" "${2:-.}"
