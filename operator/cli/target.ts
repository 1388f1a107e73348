/** Parses a command's target, written as in kubectl, such as `svc/NAME`. */
import type { LoadBalancerClaim } from '../api/claim.ts';
import { Kinds } from '../api/kinds.ts';
import { gatewayClaimName, podClaimName } from '../api/names.ts';
import { type Address, parseAddress } from '../api/values/address.ts';
import { quote } from '../api/values/text.ts';
import type { Connection } from './connection.ts';

/** The accepted spellings of each kind of target. Messages use the first. */
const WORDS = {
  service: ['svc', 'service', 'services'],
  // A GameServer, of Agones or of kruise-game, has the name of its pod.
  pod: ['pod', 'po', 'pods', 'gs', 'gameserver', 'gameservers'],
  gateway: ['gateway', 'gateways', 'gtw', 'gw'],
  claim: ['lbc', 'claim', 'loadbalancerclaim', 'loadbalancerclaims'],
  node: ['node', 'no', 'nodes'],
  namespace: ['namespace', 'ns', 'namespaces'],
  pool: ['pool', 'pools'],
  set: ['set', 'gss', 'gameserverset', 'fleet'],
};

type TargetKind = keyof typeof WORDS;
export type NamedTarget<K extends TargetKind = TargetKind> = { kind: K; name: string };

export const WITH_CLAIM = ['service', 'pod', 'gateway', 'claim'] as const;
export const ADOPTABLE = ['service', 'namespace', 'pool'] as const;

export function readNamed<K extends TargetKind>(
  words: string[],
  kinds: readonly K[],
  ...others: string[]
): NamedTarget<K> {
  const [word = '', name, ...rest] = words.join('/').split('/');
  const kind = kinds.find((each) => WORDS[each].includes(word.toLowerCase()));
  if (kind && name && rest.length === 0) return { kind, name };
  const forms = [...kinds.map((each) => `${WORDS[each][0]}/NAME`), ...others];
  throw new Error(`${quote(words.join(' '))} is none of ${forms.slice(0, -1).join(', ')} and ${forms.at(-1)}`);
}

export function readTarget<K extends TargetKind>(words: string[], kinds: readonly K[]): NamedTarget<K> | Address {
  return parseAddress(words.join('/')) ?? readNamed(words, kinds, 'an address');
}

export function claimNameOf({ kind, name }: NamedTarget): string {
  if (kind === 'gateway') return gatewayClaimName(name);
  return kind === 'pod' ? podClaimName(name) : name;
}

export async function claimOf(
  { client, namespace }: Connection,
  { kind, name }: NamedTarget<(typeof WITH_CLAIM)[number]>,
): Promise<LoadBalancerClaim> {
  const claim = await client.get(Kinds.claim, { namespace, name: claimNameOf({ kind, name }) });
  if (claim?.status?.addresses) return claim;
  const target = `${WORDS[kind][0]}/${name}`;
  throw new Error(`${quote(target)} has no address of Berth's in namespace ${namespace}; berth explain says why`);
}
