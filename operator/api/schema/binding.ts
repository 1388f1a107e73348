import * as z from 'zod';
import { announceSchema, routingSchema } from './bgp.ts';
import { ATOMIC, conditions, count, port, rules, text, texts } from './common.ts';
import { entrySchema } from './entry.ts';
import { dhcpSchema, netboxSchema, provisionerSchema } from './source.ts';

export const bindingSpecSchema = z
  .object({
    format: count('The version of this format. It is absent from those that release 0.2.0 wrote.').optional(),
    address: text('The address. The VipBinding is named after it.').meta(
      rules(['self == oldSelf', 'the address cannot change']),
    ),
    prefixLength: count('The prefix length on the interface.').min(1).max(128),
    pool: text('The pool that the address was drawn from.'),
    listedIn: text('The pool that has the address now, if that is another. Its deny lists apply.').optional(),
    sourceRanges: z
      .array(z.string())
      .describe("The pool's sourceRanges. No claim on the address admits a client outside them.")
      .optional(),
    owner: z
      .object({
        namespace: text("The claim's namespace."),
        name: text("The claim's name."),
        uid: text("The claim's UID."),
      })
      .describe('The claim that decides who may share the address. An address that pods share has none.')
      .optional(),
    claims: z
      .array(entrySchema)
      .describe(
        "The claims that have the address, and how each is forwarded. Pods' claims and large ones are in ListenerPages.",
      )
      .optional(),
    pages: count('How many ListenerPages the address has.').optional(),
    interface: text('The interface, if the pool names one.').optional(),
    gateway: text('The router for replies, if the pool names one.').optional(),
    offSubnet: z
      .boolean()
      .describe("No node is on the address's subnet: use the default route's interface.")
      .optional(),
    ping: z.boolean().describe("The pool's ping. Default: true.").optional(),
    announce: announceSchema.describe("The pool's announce. Default: [L2].").optional(),
    routing: routingSchema.optional(),
    nodes: texts(
      3,
      'The intended holder, then up to two standbys. Without L2, the holder only reports on the address.',
    ),
    staticPorts: z
      .array(port('A TCP port.'))
      .describe("The control plane's static pods hold the address, and have these ports. The nodes only report on it.")
      .optional(),
    egress: z
      .array(
        z.object({
          node: text('The node.'),
          via: text('Its address that replies are handed to.'),
          firstPort: port('The first of its 1,024 source ports.'),
        }),
      )
      .describe("The source ports that each node's pods leave from.")
      .optional(),
    inside: z
      .array(z.string())
      .describe("For egress: the cluster's own addresses, as destinations and as next hops.")
      .optional(),
    withoutPorts: z
      .array(z.string())
      .describe('The nodes with such pods for which no source ports are left.')
      .optional(),
    formerNodes: z
      .array(z.string())
      .describe('Nodes that have left `nodes`, and may not know it yet. The address is not released until they do.')
      .optional(),
    released: z
      .boolean()
      .describe('No claim has the address any more. It is free once the former nodes have let go of it.')
      .optional(),
    moves: z
      .array(
        z.object({
          at: z
            .string()
            .meta({ format: 'date-time', description: 'When the controller decided it, or learned of it.' }),
          from: text('The node that had the address.'),
          to: text('The node that got it.'),
          reason: text('Failover, MoveRequested, Rebalanced or NodeIneligible.'),
          cause: z.string().describe('Why it moved.'),
        }),
      )
      .describe('The last ten moves, the newest last.')
      .optional(),
    epoch: count('Rises with each intended move, and authorises one takeover from a live holder.'),
    announcementsPerSecond: count("The pool's announcementsPerSecond, if it sets one.").optional(),
    failoverAfterMs: count("The pool's failoverAfter, if it sets one.").optional(),
    record: z
      .object({
        id: text("The record's id."),
        key: text('The idempotency key that it was made under.'),
        source: z
          .object({
            netbox: netboxSchema.optional(),
            provisioner: provisionerSchema.optional(),
            dhcp: dhcpSchema.optional(),
          })
          .describe("A copy of the pool's source, so that the record can be released after the pool is gone."),
        node: text('The node that the source wants to hold the address.').optional(),
        prefixLength: count('The prefix length that the source gave.').optional(),
        sent: text('A digest of the owner, ports and source ranges that the source was last told.').optional(),
      })
      .describe("The address's record in an outside source.")
      .optional(),
  })
  .meta({ description: 'Who has the address, and which node should hold it. The controller writes it.', ...ATOMIC });

export const bindingStatusSchema = z
  .object({
    node: z.string().describe('The node that really holds the address.').optional(),
    interface: z.string().describe('The interface that it is on.').optional(),
    epoch: count('The epoch that the holder had seen.').optional(),
    occupant: z
      .string()
      .describe('The MAC of another machine that keeps every node from taking the address.')
      .optional(),
    backends: z
      .array(
        z.object({
          claim: z.string().describe('The claim, as namespace/name.'),
          address: z.string().describe("The backend's address."),
          healthy: z.boolean().describe('Whether it passes the health check.'),
          failure: z.string().describe('Why it does not.').optional(),
        }),
      )
      .describe('The health of node backends, as the holder sees it.')
      .optional(),
    conditions: conditions(
      'Placed, by the controller: a node is eligible. Ready, by an agent: it is announced. Recorded: the outside record is in order. Uncontested, while it is false: another machine answers too.',
    ),
  })
  .meta({ description: 'Who really holds the address.', ...ATOMIC });
