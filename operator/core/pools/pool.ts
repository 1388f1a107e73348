/** Reads one VipPool. */
import {
  type Family,
  formatRange,
  parseAddress,
  parsePrefixed,
  parseRange,
  type Range,
  subnetOf,
} from '../../api/values/address.ts';
import { usesL2 } from '../../api/bgp.ts';
import type { PoolSpec, Scheme } from '../../api/pool.ts';
import type { Finding } from '../../api/reasons.ts';
import { millisecondsOf, parseHostname, quote, someOf } from '../../api/values/text.ts';
import { type Interval, merge, subtract } from '../../lib/intervals.ts';
import { FAILOVER_AFTER_MS } from '../l2/timings.ts';
import { advertisementErrors } from '../bgp/advertisements.ts';
import { cidrErrors } from '../forwarding/source-ranges.ts';
import type { ClusterNetwork } from '../ipam/network.ts';
import type { DefaultForwarding } from './default-forwarding.ts';

export type ByFamily = Record<Family, Interval[]>;

export interface Pool {
  name: string;
  spec: PoolSpec;
  scheme: Scheme;
  /** NetBox, a provisioner or a DHCP server picks the pool's addresses, so it has no ranges. */
  outside: boolean;
  ranges: ByFamily;

  /** What may be handed out: the ranges without `exclude` and without what the network needs. */
  open: ByFamily;
  excluded: ByFamily;
  /** Addresses that are never picked for a claim that names none. */
  likelyGateways: ReadonlySet<bigint>;
  ports: { min: number; max: number; blocked: number[] };
  failoverAfterMs?: number;
  publishAs: Map<string, string>;
  /** Why each entry of `addresses` that is left out cannot be used. */
  badEntries: string[];
  defaultForwarding?: DefaultForwarding;
  /** Why the pool is disabled. */
  fault?: Finding;
}

/** Unspecified, loopback, multicast, IPv4-mapped and IPv6 link-local addresses. */
const UNUSABLE = ['0.0.0.0/8', '127.0.0.0/8', '224.0.0.0/3', '::/80', 'fe80::/10', 'ff00::/8'].flatMap(
  (text) => parseRange(text) ?? [],
);

const EVERYTHING = ['0.0.0.0/0', '::/0'].flatMap((text) => parseRange(text) ?? []);

const byFamily = (ranges: Range[]): ByFamily => ({
  IPv4: merge(ranges.filter(({ family }) => family === 'IPv4')),
  IPv6: merge(ranges.filter(({ family }) => family === 'IPv6')),
});

function readRanges(field: 'addresses' | 'exclude', spec: PoolSpec, errors: string[]): Range[] {
  return (spec[field] ?? []).flatMap((entry) => {
    const cidr = parsePrefixed(entry);
    const range = cidr ? subnetOf(cidr) : parseRange(entry);
    const host = cidr?.address;
    const unusable = ({ family, first, last }: Range): boolean =>
      family === range?.family && first <= range.last && range.first <= last;
    const errorsBefore = errors.length;
    if (!range) errors.push(`${field}: ${quote(entry)} is not an address, a CIDR or a range from low to high`);
    else if (host && host.value !== range.first) {
      errors.push(`${field}: ${quote(entry)} has host bits set; write ${formatRange(range)} or ${host.text}`);
    } else if (field === 'addresses' && UNUSABLE.some(unusable)) {
      errors.push(`${field}: ${quote(entry)} includes loopback, multicast or other addresses that no host may have`);
    }
    return range && errors.length === errorsBefore ? range : [];
  });
}

function readPublishAs(spec: PoolSpec, errors: string[]): Map<string, string> {
  const names = new Map<string, string>();
  for (const [key, value] of Object.entries(spec.publishAs ?? {})) {
    const vip = parseAddress(key);
    const name = parseAddress(value)?.text ?? parseHostname(value);
    if (vip && name) names.set(vip.text, name);
    else errors.push(`publishAs: ${quote(key)}: ${quote(value)} must map an address to an address or a host name`);
  }
  return names;
}

function readFailover({ failoverAfter }: PoolSpec, errors: string[]): number | undefined {
  if (!failoverAfter) return undefined;
  const ms = millisecondsOf(failoverAfter);
  const { least, most } = FAILOVER_AFTER_MS;
  if (ms < least || ms > most)
    errors.push(`failoverAfter: ${failoverAfter} is not between ${least}ms and ${most / 1000}s`);
  return ms;
}

function gatewayErrors({ gateways = [] }: PoolSpec): string[] {
  const families = gateways.map((text) => parseAddress(text)?.family);
  return gateways.flatMap((text, index) => {
    if (!families[index]) return `gateways: ${quote(text)} is not an address`;
    return families.indexOf(families[index]) < index ? `gateways: ${text} is the second of its family; name one` : [];
  });
}

export function readPool(name: string, spec: PoolSpec, network: ClusterNetwork): Pool {
  const errors: string[] = [];
  const badEntries: string[] = [];
  const ranges = byFamily(readRanges('addresses', spec, badEntries));
  if (badEntries.length === spec.addresses?.length) errors.push(...badEntries);
  const reserved = network.reserved.map(({ family, value }) => ({ family, first: value, last: value }));
  const excluded = readRanges('exclude', spec, errors);
  const closed = byFamily([...excluded, ...reserved, ...UNUSABLE]);
  const outside = !!(spec.netbox ?? spec.provisioner ?? spec.dhcp);
  const possible = outside ? byFamily(EVERYTHING) : ranges;
  for (const entry of spec.netbox?.prefixes ?? []) {
    if (parsePrefixed(entry)?.prefixLength === undefined) errors.push(`netbox.prefixes: ${quote(entry)} is not a CIDR`);
  }
  const url = (spec.netbox ?? spec.provisioner)?.url;
  if (url && !URL.canParse(url)) errors.push(`url: ${quote(url)} is not a URL`);
  const ports = { min: 20000, max: 29999, blocked: [], ...spec.listenerPorts };
  if (ports.min > ports.max) errors.push(`listenerPorts: min ${ports.min} exceeds max ${ports.max}; set both`);
  if (typeof spec.prefixLength === 'number' && spec.prefixLength > 32 && possible.IPv6.length === 0) {
    errors.push(`prefixLength: ${spec.prefixLength} is too long for IPv4`);
  }
  errors.push(...gatewayErrors(spec));
  for (const field of ['sourceRanges', 'deniedRanges'] as const) errors.push(...cidrErrors(field, spec[field]));
  if (spec.dhcp && !usesL2(spec)) errors.push('announce: a leased address is on the LAN, so it needs L2');
  errors.push(...advertisementErrors(spec, outside ? undefined : ranges));
  return {
    name,
    spec,
    scheme: spec.scheme ?? 'Internal',
    outside,
    ranges,
    badEntries,
    open: { IPv4: subtract(possible.IPv4, closed.IPv4), IPv6: subtract(possible.IPv6, closed.IPv6) },
    excluded: byFamily(excluded),
    likelyGateways: network.likelyGateways,
    ports,
    failoverAfterMs: readFailover(spec, errors),
    publishAs: readPublishAs(spec, errors),
    fault: errors.length > 0 ? { reason: 'InvalidPool', message: someOf(errors) } : undefined,
  };
}

/** The pool's `prefixLength`, if it is meant for this family: up to 32 is for IPv4, and more is for IPv6. */
export function poolPrefixLength({ spec: { prefixLength } }: Pool, family: Family): number | undefined {
  return typeof prefixLength === 'number' && prefixLength <= 32 === (family === 'IPv4') ? prefixLength : undefined;
}

export const isBuggy = ({ spec }: Pool, family: Family, value: bigint): boolean =>
  !!spec.avoidBuggyIPs && family === 'IPv4' && (value + 1n) % 256n < 2n;
