#!/usr/bin/env bash
# Runs `go test` with the given arguments, then names each skipped test with its reason.
# Under CI=true a skipped test is a failure.
set -euo pipefail

hack=$(dirname "$0")
"$hack/install-tools.sh" gotestsum
events=$(mktemp)
trap 'rm -f "$events"' EXIT

# `make lint` vets with every analyzer, and vetting again here would go through all dependencies twice.
"$("$hack/install-tools.sh" --dir)/bin/gotestsum" --format=standard-quiet --jsonfile="$events" -- -vet=off "$@"

if [[ ${CI:-} == true ]] && grep -q '"Action":"skip","Package":"[^"]*","Test"' "$events"; then
	echo "FAIL: tests were skipped, and CI skips nothing" >&2
	exit 1
fi
