name: Check

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 5 * * 1" # a vulnerability can be published while nothing changes here
  workflow_call:

permissions:
  contents: read

jobs:
  make:
    name: make ${{ matrix.targets }}
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - targets: lint
          - targets: vulncheck
          - targets: tools test-unit
          - targets: tools test-e2e
          - targets: tools test-compat
          # A kubelet needs namespaces and cgroups of its own.
          - targets: tools test-deploy
            options: --privileged
    # `make tools` installs Debian's packages, as root.
    container:
      image: golang:1.26-bookworm
      options: --init ${{ matrix.options }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Run the targets
        shell: bash
        env:
          TARGETS: ${{ matrix.targets }}
        # GitHub sets CI=true, so a missing program or a skipped test is a failure.
        run: |
          git config --global --add safe.directory "$PWD"
          read -ra targets <<<"$TARGETS"
          make "${targets[@]}"
