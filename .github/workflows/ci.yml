# Tests every push, and builds the release archives. A tag that begins with `v` publishes them as a draft.
name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.100.1"

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    # The sandbox tests make namespaces.
    container:
      image: rust:1.100.1-bookworm
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 26
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
          generate-run-shell: false
      - run: |
          git config --global --add safe.directory "$PWD"
          rustup component add clippy rustfmt
          apt-get update -qq && apt-get install -qq python3-venv
      - run: .ci/run

  build:
    strategy:
      fail-fast: false
      matrix:
        # The oldest Ubuntu, so that the binary asks for the oldest glibc.
        os: [ubuntu-22.04, ubuntu-22.04-arm, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 26
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - if: runner.os == 'Linux'
        run: sudo apt-get update -qq && sudo apt-get install -qq bubblewrap
      - run: cargo test --locked --workspace --lib
      - name: Build the archive, install it, and run the demo
        run: |
          archive=$(packaging/release)
          tar -xzf "$archive" --strip-components=1 -C "$RUNNER_TEMP"
          cd "$RUNNER_TEMP" && bin/belay demo
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: dist/

  release:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: [test, build]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --generate-notes --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
