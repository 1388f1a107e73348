import * as z from 'zod';
import { same } from '../lib/same.ts';
import { type Kind, Kinds } from './kinds.ts';
import { berthNodeStatusSchema } from './schema/berth-node.ts';
import { peerSpecSchema, peerStatusSchema } from './schema/bgp.ts';
import { bindingSpecSchema, bindingStatusSchema } from './schema/binding.ts';
import { claimSpecSchema, claimStatusSchema } from './schema/claim.ts';
import { denyPageSpecSchema } from './schema/deny-page.ts';
import { dhcpLeaseSpecSchema, dhcpLeaseStatusSchema } from './schema/dhcp-lease.ts';
import { pageSpecSchema } from './schema/entry.ts';
import { poolSpecSchema, poolStatusSchema } from './schema/pool.ts';

interface Definition {
  kind: Kind;
  scope: 'Cluster' | 'Namespaced';
  shortNames: string[];
  description: string;
  spec?: z.ZodType;
  status?: z.ZodType;
  /** Column name to JSON path. */
  columns: Record<string, string>;
  wideColumns: Record<string, string>;
}

const ready = (field: string, type = 'Ready'): string => `.status.conditions[?(@.type=="${type}")].${field}`;

const DEFINITIONS: Definition[] = [
  {
    kind: Kinds.pool,
    scope: 'Cluster',
    shortNames: ['vipp'],
    description: 'A VipPool lists the addresses that Berth may hand out.',
    spec: poolSpecSchema,
    status: poolStatusSchema,
    columns: {
      Addresses: '.spec.addresses',
      'IPv4-Used': '.status.ipv4.used',
      'IPv4-Free': '.status.ipv4.free',
      'IPv6-Used': '.status.ipv6.used',
      'IPv6-Free': '.status.ipv6.free',
      Ready: ready('status'),
      Reason: ready('reason'),
    },
    wideColumns: { Message: ready('message') },
  },
  {
    kind: Kinds.claim,
    scope: 'Namespaced',
    shortNames: ['lbc'],
    description: 'A LoadBalancerClaim asks for an address and ports. Berth generates one for each Service and pod.',
    spec: claimSpecSchema,
    status: claimStatusSchema,
    columns: {
      Address: '.status.summary.addresses',
      Ports: '.status.summary.ports',
      Pool: '.status.summary.pools',
      Node: '.status.node',
      Ready: ready('status'),
      Reason: '.status.summary.reason',
    },
    wideColumns: { Forwarding: '.status.forwarding.mode' },
  },
  {
    kind: Kinds.binding,
    scope: 'Cluster',
    shortNames: ['vipb'],
    description:
      'A VipBinding records who has one address, and puts it on a node. The controller writes it, and the agents obey it.',
    spec: bindingSpecSchema,
    status: bindingStatusSchema,
    columns: {
      Address: '.spec.address',
      Pool: '.spec.pool',
      Node: '.status.node',
      Interface: '.status.interface',
      Ready: ready('status'),
    },
    wideColumns: {
      Reason: ready('reason'),
      Intended: '.spec.nodes',
      Namespace: '.spec.owner.namespace',
      Claim: '.spec.owner.name',
    },
  },
  {
    kind: Kinds.page,
    scope: 'Cluster',
    shortNames: ['lpage'],
    description: "A ListenerPage continues a VipBinding's list of claims, as hundreds of pods can share one address.",
    spec: pageSpecSchema,
    columns: { Address: '.spec.address' },
    wideColumns: {},
  },
  {
    kind: Kinds.denyPage,
    scope: 'Cluster',
    shortNames: ['dpage'],
    description: 'A DenyPage has some of the clients that a pool denies, as the controller last accepted them.',
    spec: denyPageSpecSchema,
    columns: { Pool: '.spec.pool', ConfigMap: '.spec.configMap' },
    wideColumns: {},
  },
  {
    kind: Kinds.berthNode,
    scope: 'Cluster',
    shortNames: ['bn'],
    description: "A BerthNode has what one node's agent reports. It is named after the node, and that agent writes it.",
    status: berthNodeStatusSchema,
    columns: { Interface: '.status.links[0].name', Carrier: '.status.links[0].carrier', HAProxy: '.status.proxy' },
    wideColumns: { MAC: '.status.links[0].mac' },
  },
  {
    kind: Kinds.bgpPeer,
    scope: 'Cluster',
    shortNames: ['bp'],
    description: 'A BgpPeer is a router that the nodes announce addresses to.',
    spec: peerSpecSchema,
    status: peerStatusSchema,
    columns: {
      Address: '.spec.address',
      ASN: '.spec.asn',
      Sessions: '.status.summary.sessions',
      BFD: '.status.summary.bfd',
      Ready: ready('status', 'Established'),
      Nodes: '.status.summary.nodes',
    },
    wideColumns: { Interface: '.spec.interface', Reason: ready('reason', 'Established') },
  },
  {
    kind: Kinds.dhcpLease,
    scope: 'Cluster',
    shortNames: ['dhcpl'],
    description: 'A DhcpLease is one address of a DHCP pool. The controller makes it, and one agent keeps it renewed.',
    spec: dhcpLeaseSpecSchema,
    status: dhcpLeaseStatusSchema,
    columns: {
      Hostname: '.spec.hostname',
      MAC: '.spec.mac',
      Address: '.status.bound.address',
      Expires: '.status.bound.expiresAt',
      Failure: '.status.failure',
    },
    wideColumns: { Pool: '.spec.pool', Node: '.spec.node', Server: '.status.bound.server' },
  },
];

function toCrd({ kind, scope, shortNames, description, spec, status, columns, wideColumns }: Definition): object {
  const root = z.object({ ...(spec && { spec }), ...(status && { status: status.optional() }) }).describe(description);
  const openAPIV3Schema = z.toJSONSchema(root, {
    target: 'openapi-3.0',
    io: 'input',
    unrepresentable: 'any',
    override: ({ jsonSchema }) => {
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
      // The API server drops an empty `properties`. With one in the manifest, a server-side apply such as Helm 4's
      // would conflict with an earlier kubectl apply.
      if (same(jsonSchema.properties, {})) delete jsonSchema.properties;
    },
  });
  const additionalPrinterColumns = [
    ...Object.entries(columns).map(([name, jsonPath]) => ({ name, type: 'string', jsonPath })),
    ...Object.entries(wideColumns).map(([name, jsonPath]) => ({ name, type: 'string', jsonPath, priority: 1 })),
    { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
  ];
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${kind.plural}.${kind.group}` },
    spec: {
      group: kind.group,
      scope,
      names: { kind: kind.kind, plural: kind.plural, shortNames, categories: ['berth'] },
      versions: [
        {
          name: kind.version,
          served: true,
          storage: true,
          ...(status && { subresources: { status: {} } }),
          additionalPrinterColumns,
          schema: { openAPIV3Schema },
        },
      ],
    },
  };
}

/** The CustomResourceDefinitions, by plural name. */
export const customResourceDefinitions = (): Map<string, object> =>
  new Map(DEFINITIONS.map((definition) => [definition.kind.plural, toCrd(definition)]));
