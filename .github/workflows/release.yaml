# A tag such as v1.2.3 makes a draft release. CONTRIBUTING.md has the steps around it.
#
# The image goes to the repository in the variable IMAGE_REPOSITORY, as HOST/PATH, with the secrets
# REGISTRY_USERNAME and REGISTRY_PASSWORD.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions: {}

jobs:
  check:
    uses: ./.github/workflows/check.yaml
    permissions:
      contents: read

  files:
    needs: check
    runs-on: ubuntu-latest
    timeout-minutes: 45
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version: "1.26"
          check-latest: true
          cache: false # a release is built from the sources alone
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Build the binaries, the chart, the bills of materials and the checksums
        run: VERSION="$GITHUB_REF_NAME" PLATFORMS="linux/amd64 linux/arm64" make sbom
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/
          if-no-files-found: error

  image:
    needs: files
    runs-on: ubuntu-latest
    timeout-minutes: 45
    permissions:
      contents: read
    env:
      IMAGE: ${{ vars.IMAGE_REPOSITORY }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Log in to the registry
        env:
          USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          : "${IMAGE:?set the repository variable IMAGE_REPOSITORY}"
          printf '%s' "$PASSWORD" | docker login "${IMAGE%%/*}" --username "$USERNAME" --password-stdin
      - name: Build and push the image
        run: |
          docker buildx create --use
          VERSION="$GITHUB_REF_NAME" make image

  # Only this job may write to the repository, and it runs none of the repository's code.
  publish:
    needs: [files, image]
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - name: Make a draft release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          IMAGE: ${{ vars.IMAGE_REPOSITORY }}
        run: |
          gh release create "$GITHUB_REF_NAME" dist/* --draft --verify-tag --title "$GITHUB_REF_NAME" \
            --notes "The image is $IMAGE:${GITHUB_REF_NAME#v}. CHANGELOG.md has the changes and the upgrade steps."
