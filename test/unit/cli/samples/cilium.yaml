apiVersion: cilium.io/v2
kind: CiliumLoadBalancerIPPool
metadata:
  name: shop
spec:
  allowFirstLastIPs: 'No'
  blocks:
    - cidr: 203.0.113.0/28
    - start: 203.0.113.100
      stop: 203.0.113.120
  serviceSelector:
    matchLabels:
      io.kubernetes.service.namespace: shop
      tier: web
---
apiVersion: cilium.io/v2alpha1
kind: CiliumL2AnnouncementPolicy
metadata:
  name: lan
spec:
  loadBalancerIPs: true
  interfaces: ['^eth1$']
---
apiVersion: cilium.io/v2
kind: CiliumBGPClusterConfig
metadata:
  name: rack-a
spec:
  nodeSelector:
    matchLabels: { rack: a }
  bgpInstances:
    - name: main
      localASN: 64500
      peers:
        - name: leaf
          peerASN: 64501
          peerAddress: 192.0.2.1
          peerConfigRef: { name: usual }
---
apiVersion: cilium.io/v2
kind: CiliumBGPPeerConfig
metadata:
  name: usual
spec:
  timers: { holdTimeSeconds: 9, keepAliveTimeSeconds: 3 }
  ebgpMultihop: 4
  gracefulRestart: { enabled: true, restartTimeSeconds: 15 }
  families:
    - afi: ipv4
      safi: unicast
      advertisements:
        matchLabels: { advertise: bgp }
---
apiVersion: cilium.io/v2
kind: CiliumBGPAdvertisement
metadata:
  name: services
  labels: { advertise: bgp }
spec:
  advertisements:
    - advertisementType: Service
      service:
        addresses: [LoadBalancerIP]
      selector:
        matchLabels: { routed: 'yes' }
      attributes:
        localPreference: 150
        communities:
          standard: ['64500:99', '4227137537']
          wellKnown: [no-export]
