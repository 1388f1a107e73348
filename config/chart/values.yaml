image:
  # No image is published. Build one with `make image`, then push or import it.
  repository: berth
  # Default: the chart's appVersion.
  tag: ''
  pullPolicy: IfNotPresent
  pullSecrets: []

# debug, info, warn or error.
logLevel: info

# Marks this cluster's records in NetBox or a provisioner. Set it before the first one is made.
# Default: the UID of kube-system.
clusterName: ''

controller:
  replicas: 2
  # Serve Services that have no loadBalancerClass. Switch it off to run beside another load balancer.
  serveUnclassed: true
  # Serve game servers whose networkType is TencentCloud-CLB. Switch it off on Tencent Cloud.
  serveTencentClb: true
  # The election Lease lies outside Berth's namespace, where the agents may write Leases.
  electionNamespace: kube-system
  electionSeconds: 15
  # How often the records in NetBox or a provisioner are compared with the cluster.
  auditSeconds: 60
  resources:
    requests: { cpu: 50m, memory: 128Mi }
  nodeSelector: {}
  tolerations:
    - { key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule }

agent:
  # On the node's loopback address.
  healthPort: 9642
  # On Kubernetes 1.30 and later, an admission policy keeps each agent to its own Lease.
  ownLeaseOnly: true
  # docs/failover.md explains these.
  timings:
    probeMs: 50
    retryMs: 10
    failoverMs: 100
    yieldMs: 200
    insistMs: 500
    lifetimeSeconds: 30
  # Set no CPU limit: a throttled standby takes over late.
  resources:
    requests: { cpu: 100m, memory: 96Mi }
  nodeSelector: {}
  tolerations:
    - operator: Exists

# HAProxy, which runs wherever an agent does.
proxy:
  resources:
    requests: { cpu: 10m, memory: 32Mi }
