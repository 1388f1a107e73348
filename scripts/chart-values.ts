/** The chart's values. `make generate` turns this into values.schema.json and a table of docs/reference.md. */
import * as z from 'zod';
import { peerSpecSchema } from '../operator/api/schema/bgp.ts';
import { poolSpecSchema } from '../operator/api/schema/pool.ts';

const text = (description: string): z.ZodString => z.string().describe(description);
const flag = (description: string): z.ZodBoolean => z.boolean().describe(description);
const positive = (description: string): z.ZodInt => z.int().min(1).max(9_999_999).describe(description);
const group = (shape: z.ZodRawShape): z.ZodType => z.strictObject(shape).partial();
const anyObject = z.record(z.string(), z.unknown());
const labels = (description: string): z.ZodType => z.record(z.string(), z.string()).describe(description);

const scheduling = (whose: string): z.ZodRawShape => ({
  priorityClassName: text(`The priority class of ${whose}.`),
  nodeSelector: labels(`The nodes for ${whose}.`),
  tolerations: z.array(anyObject).describe(`The tolerations of ${whose}.`),
  affinity: anyObject.describe(`The affinity of ${whose}. It replaces any default.`),
  podLabels: labels(`More labels for the pods of ${whose}.`),
  podAnnotations: labels(`Annotations for the pods of ${whose}.`),
});

export const valuesSchema = group({
  image: group({
    repository: text("Berth's image."),
    tag: z.union([z.string(), z.number()]).describe("Its tag. Empty means the chart's version."),
    digest: text('Its digest, like sha256:HEX, which then decides in place of the tag.').regex(
      /^(sha256:[\da-f]{64})?$/,
    ),
    pullPolicy: z.enum(['Always', 'IfNotPresent', 'Never']).describe('When it is pulled.'),
    pullSecrets: z.array(z.strictObject({ name: z.string() })).describe('Secrets for the registry, each as {name}.'),
  }),
  pools: z.record(z.string(), poolSpecSchema.strict()).describe("VipPools by name, each a VipPool's spec."),
  bgpPeers: z.record(z.string(), peerSpecSchema.strict()).describe("BgpPeers by name, each a BgpPeer's spec."),
  gatewayClass: text(
    "The name of the GatewayClass, where the cluster has the Gateway API's CRDs. Empty leaves it out.",
  ),
  logLevel: z.enum(['debug', 'info', 'warn', 'error']).describe('The least that is logged.'),
  clusterName: z
    .union([z.string(), z.number()])
    .describe(
      "Marks this cluster's records in NetBox or a provisioner; set it before the first. Empty means the UID of kube-system.",
    ),
  createNamespace: flag('Renders the namespace too, with its Pod Security label, for helm template and GitOps tools.'),
  upgradeCrds: flag('Runs berth apply-crds in a Job before each upgrade.'),
  controller: group({
    replicas: z.int().min(0).describe('One leads, and the others stand by.'),
    serveUnclassed: flag(
      'Serves Services that have no loadBalancerClass. Even so, Berth leaves them to another load balancer that has some.',
    ),
    otherClasses: z
      .array(z.string())
      .describe("More loadBalancerClasses to serve, such as the previous load balancer's."),
    serveTencentClb: flag('Serves game servers whose networkType is TencentCloud-CLB. Switch it off on Tencent Cloud.'),
    electionNamespace: text(
      "Where the election Lease is. Not Berth's own namespace, where the agents may write Leases.",
    ),
    electionSeconds: positive('How long a silent leader is waited for.'),
    auditSeconds: positive('How often the records in NetBox or a provisioner are compared with the cluster.'),
    rebalanceSeconds: z
      .int()
      .min(0)
      .max(9_999_999)
      .describe('How long a node must be steady before Berth moves direct addresses to it. 0 switches that off.'),
    podRanges: z
      .array(z.string())
      .describe("For egress: the pods' CIDRs, if a router leads to them and the Nodes' podCIDRs do not cover them."),
    disruptionBudget: flag('Lets drains evict only one replica at a time.'),
    resources: anyObject.describe('The default suits 1,000 Services; docs/performance.md has larger sizes.'),
    ...scheduling('the controller'),
    topologySpreadConstraints: z.array(anyObject).describe('How the replicas are spread.'),
    extraEnv: z.array(anyObject).describe('More environment variables, each as {name, value}.'),
  }),
  agent: group({
    healthPort: z.int().min(1).max(65535).describe("For probes and metrics, on the node's network."),
    cniResults: z
      .string()
      .regex(/^\//)
      .describe("The node's folder in which the container runtime keeps each pod's addresses. Egress reads it."),
    ciliumNamespace: text("Where Cilium's ConfigMap is, if the cluster runs Cilium.").regex(/^[a-z\d-]+$/),
    ownLeaseOnly: flag(
      'On Kubernetes 1.30 and later, admission policies keep each agent to its own Lease and BerthNode.',
    ),
    maxSurge: z
      .union([z.int().min(1), z.string().regex(/^([1-9]\d?|100)%$/)])
      .describe('How many nodes get a new agent or BIRD at the same time, as a number or a share.'),
    timings: z
      .partialRecord(
        z.enum(['probeMs', 'retryMs', 'failoverMs', 'yieldMs', 'insistMs', 'lifetimeSeconds']),
        z.int().min(1),
      )
      .describe('docs/failover.md explains these.'),
    resources: anyObject.describe(
      'The default suits 1,000 Services. Set no CPU limit: a throttled standby takes over late.',
    ),
    ...scheduling('the agents, HAProxy and BIRD'),
    extraEnv: z.array(anyObject).describe('More environment variables for the agents, each as {name, value}.'),
  }),
  proxy: group({
    enabled: flag('Has a pod for HAProxy wherever an agent runs. HAProxy starts with the first Service that needs it.'),
    resources: anyObject.describe('For HAProxy.'),
  }),
  bgp: group({
    enabled: flag('Runs BIRD wherever an agent runs. With no BgpPeer it does not start, and listens on nothing.'),
    resources: anyObject.describe('For BIRD. Set no CPU limit: throttling ends BFD sessions.'),
  }),
  monitoring: group({
    exposeAgents: flag(
      "Serves the agents' metrics on the node's address, and not only on loopback. podMonitor implies it.",
    ),
    podMonitor: flag('A PodMonitor for the Prometheus Operator.'),
    alerts: flag('A PrometheusRule with the alerts.'),
    dashboard: flag("A ConfigMap with the dashboard, for Grafana's sidecar."),
    labels: labels('Labels for those three, such as the one that your Prometheus selects.'),
  }),
  global: anyObject.describe('Unused. Helm sets it when the chart is a dependency.'),
});
