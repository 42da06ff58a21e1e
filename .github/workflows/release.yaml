# docs/releasing.md describes a release.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  arm:
    runs-on: ubuntu-24.04-arm
    container: rust:1.95-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build the image and the program
        run: |
          mkdir other
          make image IMAGE="ghcr.io/${GITHUB_REPOSITORY,,}" IMAGE_ARCHIVE="other/serin-$(make --silent version)-image-arm64.tar"
          cargo build --release --locked --bin serin
          packaging/archive target/release/serin other
      - uses: actions/upload-artifact@v4
        with:
          name: other-arm
          path: other
          if-no-files-found: error

  macos:
    strategy:
      matrix:
        machine: [macos-15, macos-15-intel]
    runs-on: ${{ matrix.machine }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build the program
        run: |
          rustup toolchain install 1.95 --profile minimal
          cargo +1.95 build --release --locked --bin serin
          packaging/archive target/release/serin other
      - uses: actions/upload-artifact@v4
        with:
          name: other-${{ matrix.machine }}
          path: other
          if-no-files-found: error

  build:
    needs: [arm, macos]
    runs-on: ubuntu-24.04
    # The Dockerfile's base, so that both give the same image.
    container: rust:1.95-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Check that the tag names this version
        run: |
          version=$(make --silent version)
          if [[ $GITHUB_REF_NAME != "v$version" ]]; then
            echo "The tag is $GITHUB_REF_NAME, and Cargo.toml has version $version."
            exit 1
          fi
      - uses: actions/download-artifact@v4
        with:
          pattern: other-*
          merge-multiple: true
          path: other
      - name: Build the files
        run: >-
          make lint-dependencies dist OTHER_PLATFORMS='other/*'
          IMAGE="ghcr.io/${GITHUB_REPOSITORY,,}"
          DOWNLOADS="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
      - run: sha256sum --check SHA256SUMS
      # The image goes first, because the chart and install.yaml name it.
      - name: Push the image
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          version=${GITHUB_REF_NAME#v}
          image=ghcr.io/${GITHUB_REPOSITORY,,}:$version
          for architecture in amd64 arm64; do
            skopeo copy --preserve-digests "oci-archive:serin-$version-image-$architecture.tar" "docker://$image-$architecture"
          done
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
      - name: Publish the files
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes ./*
