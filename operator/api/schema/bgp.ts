import * as z from 'zod';
import { LIMITS } from '../limits.ts';
import { conditions, count, duration, interfaceName, port, rules, selectorSchema, text, texts } from './common.ts';

const MOST_32_BITS = 2 ** 32 - 1;
const number32 = (description: string): z.ZodInt => count(description).max(MOST_32_BITS).meta({ format: 'int64' });
const asn = (description: string): z.ZodInt => number32(description).min(1).describe(description);
const family = z.enum(['IPv4', 'IPv6']);

const between = (least: string, most: string, description: string): z.ZodOptional<z.ZodString> =>
  duration(description)
    .meta(
      rules([
        `duration(self) >= duration('${least}') && duration(self) <= duration('${most}')`,
        `must be from ${least} to ${most}`,
      ]),
    )
    .optional();

const refused = (field: string): [string, string] => [
  `!has(self.${field})`,
  `${field} is not supported, as BIRD lacks it; remove it`,
];

const bfdSchema = z
  .object({
    interval: between('10ms', '60s', 'How often packets are sent and expected. Default: 300ms.'),
    multiplier: count('How many may be missed. Default: 3.').min(2).max(255).optional(),
    receiveInterval: between('10ms', '60s', 'In place of interval, for what the router sends.'),
    transmitInterval: between('10ms', '60s', 'In place of interval, for what the node sends.'),
    passive: z.boolean().describe('The node waits for the router to begin. Default: false.').optional(),
    echoMode: z.boolean().describe('Refused: BIRD has no echo mode.').optional(),
    echoInterval: text('Refused, like echoMode.').optional(),
    minimumTtl: count('Refused: BIRD does not check the TTL of multihop BFD.').optional(),
  })
  .meta({
    description: 'Runs BFD, so that the router notices a dead node within interval times multiplier.',
    ...rules(refused('echoMode'), refused('echoInterval'), refused('minimumTtl')),
  });

export const peerSpecSchema = z
  .object({
    address: text("The router's address. A link-local one needs interface too.")
      .meta({ anyOf: [{ format: 'ipv4' }, { format: 'ipv6' }] })
      .optional(),
    interface: interfaceName('The link to the router. With no address, the session is unnumbered.').optional(),
    port: port("The router's port. Default: 179.").optional(),
    asn: asn("The router's AS number. If it equals localAsn, the session is iBGP.").optional(),
    dynamicAsn: z
      .enum(['Internal', 'External'])
      .describe('In place of asn: the router has localAsn, or any other number.')
      .optional(),
    localAsn: asn("The nodes' AS number."),
    nodeSelector: selectorSchema.describe('The nodes that have a session with the router. Default: all.').optional(),
    families: z
      .array(family)
      .min(1)
      .max(2)
      .describe("The routes that the session carries. Default: those of address's family, or both if it is link-local.")
      .optional(),
    sourceAddress: text(
      "The node's own address for the session, or a CIDR that holds it. Default: the one on the router's subnet, else the node's InternalIP.",
    ).optional(),
    sourceInterface: interfaceName("In place of sourceAddress: the interface that has the node's address.").optional(),
    routerId: text("The BGP identifier. Default: the node's IPv4 InternalIP, else a hash.")
      .meta({ format: 'ipv4' })
      .optional(),
    multihop: count('For a router on another subnet, the most hops to it.').min(1).max(255).optional(),
    ttlSecurity: z
      .boolean()
      .describe(
        'Sends with a TTL of 255, and takes only packets that have crossed no more hops than expected (RFC 5082). Default: false.',
      )
      .optional(),
    vrf: interfaceName('The VRF that the session is in.').optional(),
    passwordSecret: text("A Secret in Berth's namespace, whose key password signs the session by TCP MD5.")
      .min(1)
      .optional(),
    holdTime: duration('The silence that ends a session: 0s for no limit, or from 3s. Default: 9s.')
      .meta(
        rules([
          "duration(self) == duration('0s') || duration(self) >= duration('3s') && duration(self) <= duration('65535s')",
          'must be 0s, or from 3s to 65535s',
        ]),
      )
      .optional(),
    keepaliveTime: between('1s', '65535s', 'At most half of holdTime. Default: a third of it.'),
    connectTime: between('1s', '65535s', 'The wait between attempts to connect. Default: 2s.'),
    gracefulRestart: z
      .boolean()
      .describe(
        "Asks the router to keep a node's routes while its BIRD is replaced. Default: true, but with bfd and no restartTime only on FRR.",
      )
      .optional(),
    restartTime: between('1s', '4095s', 'How long the router keeps them. Default: 30s.'),
    bfd: bfdSchema.optional(),
  })
  .meta({
    description: 'A router, and how the nodes speak to it.',
    ...rules(
      ['has(self.address) || has(self.interface)', 'set address, or interface for an unnumbered session'],
      ['has(self.asn) != has(self.dynamicAsn)', 'set exactly one of asn and dynamicAsn'],
      ['!has(self.sourceAddress) || !has(self.sourceInterface)', 'set only one of sourceAddress and sourceInterface'],
      ['!has(self.multihop) || !has(self.interface)', 'a router on an interface is one hop away; remove multihop'],
    ),
  });

export const sessionSchema = z.object({
  state: z.enum(['Established', 'Down']).describe('Whether the session is up.'),
  families: z.array(family).describe('The routes that it carries, or would.'),
  bfd: z
    .enum(['Up', 'Init', 'Down', 'Unavailable'])
    .describe('The state of BFD, if the peer asks for it. It is Unavailable while another program has the port.')
    .optional(),
  cause: z.string().describe('Why the session or its BFD is not up, or why it lacks a family.').optional(),
  upSince: z.string().meta({ format: 'date-time', description: 'When the session came up.' }).optional(),
  flaps: count('How often it has gone down while the running agent has watched it.').optional(),
  outage: z
    .object({
      seconds: count('How long it lasted.'),
      endedAt: z.string().meta({ format: 'date-time', description: 'When it ended.' }),
    })
    .describe('The last time that the session was down, as far as the running agent knows.')
    .optional(),
});

export const peerStatusSchema = z
  .object({
    observedGeneration: count('The generation that this status describes.').optional(),
    sessions: z
      .array(z.object({ node: z.string().describe('The node.'), ...sessionSchema.shape }))
      .describe('One for each node that the peer selects.')
      .optional(),
    summary: z
      .object({
        sessions: z.string().describe('How many are established.'),
        bfd: z.string().describe('How many have BFD up.').optional(),
        nodes: z.string().describe('The first few sessions, those that are down first.'),
      })
      .describe('The sessions as text, for the columns of kubectl get.')
      .optional(),
    conditions: conditions(
      'Established: the peer is valid, every session and its BFD are up, and each carries its families. Ready says the same, but is absent while a valid peer waits for its sessions.',
    ),
  })
  .describe('The state of the sessions, written by the controller.');

/** The fields shared by a pool's advertisement and the VipBinding's route that is derived from it. */
const routeShape = {
  peers: texts(LIMITS.bgpPeers, 'The BgpPeers that get the route. Default: all.').min(1).optional(),
  nodeSelector: selectorSchema.describe("Narrows the pool's nodes to those that send the route.").optional(),
  communities: texts(
    LIMITS.communities,
    'Each like 65000:100, or 65000:1:2 for a large one, or no-export, no-advertise or graceful-shutdown.',
  ).optional(),
  localPref: number32('The local preference. Only iBGP carries it.').optional(),
  med: number32('The multi-exit discriminator. The router prefers the lowest.').optional(),
  prepend: count('How many more times localAsn is put in the path. Only eBGP carries it.').max(16).optional(),
  origin: z.enum(['IGP', 'EGP', 'Incomplete']).describe('The origin attribute. Default: IGP.').optional(),
  weighted: z
    .boolean()
    .describe("Under the policy Local, sends each node's number of endpoints as its link bandwidth. Default: false.")
    .optional(),
  standbys: z
    .enum(['MED', 'Prepend'])
    .describe("Has the router prefer the VipBinding's first node, by worsening the others' routes in this way.")
    .optional(),
};

export const advertisementSchema = z.object({
  ...routeShape,
  claimSelector: selectorSchema
    .describe("The addresses that it is for, by their owner's labels. Default: all.")
    .optional(),
  aggregationLength: count('Sends the IPv4 prefix of this length around each address. Default: 32.')
    .min(1)
    .max(32)
    .optional(),
  aggregationLengthV6: count('The same for IPv6. Default: 128.').min(1).max(128).optional(),
});

export const announceSchema = z.array(z.enum(['L2', 'BGP'])).max(2);

export const routingSchema = z
  .object({
    nodeSelector: selectorSchema.describe("The pool's nodeSelector.").optional(),
    nodes: z
      .array(
        z.object({
          name: z.string().describe('The node.'),
          endpoints: count('How many endpoints it runs, if a route is weighted.').optional(),
        }),
      )
      .describe(
        'Only these may send a route: the pinned node, those with local endpoints, or none if no endpoint is left.',
      )
      .optional(),
    noBackends: z.boolean().describe('No endpoint is left, so another site may serve the address.').optional(),
    routes: z
      .array(z.object({ ...routeShape, prefixLength: count("The length of an aggregate's prefix.").optional() }))
      .describe("One for each of the pool's advertisements that applies."),
  })
  .describe('Present if a router may send the packets to any node. Each node works out its own routes from this.');
