/** Reads the values of flags and arguments. */
import { InvalidArgumentError } from 'commander';
import { parseAddress, parsePrefixed } from '../api/values/address.ts';
import { parseAsn, parseBoolean, parseChoice, parseList, parsePort } from '../api/values/text.ts';
import { orAbsent } from '../lib/or-absent.ts';

function parser<T>(parse: (text: string) => T | undefined, wanted: string): (text: string) => T {
  return (text) => {
    const value = parse(text);
    if (value === undefined) throw new InvalidArgumentError(`It must be ${wanted}.`);
    return value;
  };
}

export const port = parser(parsePort, 'a port from 1 to 65535');
export const flag = parser(parseBoolean, 'true or false');
/** Parses `ADDRESS`, `ADDRESS:PORT` or `[ADDRESS]:PORT`. */
export const client = parser((text) => {
  const [, host = text, portText] = /^\[(.+)](?::(.+))?$/.exec(text) ?? /^([^:]+):([^:]+)$/.exec(text) ?? [];
  const [from, number] = [parseAddress(host), parsePort(portText ?? '')];
  return from && (number ?? !portText) ? { address: from, port: number } : undefined;
}, 'an IP address, or one with a port, like 192.0.2.50:40000 or [2001:db8::50]:40000');
export const portWithProtocol = parser((text) => {
  const [portText = '', name, ...rest] = text.split('/');
  const [number, protocol] = [parsePort(portText), parseChoice(name ?? '', ['TCP', 'UDP', 'SCTP'])];
  return number && (protocol ?? name === undefined) && rest.length === 0 ? { port: number, protocol } : undefined;
}, 'a port, like 443 or 53/UDP');
export const cidrs = parser(
  (text) => (parseList(text).every(parsePrefixed) ? parseList(text) : undefined),
  'a comma list of CIDRs',
);
export const list = parser((text) => orAbsent(parseList(text)), 'a comma list');
export const positive = parser(
  (text) => (/^[1-9]\d{0,6}$/.test(text) ? Number(text) : undefined),
  'a positive whole number',
);
export const whole = parser((text) => (/^\d{1,7}$/.test(text) ? Number(text) : undefined), 'a whole number');
export const asn = parser(parseAsn, 'an AS number from 1 to 4294967295');
export const seconds = parser(
  (text) => (/^[1-9]\d{0,4}[sm]$/.test(text) ? parseInt(text) * (text.endsWith('m') ? 60 : 1) : undefined),
  'like 30s or 2m',
);
export const clusterName = parser(
  (text) => (/^[a-z\d][a-z\d.-]{0,62}$/.test(text) ? text : undefined),
  'up to 63 lower-case letters, digits, dots and dashes',
);
