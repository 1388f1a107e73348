name: Release
on:
  push: { tags: ['v*'] }
permissions: { contents: read }
jobs:
  test:
    uses: ./.github/workflows/test.yaml
  # The release job builds the one for Linux on amd64 itself.
  executable:
    strategy:
      matrix:
        runner: [ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.runner }}
    defaults: { run: { shell: bash } }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with: { node-version: 24, cache: npm }
      - run: npm ci --ignore-scripts && node scripts/executable.mjs
      - run: dist/executable/berth import metallb test/unit/cli/samples/metallb.yaml | grep VipPool
      - uses: actions/upload-artifact@v4
        with:
          name: executable-${{ matrix.runner }}
          path: dist/executables/
  release:
    needs: [test, executable]
    runs-on: ubuntu-24.04
    permissions: { contents: write, packages: write }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with: { node-version: 24, cache: npm }
      - uses: azure/setup-helm@v4
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - name: Check that the tag is the package's version
        run: test "$GITHUB_REF_NAME" = "v$(node -p "require('./package.json').version")"
      - name: Build and push the image
        env:
          TOKEN: ${{ github.token }}
        run: |
          make image-inputs ARCH=amd64
          make image-inputs ARCH=arm64
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker buildx build --platform linux/amd64,linux/arm64 --push \
            --tag "ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}" .
      - uses: actions/download-artifact@v4
        with: { pattern: executable-*, path: dist/executables, merge-multiple: true }
      - name: Publish the release's files
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          make image
          scripts/package "ghcr.io/${GITHUB_REPOSITORY,,}" "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
          gh release create "$GITHUB_REF_NAME" --generate-notes dist/release/*
