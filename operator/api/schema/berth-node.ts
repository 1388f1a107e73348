import * as z from 'zod';
import { sessionSchema } from './bgp.ts';
import { port } from './common.ts';
import { policySchema } from './proxy.ts';

const line = (description: string): z.ZodString => z.string().describe(description);
const lines = (description: string): z.ZodArray<z.ZodString> => z.array(z.string()).describe(description);
const version = (description: string): z.ZodString => line(description).regex(/^\d+$/);

const byFamily = (description: string, each = "The kernel's reason.") =>
  z
    .object({ IPv4: line(each).optional(), IPv6: line(each).optional() })
    .describe(description)
    .optional();

const linkSchema = z.object({
  name: line("The interface's name."),
  mac: line('Its hardware address.'),
  otherMacs: lines('Those of the ports of a bond, where they differ from it.').optional(),
  carrier: z.boolean().describe('Whether it is connected.'),
  addresses: lines("The node's own addresses on it, in CIDR form."),
  gateways: lines('The routers of the default routes that leave through it.'),
  noDirect: line('Why pods on this node cannot be reached by direct forwarding.').optional(),
});

const refusalSchema = z.object({
  claim: line('The claim, as namespace/name.'),
  policy: policySchema.describe('The settings.'),
  message: line("HAProxy's reason."),
});

const secondLinkSchema = z.object({
  link: line("The interface's name."),
  family: z.enum(['IPv4', 'IPv6']).describe('The family.'),
  gateway: line('The router that replies go to. Without one they follow the default route.').optional(),
  strict: z.boolean().describe('Strict rp_filter drops the clients behind that router.').optional(),
  learned: z
    .object({ router: line('Its address.'), at: line('Since when.').meta({ format: 'date-time' }) })
    .describe('The router that this node last saw requests come from.')
    .optional(),
});

const exhaustionSchema = z.object({
  address: line('The VIP.'),
  destination: line('The address, port and protocol that the pods connect to.'),
});

const silentPodSchema = z.object({
  address: line("The pod's address."),
  port: port("The pod's TCP port."),
  state: z.enum(['Silent', 'Refusing']).describe("What became of the node's own connection to it."),
});

export const berthNodeStatusSchema = z
  .object({
    links: z.array(linkSchema).describe('The interfaces that a VIP could go on.'),
    addresses: lines("The node's InternalIPs, at which the other nodes' tunnels end.").optional(),
    sessions: z
      .array(z.object({ peer: line('The BgpPeer.'), ...sessionSchema.shape }))
      .describe('Its BGP sessions.')
      .optional(),
    proxy: z.boolean().describe("Whether the node's HAProxy runs."),
    refusals: z.array(refusalSchema).describe('Proxy settings that HAProxy does not accept.'),
    kernel: z
      .object({
        guard: byFamily('The guard cannot be installed, so the node holds no address of that family.'),
        handover: byFamily("As a holder, the node cannot hand packets to a pod's node."),
        dup: line('Why the node cannot hand on a datagram whose fragments come out of order.').optional(),
        bypass: line("The pod network, if it may take packets past the node's nftables.").optional(),
        proxyReplacement: line("The pod network, if it forwards Services ahead of the node's nftables.").optional(),
        filteredLinks: lines(
          "The interfaces whose frames the network drops if their source address is not the node's.",
        ).optional(),
        tunnel: line('Why the node cannot hand packets to nodes on other subnets.').optional(),
        arpFilter: line("Why a second interface on the subnet also answers ARP for the node's VIPs.").optional(),
      })
      .describe("What the node's kernel cannot do.")
      .optional(),
    evicted: lines('The nodes that do not answer its heartbeats, and that it sends no connections to.').optional(),
    endedPods: lines(
      "The UIDs of the node's pods that have ended, and that other nodes still translate packets to.",
    ).optional(),
    silentPods: z
      .array(silentPodSchema)
      .describe("The node's pods that Kubernetes calls ready, and that take no connection.")
      .optional(),
    podNetwork: byFamily('Why no packet from outside the node reaches its pods.', 'The cause.'),
    drained: z.boolean().describe('The agent has obeyed the label that berth drain sets.').optional(),
    secondLinks: z
      .array(secondLinkSchema)
      .describe("The interfaces of VIPs that are not the default route's.")
      .optional(),
    exhausted: z
      .array(exhaustionSchema)
      .describe('Where egress has run out of source ports in the last minute.')
      .optional(),
    hazards: z
      .object({
        closedChains: lines("Other programs' nftables chains that drop by default.").optional(),
        ipvsAnswersArp: z.boolean().describe('kube-proxy runs IPVS without strict ARP.').optional(),
        strictLinks: lines('Interfaces of pools that have strict rp_filter and no IPv4 address.').optional(),
        oldProxy: line('The version of an HAProxy that is too old.').optional(),
        arpOnlyNodes: lines('The first nodes that answer its ARP and none of its heartbeats.').optional(),
        refusedListeners: lines('The first listeners whose rules the kernel refuses.').optional(),
      })
      .describe('What on the node can defeat Berth. berth doctor explains each.'),
    applied: version('An acknowledgement of format 2. Agents now acknowledge in their Lease.')
      .meta({ default: '0' })
      .optional(),
    appliedBindings: version('The same.').optional(),
  })
  .describe("What the node's agent reports. It is rewritten only when a fact changes.");
