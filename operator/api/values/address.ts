import { collapseIPv6Number, expandIPv6Number, IPv4 } from 'ip-num';
import QuickLRU from 'quick-lru';

export type Family = 'IPv4' | 'IPv6';
export const FAMILIES: readonly Family[] = ['IPv4', 'IPv6'];

/** An IP address. `text` is canonical (RFC 5952), so it serves as a key. */
export interface Address {
  readonly family: Family;
  readonly value: bigint;
  readonly text: string;
}

/** An address as written in CIDR form, host bits included. */
export interface Prefixed {
  readonly address: Address;
  readonly prefixLength?: number;
}

/** Consecutive addresses, both ends included. */
export interface Range {
  readonly family: Family;
  readonly first: bigint;
  readonly last: bigint;
}

export const hostLength = (family: Family): number => (family === 'IPv4' ? 32 : 128);

export const toHex = ({ family, value }: Pick<Address, 'family' | 'value'>): string =>
  value.toString(16).padStart(hostLength(family) / 4, '0');

const groupsOf = (value: bigint, separator: string): string =>
  toHex({ family: 'IPv6', value }).match(/.{4}/g)!.join(separator);

export function addressOf(family: Family, value: bigint): Address {
  const text = family === 'IPv4' ? new IPv4(value).toString() : collapseIPv6Number(groupsOf(value, ':'));
  return { family, value, text };
}

// These patterns are stricter than ip-num, which also accepts leading zeros, zone ids and IPv4-mapped forms. Other
// software reads those differently.
const IPV4 = /^((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)(\.(?!$)|$)){4}$/;
const IPV6_GROUPS = /^([\da-f]{1,4}(:[\da-f]{1,4})*)?$/i;

function parseIPv6(text: string): Address | undefined {
  const [halves, groups] = [text.split('::'), text.split(':').filter(Boolean).length];
  if (halves.length > 2 || !halves.every((half) => IPV6_GROUPS.test(half))) return undefined;
  if (halves.length === 2 ? groups > 7 : groups !== 8) return undefined;
  const expanded = expandIPv6Number(text.toLowerCase());
  const value = BigInt(`0x${expanded.replaceAll(':', '')}`);
  return value >> 32n === 0xffffn ? undefined : { family: 'IPv6', value, text: collapseIPv6Number(expanded) };
}

/** Caches parsed addresses, as the same ones are parsed several times for each change of an object. */
const recent = new QuickLRU<string, Address>({ maxSize: 4096 });

export function parseAddress(input: string): Address | undefined {
  const text = input.trim();
  const known = recent.get(text);
  if (known) return known;
  const address: Address | undefined = IPV4.test(text)
    ? { family: 'IPv4', value: new IPv4(text).value, text }
    : parseIPv6(text);
  if (address) recent.set(text, address);
  return address;
}

/** Parses the texts that are addresses, and skips the rest. */
export const parseAddresses = (texts: readonly (string | undefined)[]): Address[] =>
  texts.flatMap((text) => parseAddress(text ?? '') ?? []);

/** Reads `address` or `address/length`. */
export function parsePrefixed(input: string): Prefixed | undefined {
  const [host = '', length, ...rest] = input.trim().split('/');
  const address = parseAddress(host);
  if (!address || rest.length > 0) return undefined;
  if (length === undefined) return { address };
  if (!/^(0|[1-9]\d{0,2})$/.test(length) || Number(length) > hostLength(address.family)) return undefined;
  return { address, prefixLength: Number(length) };
}

export function subnetOf({ address, prefixLength }: Prefixed): Range {
  const bits = hostLength(address.family);
  const hostMask = (1n << BigInt(bits - (prefixLength ?? bits))) - 1n;
  return { family: address.family, first: address.value & ~hostMask, last: address.value | hostMask };
}

export const contains = (range: Range, address: Address): boolean =>
  range.family === address.family && range.first <= address.value && address.value <= range.last;

/** Reads a CIDR, `first-last` or a single address. */
export function parseRange(input: string): Range | undefined {
  const ends = input.split('-');
  if (ends.length === 1) {
    const prefixed = parsePrefixed(input);
    return prefixed && subnetOf(prefixed);
  }
  const [first, last] = ends.map(parseAddress);
  if (ends.length !== 2 || !first || !last || first.family !== last.family || first.value > last.value)
    return undefined;
  return { family: first.family, first: first.value, last: last.value };
}

export const LINK_LOCAL = parseRange('fe80::/10')!;
export const isLinkLocal = (address: Address): boolean => contains(LINK_LOCAL, address);

export function formatRange({ family, first, last }: Range): string {
  const start = addressOf(family, first).text;
  return first === last ? start : `${start}-${addressOf(family, last).text}`;
}

/** The name of an address's VipBinding: IPv4 as it is, IPv6 expanded, with dashes. */
export const bindingName = (address: Address): string =>
  address.family === 'IPv4' ? address.text : groupsOf(address.value, '-');

export const addressOfBinding = (name: string): Address | undefined => parseAddress(name.replaceAll('-', ':'));
