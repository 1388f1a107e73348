/** Reads one BgpPeer. */
import type { PeerSpec } from '../../api/bgp.ts';
import { peerSpecSchema } from '../../api/schema/bgp.ts';
import {
  type Address,
  FAMILIES,
  type Family,
  isLinkLocal,
  parseAddress,
  parseRange,
  type Range,
} from '../../api/values/address.ts';
import { millisecondsOf, quote } from '../../api/values/text.ts';
import { BFD_DEFAULTS, SESSION_SECONDS } from './timings.ts';

/** The kernel's limit for a TCP MD5 key. */
const PASSWORD_BYTES = 80;

export interface BfdSettings {
  receiveMs: number;
  transmitMs: number;
  multiplier: number;
  passive: boolean;
}

export interface ParsedBgpPeer extends Pick<
  PeerSpec,
  'interface' | 'sourceInterface' | 'vrf' | 'multihop' | 'localAsn' | 'ttlSecurity'
> {
  /** Absent for an unnumbered session. */
  address?: Address;
  port: number;
  /** The router's ASN. Absent if any ASN other than `localAsn` is accepted. */
  asn?: number;
  families: Family[];
  source?: Range;
  routerId?: Address;
  /** `restart` is absent without graceful restart. */
  seconds: { hold: number; keepalive?: number; connect: number; restart?: number };
  bfd?: BfdSettings;
  /** The BgpPeer has no setting for graceful restart. */
  isRestartByDefault: boolean;
}

export function familiesOf({ families, address: text = '' }: PeerSpec): Family[] {
  const address = parseAddress(text);
  const usual = address && !isLinkLocal(address) ? [address.family] : FAMILIES;
  return FAMILIES.filter((family) => (families ?? usual).includes(family));
}

function readSeconds(spec: PeerSpec, errors: string[]): ParsedBgpPeer['seconds'] {
  const [hold = SESSION_SECONDS.hold, keepalive, connect = SESSION_SECONDS.connect, restart = SESSION_SECONDS.restart] =
    (['holdTime', 'keepaliveTime', 'connectTime', 'restartTime'] as const).map((field) => {
      const seconds = spec[field] ? millisecondsOf(spec[field]) / 1000 : undefined;
      const [least, most] = [field === 'holdTime' ? 3 : 1, field === 'restartTime' ? 4095 : 65_535];
      if (seconds === undefined || (seconds === 0 && field === 'holdTime')) return seconds;
      if (!Number.isInteger(seconds) || seconds < least || seconds > most)
        errors.push(`${field}: ${spec[field]} is not a whole number of seconds from ${least} to ${most}`);
      return seconds;
    });
  if (keepalive && keepalive * 2 > hold) errors.push(`keepaliveTime must be at most half of holdTime, ${hold}s`);
  return { hold, keepalive, connect, restart: spec.gracefulRestart === false ? undefined : restart };
}

function readBfd(bfd: NonNullable<PeerSpec['bfd']>, errors: string[]): BfdSettings {
  for (const field of ['echoMode', 'echoInterval', 'minimumTtl'] as const)
    if (bfd[field] !== undefined) errors.push(`bfd.${field} is not supported, as BIRD lacks it; remove it`);
  const msOf = (text = bfd.interval): number => {
    const ms = text ? millisecondsOf(text) : BFD_DEFAULTS.intervalMs;
    if (ms < 10 || ms > 60_000) errors.push(`bfd: ${text} is not between 10ms and 60s`);
    return ms;
  };
  const { multiplier = BFD_DEFAULTS.multiplier, passive = false } = bfd;
  return { receiveMs: msOf(bfd.receiveInterval), transmitMs: msOf(bfd.transmitInterval), multiplier, passive };
}

/** Returns the peer, or its errors. Repeats the API server's validation, which a static agent's file has not passed. */
export function readPeer(given: PeerSpec): ParsedBgpPeer | string[] {
  const { data: spec, error } = peerSpecSchema.safeParse(given);
  if (error) return error.issues.map(({ path, message }) => `${path.join('.')}: ${message}`);
  const errors: string[] = [];
  const read = <T>(field: 'address' | 'routerId' | 'sourceAddress', parse: (text: string) => T): T | undefined => {
    const value = spec[field] === undefined ? undefined : parse(spec[field]);
    if (spec[field] !== undefined && !value) errors.push(`${field}: ${quote(spec[field])} is not an address`);
    return value;
  };
  const [address, routerId] = [read('address', parseAddress), read('routerId', parseAddress)];
  const source = read('sourceAddress', parseRange);
  const faults: [boolean, string][] = [
    [spec.address === undefined && !spec.interface, 'set address, or interface for an unnumbered session'],
    [!spec.asn === !spec.dynamicAsn, 'set exactly one of asn and dynamicAsn'],
    [!!address && isLinkLocal(address) && !spec.interface, 'a link-local address needs interface too'],
    [address?.value === 0n, 'address must not be zero'],
    [!!spec.multihop && !!spec.interface, 'a router on an interface is one hop away; remove multihop'],
    [!!source && source.family !== (address?.family ?? 'IPv6'), "sourceAddress is not of the router's family"],
    [!!routerId && (routerId.family !== 'IPv4' || !routerId.value), 'routerId must be an IPv4 address, and not zero'],
  ];
  errors.push(...faults.flatMap(([isFault, message]) => (isFault ? message : [])));
  const { interface: link, sourceInterface, vrf, multihop, localAsn, ttlSecurity, port = 179 } = spec;
  const peer: ParsedBgpPeer = {
    address,
    interface: link,
    port,
    source,
    sourceInterface,
    routerId,
    vrf,
    multihop,
    localAsn,
    ttlSecurity,
    asn: spec.dynamicAsn === 'Internal' ? localAsn : spec.asn,
    families: familiesOf(spec),
    seconds: readSeconds(spec, errors),
    bfd: spec.bfd && readBfd(spec.bfd, errors),
    isRestartByDefault: spec.gracefulRestart === undefined && !spec.restartTime,
  };
  return errors.length > 0 ? [...new Set(errors)] : peer;
}

/**
 * How many seconds BIRD waits before it connects. If the previous BIRD's BFD times out after the new one has connected,
 * the router ends the new session and drops the routes that it had kept. BIRD shortens the wait by up to a quarter.
 */
export function connectDelayOf({ bfd, seconds }: ParsedBgpPeer): number {
  // The router may have asked for a longer interval, and most do by default.
  const intervalMs = Math.max(bfd?.transmitMs ?? 0, BFD_DEFAULTS.intervalMs);
  const detection = bfd && seconds.restart ? (intervalMs * bfd.multiplier) / 1000 : 0;
  return Math.max(1, Math.ceil(Math.min(detection * 1.5, (seconds.restart ?? 0) / 2)));
}

/** Removes the newline that `echo` leaves in a Secret, which no router has in its password. */
export const trimPassword = (text: string): string => text.replace(/\r?\n$/, '');

/** Why a password cannot be used. The reason never quotes the password. */
export function whyBadPassword(password: string): string | undefined {
  if (!password) return 'is empty';
  if (Buffer.byteLength(password) > PASSWORD_BYTES) return `is longer than ${PASSWORD_BYTES} bytes`;
  return /["\\\p{Cc}\ufffd]/u.test(password)
    ? 'has a double quote, a backslash or a control character, which BIRD cannot take'
    : undefined;
}
