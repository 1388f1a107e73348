# Runs every suite that `make test` leaves out, the soak and the benchmark. Each has a machine to itself.
name: Nightly
on:
  schedule: [{ cron: '17 2 * * *' }]
  workflow_dispatch:
permissions: { contents: read }
jobs:
  suite:
    strategy:
      fail-fast: false
      matrix:
        target:
          - test-integration-slow
          - test-e2e-slow
          - test-iptables
          - test-bgp
          - test-networks
          - test-racks
          - test-dhcp
          - test-contract
          - test-traffic
          - test-clients
          - test-gateway
          - test-lifecycle
          - test-on-call
          - test-egress
          - test-many-nodes
          - test-maintenance
          - test-upgrade-last
          - test-kubeadm
          - test-hosts
          - test-kernels
          - test-arm64
          - test-netbox
          - soak SEED=1
          - soak SEED=2
          - soak SEED=3
          - bench
    runs-on: ubuntu-24.04
    timeout-minutes: 360
    steps:
      - uses: actions/checkout@v4
        # Some suites build earlier releases from history.
        with: { fetch-depth: 0 }
      - uses: actions/setup-node@v4
        with: { node-version: 24, cache: npm }
      - run: make ${{ matrix.target }}
        timeout-minutes: 350
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: ${{ matrix.target }}
          path: |
            failures/
            dist/bench/
          if-no-files-found: ignore
