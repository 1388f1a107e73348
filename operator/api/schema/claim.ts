import * as z from 'zod';
import { LIMITS } from '../limits.ts';
import {
  ATOMIC,
  conditions,
  count,
  forwardingSchema,
  keyedBy,
  port,
  portRangeSchema,
  rules,
  schemeSchema,
  text,
  texts,
} from './common.ts';
import { healthCheckSchema, nodeBackendSchema, policySchema, setting, stickinessSchema } from './proxy.ts';

const protocol = z.enum(['TCP', 'UDP', 'TCPUDP', 'SCTP']).describe('TCPUDP is one port for both.');
const consecutive = count('How many consecutive ports. Default: 1.').min(1).max(LIMITS.portsPerPod);

const appProtocol = text('Cookies apply only where this is http.').optional();

const listenerSchema = z.object({
  name: text('Unique in the claim.').min(1),
  protocol,
  port: port("The port on the address. A pod's listener may omit it, to have one allocated.").optional(),
  targetPort: port("The pod's port, or the backend Service's port. Default: the same as port.").optional(),
  count: consecutive.optional(),
  appProtocol,
});

const clientsShape = {
  deniedRanges: texts(
    LIMITS.deniedRanges,
    'CIDRs of the clients that are dropped, open connections included.',
  ).optional(),
  connectionLimit: count('The most open connections and UDP flows of one client. An IPv6 client is a /64.')
    .min(1)
    .max(LIMITS.connectionLimit)
    .optional(),
  connectionRate: count('The most new ones that one client begins in a second.')
    .min(1)
    .max(LIMITS.connectionRate)
    .optional(),
};

export const claimSpecSchema = z
  .object({
    pools: texts(LIMITS.pools, 'The VipPools to draw from, tried in order. Default: those with autoAssign.').optional(),
    scheme: schemeSchema.describe('Only addresses of this scheme. Default: Internal, unless named.').optional(),
    addresses: texts(
      LIMITS.addresses,
      'The wanted address, at most one for each family. In CIDR form it also sets the prefix length. 0.0.0.0 asks for a DHCP pool.',
    ).optional(),
    ipFamilies: z
      .array(z.enum(['IPv4', 'IPv6']))
      .max(2)
      .describe('The wanted families. Default: those of addresses, else IPv4.')
      .optional(),
    ipFamilyPolicy: z
      .enum(['SingleStack', 'PreferDualStack', 'RequireDualStack'])
      .describe('PreferDualStack takes what there is. RequireDualStack takes both families or neither.')
      .optional(),
    sharingKey: text('Claims with equal keys share an address, if their ports do not clash.').optional(),
    shareWith: texts(LIMITS.namespaces, "Other namespaces that may join this claim's address by key.").optional(),
    nodeName: text('Pins the address to this node. A pinned address does not fail over.').optional(),
    sourceRanges: texts(LIMITS.sourceRanges, 'CIDRs of the clients that are admitted. Default: all.').optional(),
    ...clientsShape,
    disabled: z.boolean().describe('Keeps the address and the ports, and cuts the traffic.').optional(),
    listeners: z
      .array(listenerSchema)
      .max(LIMITS.listeners)
      .meta({ description: 'The ports that answer. Everything else on the address is dropped.', ...keyedBy('name') })
      .optional(),
    portRange: portRangeSchema.describe("Narrows the pool's listener ports.").optional(),
    backend: z
      .object({
        service: text("A Service in the claim's namespace.").optional(),
        pod: text("A pod in the claim's namespace, labelled berth.dev/expose.").optional(),
        nodes: nodeBackendSchema.optional(),
        gateway: text('The Gateway that the claim was generated for. Its routes lead to the backends.').optional(),
      })
      .meta({
        description: 'Where the traffic goes. With none, the claim only reserves its address.',
        ...rules([
          '[has(self.service), has(self.pod), has(self.nodes), has(self.gateway)].exists_one(set, set)',
          'set exactly one of service, pod and nodes',
        ]),
      })
      .optional(),
    forwarding: forwardingSchema
      .describe("For backend.service and backend.gateway. Default: the pool's serviceForwarding.")
      .optional(),
    egress: z
      .object({ to: texts(LIMITS.egressRanges, 'CIDRs of the destinations. Default: all outside.').min(1).optional() })
      .describe("For backend.service and backend.pod: the pods' connections to the outside leave from the address.")
      .optional(),
    hostname: setting(
      "Shown in the Service's status in place of the addresses. Berth then forwards every port itself.",
    ),
    stickiness: stickinessSchema.optional(),
    proxyProtocol: setting('v1 or v2: backends get a PROXY header on each TCP connection.'),
    healthCheck: healthCheckSchema.optional(),
  })
  .meta({
    description: 'The address and ports that are wanted, and what is behind them.',
    ...rules(
      [
        '!has(self.backend) || !has(self.backend.pod) || !(has(self.sharingKey) || has(self.nodeName) || has(self.addresses))',
        'pods share addresses that Berth picks: remove sharingKey, nodeName and addresses',
      ],
      [
        '!has(self.backend) || !has(self.backend.pod) || !(has(self.hostname) || has(self.stickiness) || has(self.proxyProtocol))',
        "a pod's ports are not proxied: remove hostname, stickiness and proxyProtocol",
      ],
      [
        '!has(self.forwarding) || has(self.backend) && (has(self.backend.service) || has(self.backend.gateway))',
        "forwarding is for backend.service; a pod's follows its pool's podForwarding",
      ],
      [
        '!has(self.egress) || has(self.backend) && (has(self.backend.service) || has(self.backend.pod))',
        'egress is for backend.service and backend.pod',
      ],
      [
        '!has(self.healthCheck) || has(self.backend) && has(self.backend.nodes)',
        'healthCheck is for backend.nodes; pods have readiness probes',
      ],
    ),
  });

export const grantSchema = z.object({
  address: z.string().describe('The address.'),
  prefixLength: count('The prefix length, if the claim asked for one.').optional(),
  pool: z.string().describe('The pool that it was drawn from.'),
  scheme: schemeSchema.describe('The scheme that it was granted as.'),
  sharingKey: z.string().describe('The key that it was granted under.').optional(),
  publishAs: z.string().describe('What clients are told in its place.').optional(),
  picked: z
    .boolean()
    .describe('Berth chose it and no node has held it yet, so it is replaced if another machine has it.')
    .optional(),
});

const activeListenerSchema = z.object({
  name: z.string().describe("The listener's name."),
  protocol,
  port: port('The first port on the address.'),
  targetPort: port("The pod's first port.").optional(),
  count: consecutive.optional(),
  appProtocol,
  unconfirmed: z.boolean().describe("In a claim's status: the port is new, and not published yet.").optional(),
});

const backendSchema = z.object({
  address: z.string().describe("The backend's address."),
  node: z.string().describe('The node that it runs on.').optional(),
  via: z
    .string()
    .describe("Under direct forwarding, that node's address on the VIP's subnet, or its InternalIP for a routed VIP.")
    .optional(),
  state: z
    .enum(['Terminating', 'NotReady'])
    .describe('Under direct forwarding, why it gets no new connections. It keeps those that it has.')
    .optional(),
  ports: z.record(z.string(), port('A port.')).describe("A Service backend's port for each listener.").optional(),
  weight: z
    .number()
    .describe("Under a route: its part of its Service's weight. With 0 it gets no new connections.")
    .optional(),
  portSet: count('In place of ports, the index of its entry in status.portSets.').optional(),
  id: z.string().describe('What cookies and hashes know it by. It reveals no address.').optional(),
  healthy: z.boolean().describe("Whether a node passes the holder's health check.").optional(),
  failure: z.string().describe('Why it does not.').optional(),
});

const routeSchema = z.object({
  name: z.string().describe('The route, as Kind/namespace/name.'),
  listeners: z.array(z.string()).describe('The listeners whose connections it gets.'),
  services: z
    .array(
      z.object({
        weight: count('Its share of the new connections.'),
        key: z.string().describe('The Service, as namespace/name. Without one, that share is refused.').optional(),
        uid: z.string().describe('Its UID.').optional(),
        portName: z.string().describe('The name of its port.').optional(),
      }),
    )
    .describe("The route's backends."),
});

export const egressSchema = z.object({
  to: z.array(z.string()).describe('The destinations. Absent means all outside.').optional(),
  inside: z
    .array(z.string())
    .describe("The cluster's own addresses, as destinations and as next hops. Not kept for pods.")
    .optional(),
  routed: z.boolean().describe("Replies may cross a router between the nodes, and then use Berth's tunnel.").optional(),
  nodes: z
    .array(
      z.object({
        name: z.string().describe('The node.'),
        pods: z.array(z.string()).describe('The addresses of its pods, up to 4,096 in all.'),
      }),
    )
    .describe('The pods, by their node.'),
});

/** The fields that agents build rules from. A VipBinding's entries have them, and a claim's status repeats them. */
export const rulesShape = {
  listeners: z.array(activeListenerSchema).describe('The listeners that have a port.').optional(),
  sourceRanges: z
    .array(z.string())
    .describe("The admitted clients, within the pool's sourceRanges. Absent admits all, and empty admits none.")
    .optional(),
  ...clientsShape,
  backends: z.array(backendSchema).describe('Where Berth itself forwards to, as many as fit.').optional(),
  routes: z.array(routeSchema).describe("For a Gateway: the routes that get its listeners' traffic.").optional(),
  forwarding: z
    .object({
      mode: z.enum(['KubeProxy', 'Direct', 'NAT', 'Proxy']).describe('Who forwards, and how.'),
      reason: z.string().describe('Why that mode is in effect.').optional(),
      local: z.boolean().describe("A node uses only its own backends, as the Service's policy is Local.").optional(),
      affinity: z.boolean().describe("All of a client's connections go to one backend.").optional(),
      affinitySeconds: count('How long a client keeps that backend after its last new connection.').optional(),
      byClient: z.boolean().describe("All of a client's connections go to one node, which counts them.").optional(),
      routed: z.boolean().describe("Direct forwarding may cross a router, and then uses Berth's tunnel.").optional(),
      seed: count("For a direct Service, the cluster's seed of the hash that spreads connections.").optional(),
    })
    .describe('The path that packets take.')
    .optional(),
  policy: policySchema.describe('The last proxy settings that passed the checks of the controller.').optional(),
  previousPolicy: policySchema
    .describe('The earlier proxy settings, which stay in force until HAProxy has accepted those in policy.')
    .optional(),
};

export const acceptedSchema = z
  .custom<object>()
  .meta({
    description:
      'The backend, pin, shareWith, forwarding, egress and proxy settings last accepted. They stay in force through a refused edit.',
    type: 'object',
    'x-kubernetes-preserve-unknown-fields': true,
  })
  .optional();

export const claimStatusSchema = z
  .object({
    observedGeneration: count('The generation that this status describes.').optional(),
    addresses: z.array(grantSchema).describe('The addresses that the claim has.').optional(),
    ...rulesShape,
    egress: egressSchema.describe('Whose connections leave from the address.').optional(),
    portSets: z
      .array(z.record(z.string(), port('A port.')))
      .describe('The ports that backends have in common. It is used where they would list more than 4,096 in all.')
      .optional(),
    accepted: acceptedSchema,
    lostAddress: z.string().describe('The address that the condition AddressKept tells of.').optional(),
    node: z.string().describe('The node that holds the first address. Not kept for pods.').optional(),
    summary: z
      .object({
        addresses: z.string().describe('The addresses.'),
        ports: z.string().describe('The ports.'),
        pools: z.string().describe('The pools.'),
        reason: z.string().describe('The reason of the condition that matters most.').optional(),
      })
      .describe('The lists above as text, for the columns of kubectl get.')
      .optional(),
    conditions: conditions(
      'Allocated: the request is met. Ready: the address is guarded, announced and forwarded. Where they apply, PolicyAccepted, BackendsHealthy, BackendsAnswering, BackendsComplete, Uncontested, Egress and AddressKept.',
    ),
  })
  .meta({
    description: "The controller's report of what is in effect. The VipBinding is the record.",
    ...ATOMIC,
  });
