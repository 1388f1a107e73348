/** Reads a claim's proxy settings, and decides which policy is in force. */
import type { ActiveListener, ClaimSpec, Listener, Policy } from '../../api/claim.ts';
import type { Verdict } from '../../api/conditions.ts';
import { firstFew, parseBoolean, parseChoice, parseHostname, quote } from '../../api/values/text.ts';

type Cookie = NonNullable<Policy['cookie']>;

const FLAGS = ['nocache', 'indirect', 'postonly'] as const;
const KEYS = ['cookie-name', 'mode', 'domain', ...FLAGS] as const;
const MODES = ['insert', 'rewrite', 'prefix'] as const;
const METHODS = 'the methods are SourceBased and LbCookie';
const FORBIDDEN = /[\s=&"'\\#]/;
/** RFC 6265's token, without the forbidden characters. */
const COOKIE_NAME = /^[\w!$%*+.^`|~-]{1,128}$/;

export const isHttp = ({ protocol, appProtocol }: Listener | ActiveListener): boolean =>
  protocol.includes('TCP') && appProtocol?.toLowerCase() === 'http';

function readPairs(text: string, errors: string[]): Map<(typeof KEYS)[number], string> {
  const pairs = new Map<(typeof KEYS)[number], string>();
  const seen = new Set<string>();
  for (const entry of text.split(',').filter((each) => each.trim())) {
    const [name = '', ...rest] = entry.split('=');
    const [key, value] = [parseChoice(name, KEYS), rest.join('=').trim()];
    const refuse = (why: string): void => void errors.push(`stickiness-params: ${why}`);
    if (!key) refuse(`${quote(name.trim())} is unknown; the keys are ${KEYS.join(', ')}`);
    else if (seen.has(key)) refuse(`${key} is given twice`);
    else if (!value) refuse(`${key} has no value; write key=value`);
    else if (FORBIDDEN.test(value)) refuse(`${key}: ${quote(value)} has a space or one of = & " ' \\ #`);
    else pairs.set(key, value);
    if (key) seen.add(key);
  }
  return pairs;
}

function readCookie(params: string, errors: string[]): Cookie {
  const pairs = readPairs(params, errors);
  const refuse = (key: (typeof KEYS)[number], wanted: string): void =>
    void errors.push(`stickiness-params: ${key}: ${quote(pairs.get(key) ?? '')} is not ${wanted}`);
  const mode = parseChoice(pairs.get('mode') ?? 'insert', MODES);
  const cookie: Cookie = { name: pairs.get('cookie-name') ?? 'BERTH', mode: mode ?? 'insert' };
  if (!mode) refuse('mode', `one of ${MODES.join(', ')}`);
  if (!COOKIE_NAME.test(cookie.name)) refuse('cookie-name', 'a cookie name; use letters, digits, _ and -');
  if (cookie.mode !== 'insert' && !/cookie-name/i.test(params))
    errors.push(`stickiness-params: the mode ${mode} changes the application's cookie, so name it in cookie-name`);
  const domain = pairs.get('domain');
  if (domain && !parseHostname(domain.replace(/^\./, ''))) refuse('domain', 'a domain name');
  else if (domain) cookie.domain = domain.toLowerCase();
  for (const flag of FLAGS) {
    const value = parseBoolean(pairs.get(flag) ?? 'false');
    if (value === undefined) refuse(flag, 'true or false');
    if (value) cookie[flag] = true;
  }
  return cookie;
}

function readStickiness({ stickiness, listeners = [] }: ClaimSpec, errors: string[]): Policy {
  if (!stickiness) return {};
  const { method: text, params = '' } = stickiness;
  const method = parseChoice(text ?? '', ['SourceBased', 'LbCookie', 'AppCookie']);
  if (method === 'SourceBased') {
    if (params.trim()) errors.push('stickiness-params: SourceBased takes none; remove them');
    return { sourceBased: true };
  }
  if (text === undefined) errors.push(`stickiness-params needs a stickiness-method; ${METHODS}`);
  else if (!method) errors.push(`stickiness-method: ${quote(text)} is unknown; ${METHODS}`);
  else if (method === 'AppCookie') {
    const why =
      "it keeps a table on one node, which a failover loses; LbCookie with mode=prefix follows the application's cookie";
    errors.push(`stickiness-method: AppCookie is not supported, as ${why}; ${METHODS}`);
  } else if (!listeners.some(isHttp))
    errors.push('stickiness-method: LbCookie needs a TCP port with appProtocol: http');
  return { cookie: readCookie(params, errors) };
}

/** The policy is absent for a claim that needs no proxy. */
export function readPolicy(spec: ClaimSpec): { policy?: Policy; errors: string[] } {
  const errors: string[] = [];
  const policy = readStickiness(spec, errors);
  if (spec.proxyProtocol !== undefined) {
    policy.proxyProtocol = parseChoice(spec.proxyProtocol, ['v1', 'v2']);
    if (!policy.proxyProtocol) errors.push(`proxy-protocol: ${quote(spec.proxyProtocol)} is neither v1 nor v2`);
  }
  if (spec.hostname !== undefined) {
    policy.hostname = parseHostname(spec.hostname);
    if (!policy.hostname) errors.push(`hostname: ${quote(spec.hostname)} is not a DNS name like lb.example.com`);
  }
  if (spec.backend?.nodes) policy.healthCheck = spec.healthCheck ?? {};
  return { policy: spec.backend && Object.keys(policy).length > 0 ? policy : undefined, errors };
}

/** `refusal` is HAProxy's error for the policy in the record, if it has refused that. */
export function policyVerdict(errors: string[], refusal: string | undefined): Verdict {
  const stays = 'the last working policy stays in force';
  if (errors.length > 0)
    return { ok: false, reason: 'InvalidPolicy', message: `${firstFew(errors, 20).join('; ')}; ${stays}` };
  if (refusal) return { ok: false, reason: 'RefusedByHAProxy', message: `${refusal}; ${stays}` };
  return { ok: true, reason: 'PolicyAccepted', message: 'the proxy settings are valid' };
}
