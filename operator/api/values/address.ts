import { IPv4 } from 'ip-num';
import { formatIPv6, parseIPv6 } from './ipv6.ts';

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

export function addressOf(family: Family, value: bigint): Address {
  const text = family === 'IPv4' ? new IPv4(value).toString() : formatIPv6(value);
  return { family, value, text };
}

// ip-num also takes leading zeros, zone ids and IPv4-mapped forms, which other software reads differently.
const IPV4 = /^(0|[1-9]\d{0,2})(\.(0|[1-9]\d{0,2})){3}$/;

/** This runs several times for each change of each object, and ip-num would take a noticeable part of an agent's time. */
function parseIPv4(text: string): Address | undefined {
  const octets = text.split('.').map(Number);
  if (octets.some((octet) => octet > 255)) return undefined;
  return { family: 'IPv4', value: BigInt(octets.reduce((value, octet) => value * 256 + octet)), text };
}

export function parseAddress(input: string): Address | undefined {
  const text = input.trim();
  if (IPV4.test(text)) return parseIPv4(text);
  const value = parseIPv6(text);
  return value === undefined || value >> 32n === 0xffffn ? undefined : addressOf('IPv6', value);
}

/** Reads every text that is an address, and leaves out the rest. */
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

export const toHex = ({ family, value }: Address): string => value.toString(16).padStart(hostLength(family) / 4, '0');

/** The name of an address's VipBinding: IPv4 as it is, IPv6 expanded, with dashes. */
export const bindingName = (address: Address): string =>
  address.family === 'IPv4' ? address.text : toHex(address).replace(/(.{4})(?!$)/g, '$1-');

export const addressOfBinding = (name: string): Address | undefined => parseAddress(name.replaceAll('-', ':'));
