import * as z from 'zod';
import { LIMITS } from '../limits.ts';
import { advertisementSchema, announceSchema } from './bgp.ts';
import {
  conditions,
  count,
  forwardingSchema,
  interfaceName,
  portRangeSchema,
  rules,
  schemeSchema,
  selectorSchema,
  text,
  texts,
} from './common.ts';
import { dhcpSchema, netboxSchema, provisionerSchema } from './source.ts';

export const poolSpecSchema = z
  .object({
    addresses: texts(LIMITS.poolEntries, 'CIDRs, first-last ranges and single addresses, of either family.')
      .min(1)
      .optional(),
    netbox: netboxSchema.optional(),
    provisioner: provisionerSchema.optional(),
    dhcp: dhcpSchema.optional(),
    exclude: texts(
      LIMITS.poolEntries,
      'Addresses, CIDRs and ranges that get nothing new. Whoever is on one stays, so this also drains an address.',
    ).optional(),
    autoAssign: z.boolean().describe('Whether claims that name no pool draw from this one. Default: true.').optional(),
    avoidBuggyIPs: z.boolean().describe('Skip IPv4 addresses that end in .0 or .255. Default: false.').optional(),
    priority: count('Pools are tried from the lowest number up, then by name. Default: last.').optional(),
    scheme: schemeSchema
      .describe('A Public address goes only to a claim that asks for that scheme, pool or address. Default: Internal.')
      .optional(),
    namespaces: texts(LIMITS.namespaces, 'Namespaces that may use the pool. Default: all.').optional(),
    namespaceSelector: selectorSchema.describe('Namespaces that may use the pool, besides those listed.').optional(),
    claimSelector: selectorSchema
      .describe("Claims that may use the pool. A Service's claim carries the Service's labels.")
      .optional(),
    nodeSelector: selectorSchema.describe('Nodes that may hold the addresses. Default: all.').optional(),
    preferredNodes: z
      .array(
        z.object({
          weight: count('From 1 to 100. A node scores the sum of the entries that match it.').min(1).max(100),
          selector: selectorSchema.describe('The nodes.'),
        }),
      )
      .max(LIMITS.preferredNodes)
      .describe('Of the nodes that may hold an address, those with the highest score are chosen first.')
      .optional(),
    perNamespace: z
      .object({
        addresses: count('Addresses of each family, for Services and hand-written claims.').optional(),
        ports: count('Ports, for pods.').optional(),
      })
      .describe('The most that one namespace gets of this pool. Lowering it takes nothing away. Default: no limit.')
      .optional(),
    sourceRanges: texts(
      LIMITS.poolSourceRanges,
      'CIDRs of the clients that the addresses admit at most. A claim can only narrow them. Default: all.',
    ).optional(),
    deniedRanges: texts(
      LIMITS.deniedRanges,
      'CIDRs of the clients that are dropped, open connections included.',
    ).optional(),
    deniedRangesFrom: texts(
      LIMITS.denyLists,
      "ConfigMaps in Berth's namespace with more of those, one on each line. A comment starts with # or ;.",
    ).optional(),
    ping: z
      .boolean()
      .describe('Whether the addresses answer ping from the clients that they admit. Default: true.')
      .optional(),
    announce: announceSchema
      .describe(
        'How the network learns where the addresses are. Default: [L2]. With [], something else routes them to the nodes.',
      )
      .optional(),
    bgp: z
      .array(advertisementSchema)
      .max(LIMITS.advertisements)
      .describe('The advertisements. Default: every node sends a plain route for each address to every BgpPeer.')
      .optional(),
    interface: interfaceName(
      "The interface for the addresses. Default: the one on their subnet, else the default route's.",
    ).optional(),
    gateways: texts(
      LIMITS.addresses,
      "The router for replies on that interface, one for each family. Default: that of the interface's default route, else the one that requests come from.",
    ).optional(),
    failoverAfter: z
      .string()
      .regex(/^[1-9]\d{0,4}(ms|s)$/)
      .describe('How much silence from its holder moves an address, from 30ms to 60s. Default: 100ms.')
      .optional(),
    announcementsPerSecond: z
      .int()
      .min(5)
      .max(10_000)
      .describe(
        'The most ARP and neighbour discovery frames that a node sends in a second on the interface of these addresses, for switches that limit them. Default: no limit.',
      )
      .optional(),
    prefixLength: z
      .custom<number | 'Interface'>()
      .meta({
        description: "A number, or Interface for the interface's own mask. Default: 32 for IPv4 and 128 for IPv6.",
        'x-kubernetes-int-or-string': true,
        'x-kubernetes-validations': [
          {
            rule: "type(self) == int ? self >= 1 && self <= 128 : self == 'Interface'",
            message: 'must be a number from 1 to 128, or Interface',
          },
        ],
      })
      .optional(),
    listenerPorts: portRangeSchema.describe('The ports that pods get. Default: 20000 to 29999.').optional(),
    podsPerAddress: count('Pods on one address before the next is used. Exceeded only when none is free. Default: 250.')
      .min(1)
      .optional(),
    trustPodEndpoints: z
      .boolean()
      .describe('For a restore: a pod gets back any free address that its own annotation names. Default: false.')
      .optional(),
    serviceForwarding: forwardingSchema
      .describe(
        "Who passes a Service's packets to its pods. Auto is Direct wherever that can work. Default: status.defaultForwarding.",
      )
      .optional(),
    podForwarding: z
      .enum(['Auto', 'Direct', 'NAT'])
      .describe("How the holder passes packets to a pod's node. Auto, the default, is Direct wherever that can work.")
      .optional(),
    publishAs: z
      .record(z.string(), text('An address or a host name.'))
      .describe("For each VIP, the address or name that a pod's clients are told in its place.")
      .optional(),
  })
  .meta({
    description: 'What may be handed out, to whom, and where it goes.',
    ...rules(
      [
        '[has(self.addresses), has(self.netbox), has(self.provisioner), has(self.dhcp)].exists_one(set, set)',
        'set exactly one of addresses, netbox, provisioner and dhcp',
      ],
      ["!has(self.bgp) || has(self.announce) && 'BGP' in self.announce", 'bgp has no effect unless announce has BGP'],
    ),
  });

const decimal = (description: string): z.ZodString => z.string().describe(`${description} A decimal number.`);

const usageSchema = z.object({
  used: decimal('Addresses in use.'),
  free: decimal('Addresses that can still be handed out; unknown for an outside source.').optional(),
  portsUsed: count("Ports in use on the pods' addresses."),
  portsFree: count("Ports still free on the pods' addresses."),
});

export const poolStatusSchema = z
  .object({
    observedGeneration: count('The generation that this status describes.').optional(),
    defaultForwarding: z
      .enum(['Auto', 'KubeProxy'])
      .describe('The mode with no serviceForwarding: Auto, or KubeProxy for a pool from release 0.2.0 or earlier.')
      .optional(),
    ipv4: usageSchema.describe('Usage of IPv4 addresses.').optional(),
    ipv6: usageSchema.describe('Usage of IPv6 addresses.').optional(),
    stranded: count('Addresses in use that came from this pool, and are in no pool now.').optional(),
    occupied: z
      .array(
        z.object({
          address: z.string().describe('The address.'),
          mac: z.string().describe('The hardware address that answered for it.'),
          since: z.string().meta({ format: 'date-time', description: 'When that was found.' }).optional(),
        }),
      )
      .describe('Addresses that another machine answers for. They are not picked for at least ten minutes.')
      .optional(),
    freed: z.array(z.string()).describe('The addresses released last, oldest first. They are reused last.').optional(),
    conditions: conditions(
      'Ready: the pool is valid, overlaps no other, and its outside source answers. While it is true, a reason other than Valid is a warning.',
    ),
  })
  .describe('Usage and validity, written by the controller.');
