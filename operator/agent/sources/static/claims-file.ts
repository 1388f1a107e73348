/** Reads a static agent's file. */

import {
  type Address,
  parseAddress,
  parseAddresses,
  parsePrefixed,
  type Prefixed,
} from '../../../api/values/address.ts';
import { type ClaimSpec, clientRulesOf, type ClaimRules, formatListener, wantsDhcp } from '../../../api/claim.ts';
import { type FieldPath, readDocuments } from '../../../api/values/documents.ts';
import { Kinds } from '../../../api/kinds.ts';
import { claimSpecSchema } from '../../../api/schema/claim.ts';
import { quote } from '../../../api/values/text.ts';
import { readRequest } from '../../../core/ipam/address-request.ts';
import { nodeBackends } from '../../../core/forwarding/node-backends.ts';
import { readPolicy } from '../../../core/forwarding/policy.ts';
import { clash, wantedListeners } from '../../../core/ipam/sharing.ts';
import { readSourceRanges } from '../../../core/forwarding/source-ranges.ts';
import type { ClaimState } from '../../../core/ipam/claim-state.ts';
import type { Router } from '../../state/desired-state.ts';
import { StaticRouters } from './routers.ts';
import { type Fault, strayInClaim, strayInList, unknownFields } from './stray-fields.ts';

export interface StaticClaim {
  name: string;
  vips: Prefixed[];
  /** The backends, which are also the nodes that may hold the addresses. */
  peers: Address[];
  status: ClaimRules;
}

export interface StaticFileContents {
  claims: StaticClaim[];
  routers: Map<string, Router>;
}

/** The claim fields that need a cluster, and that a static agent refuses. */
const CLUSTER_FIELDS = [
  'pools',
  'scheme',
  'sharingKey',
  'shareWith',
  'nodeName',
  'portRange',
  'hostname',
  'forwarding',
  'egress',
] as const;

function faultsOf(spec: ClaimSpec): Fault[] {
  const request = readRequest({ spec } as ClaimState);
  const peers = spec.backend?.nodes?.addresses ?? [];
  const at = (path: FieldPath, messages: string[]): Fault[] => messages.map((message) => [path, message]);
  const lacking = Object.keys(request.addresses).filter(
    (family) => !peers.some((peer) => parseAddress(peer)?.family === family),
  );
  return [
    ...CLUSTER_FIELDS.filter((field) => field in spec).map((field): Fault => [[field], 'needs a cluster; remove it']),
    ...at(['addresses'], spec.addresses?.length ? [] : ['is missing; name the address to hold']),
    ...at(['addresses'], wantsDhcp(spec) ? ['asks for DHCP, which needs a cluster; name the address to hold'] : []),
    ...at(['listeners'], spec.listeners?.length ? [] : ['is missing; list the ports']),
    ...at([], [...request.errors, ...readPolicy(spec).errors]),
    ...(['sourceRanges', 'deniedRanges'] as const).flatMap((field) =>
      at(
        [field],
        readSourceRanges(spec[field]).invalid.map((text) => `${quote(text)} is not a CIDR`),
      ),
    ),
    ...at(
      ['backend', 'nodes', 'addresses'],
      [
        ...peers.filter((text) => !parseAddress(text)).map((text) => `${quote(text)} is not an address`),
        ...lacking.map((family) => `lists no ${family} address; list those of the nodes`),
        ...peers
          .filter((peer) =>
            Object.values(request.addresses).some(({ address }) => address.text === parseAddress(peer)?.text),
          )
          .map((peer) => `${peer} is the VIP itself`),
      ],
    ),
  ];
}

function claimOf(name: string, spec: ClaimSpec): StaticClaim {
  const vips = (spec.addresses ?? []).flatMap((text) => parsePrefixed(text) ?? []);
  const nodes = { addresses: spec.backend?.nodes?.addresses };
  const status: ClaimRules = {
    addresses: vips.map(({ address }) => ({ address: address.text })),
    listeners: wantedListeners({ spec } as ClaimState),
    sourceRanges: spec.disabled ? [] : readSourceRanges(spec.sourceRanges).admitted,
    ...clientRulesOf(spec),
    backends: nodeBackends(
      nodes,
      vips.map(({ address }) => address.family),
      [],
    ).backends,
    forwarding: { mode: 'Proxy' },
    policy: readPolicy(spec).policy,
  };
  return { name, vips, peers: parseAddresses(nodes.addresses ?? []), status };
}

function readObject(object: unknown, path: FieldPath, claims: StaticClaim[], routers: StaticRouters): Fault[] {
  const fields = (object ?? {}) as Record<string, unknown>;
  const { kind, items, spec } = fields;
  const within = (prefix: FieldPath, faults: Fault[]): Fault[] =>
    faults.map(([inner, message]) => [[...path, ...prefix, ...inner], message]);
  if (Array.isArray(items)) {
    const faults = items.flatMap((item, index) => readObject(item, [...path, 'items', index], claims, routers));
    return [...within([], strayInList(fields)), ...faults];
  }
  if (kind === Kinds.bgpPeer.kind) return within([], routers.addPeer(object));
  if (kind === Kinds.secret.kind) return within([], routers.addSecret(object));
  if (kind !== Kinds.claim.kind) return [[[...path, 'kind'], `must be ${Kinds.claim.kind}, BgpPeer or Secret`]];
  return [...within([], strayInClaim(fields)), ...within(['spec'], readSpec(spec, claims))];
}

/** Validates a claim's spec and returns its faults. A spec that is valid by itself is added to `claims`. */
function readSpec(spec: unknown, claims: StaticClaim[]): Fault[] {
  const { data, error } = claimSpecSchema.safeParse(spec);
  const faults = data
    ? [...unknownFields(spec, data, []), ...faultsOf(data)]
    : error.issues.map((issue): Fault => [issue.path, issue.message]);
  const claim = data && faults.length === 0 ? claimOf(`claim-${claims.length}`, data) : undefined;
  const sharers = claims.filter(({ vips }) =>
    vips.some(({ address }) => claim?.vips.some((vip) => vip.address.text === address.text)),
  );
  for (const listener of claim?.status.listeners ?? []) {
    if (sharers.some(({ status }) => status.listeners?.some((other) => clash(listener, other))))
      faults.push([['listeners'], `${formatListener(listener)} is also in an earlier claim on this address`]);
  }
  if (claim) claims.push(claim);
  return faults;
}

/** Parses the file. If it is invalid, throws an error that lists the first 20 faults with their lines. */
export function readStaticFile(text: string): StaticFileContents {
  const [claims, routers] = [[] as StaticClaim[], new StaticRouters()];
  const faults = readDocuments(text).flatMap(({ value, errors, lineOf }) => [
    ...errors.map(({ line, message }) => `line ${line}: ${message}`),
    ...(value === null ? [] : readObject(value, [], claims, routers)).map(
      ([path, message]) => `line ${lineOf(path)}: ${path.join('.')}: ${message}`,
    ),
  ]);
  if (faults.length > 0) throw new Error(faults.slice(0, 20).join('; '));
  if (claims.length === 0) throw new Error(`there is no ${Kinds.claim.kind} in it`);
  return { claims, routers: routers.finish() };
}
