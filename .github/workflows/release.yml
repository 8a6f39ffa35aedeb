# Builds and tests each platform's package. For a tag such as v1.2.3, it then publishes them all.
name: Build and release

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

env:
  # About 7% faster and a third smaller, which is not worth minutes in every other build.
  CARGO_PROFILE_RELEASE_LTO: fat
  CARGO_PROFILE_RELEASE_CODEGEN_UNITS: 1
  CARGO_PROFILE_RELEASE_STRIP: symbols

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        # The Linux runner's glibc is the oldest that the binaries work with.
        include:
          - { platform: linux-x64-gnu, runner: ubuntu-22.04 }
          - { platform: linux-arm64-gnu, runner: ubuntu-22.04-arm }
          - { platform: darwin-arm64, runner: macos-15 }
          - { platform: darwin-x64, runner: macos-15-intel }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 20
      - if: github.ref_type == 'tag'
        name: Check that the tag names this version
        run: node -e 'assert.equal("v" + require("./package.json").version, process.env.GITHUB_REF_NAME)'
      - run: rustup toolchain install stable --profile minimal --component clippy,rustfmt && rustup default stable
      - if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install -y openssh-server
      - run: npm run build
      - name: Check that V8 is built in
        run: node -e 'assert.equal(require("./").engines()[0], "v8")'
      - run: npm test
      - run: npm run test:hosts
      - if: matrix.platform == 'linux-x64-gnu'
        name: Lint
        run: |
          git diff --exit-code index.d.ts
          cargo fmt --all --check
          cargo clippy --locked --lib --bins --tests --all-features -- -D warnings
          npm run lint
      - run: npm run test:install
      - run: npm run pack -- tarballs
      # Tarballs, because an artifact's own files lose their run bit.
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: tarballs

  publish:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      id-token: write
    steps:
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - uses: actions/download-artifact@v5
      - name: Publish the binaries, then the package that needs them
        env:
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}
        run: |
          registry="$(npm config get registry)"
          npm config set "${registry#https:}:_authToken" "$NPM_TOKEN"
          version="${GITHUB_REF_NAME#v}"
          if [[ "$version" == *-* ]]; then tag=next; else tag=latest; fi
          # A second run goes on where the first one failed.
          publish() {
            [ "$(npm view "$2@$version" version 2>/dev/null)" = "$version" ] ||
              npm publish "./$1/$2-$version.tgz" --provenance --access public --tag "$tag"
          }
          for platform in linux-x64-gnu linux-arm64-gnu darwin-arm64 darwin-x64; do
            publish "$platform" "agent-tack-$platform"
          done
          publish linux-x64-gnu agent-tack
