# Every node announces these addresses to one router. docs/bgp.md has the router's side.
apiVersion: berth.dev/v1alpha1
kind: BgpPeer
metadata:
  name: router
spec:
  address: 192.0.2.1
  asn: 65000
  localAsn: 65001
  bfd: { interval: 300ms, multiplier: 3 }
---
apiVersion: berth.dev/v1alpha1
kind: VipPool
metadata:
  name: routed
spec:
  addresses: [203.0.113.0/24]
  avoidBuggyIPs: true
  announce: [BGP]
