name: Release
on:
  push: { tags: ['v*'] }
permissions: { contents: read }
jobs:
  test:
    uses: ./.github/workflows/test.yaml
  release:
    needs: test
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
      - name: Publish the chart, the manifest and the package
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          scripts/package "ghcr.io/${GITHUB_REPOSITORY,,}"
          gh release create "$GITHUB_REF_NAME" --generate-notes dist/release/*
