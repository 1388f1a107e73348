peers:
  - peer-address: 192.0.2.1
    peer-asn: 64501
    my-asn: 64500
    hold-time: 2m
    bfd-profile: fast
    node-selectors:
      - match-labels: { my-rack: a }
bfd-profiles:
  - { name: fast, receive-interval: 50, transmit-interval: 50 }
bgp-communities:
  local: 65535:65282
address-pools:
  - name: lan
    protocol: layer2
    addresses: [192.0.2.100-192.0.2.149]
    avoid-buggy-ips: true
  - name: routed
    protocol: bgp
    auto-assign: false
    addresses: [203.0.113.0/24]
    bgp-advertisements:
      - { aggregation-length: 24, localpref: 100, communities: [local] }
