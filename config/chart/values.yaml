# docs/reference.md explains each value.
image:
  repository: berth
  tag: ''
  digest: ''
  pullPolicy: IfNotPresent
  pullSecrets: []

# pools:
#   lan:
#     addresses: [192.0.2.100-192.0.2.149]
pools: {}

# bgpPeers:
#   router: { address: 192.0.2.1, asn: 65000, localAsn: 65001 }
bgpPeers: {}

gatewayClass: berth
logLevel: info
clusterName: ''
createNamespace: false
upgradeCrds: true

controller:
  replicas: 2
  serveUnclassed: true
  otherClasses: []
  serveTencentClb: true
  electionNamespace: kube-system
  electionSeconds: 15
  auditSeconds: 60
  rebalanceSeconds: 300
  podRanges: []
  disruptionBudget: true
  priorityClassName: system-cluster-critical
  resources:
    requests: { cpu: 200m, memory: 128Mi }
  nodeSelector: {}
  tolerations:
    - { key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule }
  topologySpreadConstraints: []
  affinity: {}
  podLabels: {}
  podAnnotations: {}
  extraEnv: []

agent:
  healthPort: 9642
  ownLeaseOnly: true
  maxSurge: 5%
  ciliumNamespace: kube-system
  cniResults: /var/lib/cni/results
  timings:
    probeMs: 50
    retryMs: 10
    failoverMs: 100
    yieldMs: 200
    insistMs: 500
    lifetimeSeconds: 30
  priorityClassName: system-node-critical
  resources:
    requests: { cpu: 250m, memory: 128Mi }
  nodeSelector: {}
  tolerations:
    - operator: Exists
  affinity: {}
  podLabels: {}
  podAnnotations: {}
  extraEnv: []

proxy:
  enabled: true
  resources:
    # With less, a busy node starves HAProxy for seconds, and its addresses move away.
    requests: { cpu: 100m, memory: 32Mi }

bgp:
  enabled: true
  resources:
    # With less, a busy node starves BIRD, and the router takes that for a failure.
    requests: { cpu: 100m, memory: 16Mi }

monitoring:
  exposeAgents: false
  podMonitor: false
  alerts: false
  dashboard: false
  labels: {}
