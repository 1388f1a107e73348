/** The sets and maps of the table `inet berth`. Most exist once for each family, with the suffix 4 or 6. */
import { FAMILIES, type Family } from '../../../../api/values/address.ts';
import { compare, meta, type Rule } from '../../../linux/nftables/expressions.ts';
import { NFPROTO } from '../../../linux/netlink.ts';
import { elementOf, type SetType, Type, type Value, type NftVerdict } from '../../../linux/nftables/sets.ts';
import { Like, typeOf } from '../../../linux/nftables/typeof.ts';
import { clientsOf } from '../affinity-rules.ts';
import { IP } from '../fields.ts';
import { LAST_HOPS, type SetElement } from '../table-sets.ts';
import { pinsOf } from './pins.ts';

const NFT_META_NFPROTO = 15;

export const named = (family: Family, name: string): string => `${name}${family.slice(-1)}`;

export const isOfFamily = (family: Family): Rule => compare(meta(NFT_META_NFPROTO, Type.byte), '==', NFPROTO[family]);

/**
 * Prepares the rules of a chain that only one family reaches. `nft` needs a family test to print a rule that reads the
 * IP header.
 */
export const ofFamily = (family: Family, rules: Rule[]): Rule[] =>
  rules.map((rule) => (rule.some(({ usesIpHeader }) => usesIpHeader) ? [...isOfFamily(family), ...rule] : rule));

const twoHashes = { key: [Type.word, Type.word], description: typeOf([Like.word, Like.word]) };
/** `flows` is larger than any conntrack table of usual size, and takes memory only for what it holds. */
const MOST = { flows: 64 << 16, others: 4 << 16 };

const SHARED = {
  links: { key: [Type.link] },
  // The links whose fragments are reassembled before they are handed over.
  reassembling_links: { key: [Type.link] },
  own_macs: { key: [Type.mac] },
  peers: { key: [Type.mac] },
  // own-flow-rules.ts fills these three.
  flows: { ...twoHashes, timeoutSeconds: 180, dynamicSize: MOST.flows, sweepSeconds: 10 },
  opening: { ...twoHashes, timeoutSeconds: 30, dynamicSize: MOST.others, sweepSeconds: 5 },
  closed: { ...twoHashes, timeoutSeconds: 40, dynamicSize: MOST.flows, sweepSeconds: 10 },
  fragments: {
    key: twoHashes.key,
    value: [Type.mark],
    description: typeOf([Like.word, Like.word], [Like.mark]),
    timeoutSeconds: 2,
    dynamicSize: MOST.others,
  },
} satisfies Record<string, SetType>;

function familySetsOf(family: Family) {
  const { quotedProtocolAt, quotedPortAt } = IP[family];
  const listener = [Type[family], Type.protocol, Type.port];
  // nft reads the fields that an ICMP error quotes as raw integers, so they have other types than a listener's.
  const quoted = [Type[family], Type.byte, Type.short];
  const likeQuoted = [
    Like[family],
    Like.bytesAt('transport', quotedProtocolAt, 1),
    Like.bytesAt('transport', quotedPortAt, 2),
  ];
  return {
    sources: { key: listener, value: 'verdict' },
    routed: { key: listener },
    routes: { key: listener, value: 'verdict' },
    error_routes: { key: quoted, value: 'verdict', description: typeOf(likeQuoted, [Like.verdict]) },
    hops: { key: listener, value: [Type.mark] },
    error_hops: { key: quoted, value: [Type.mark], description: typeOf(likeQuoted, [Like.mark]) },
    egress_replies: { key: [Type[family]], value: 'verdict' },
    learning_links: { key: [Type.link], value: 'verdict' },
    last_hops: LAST_HOPS,
    pins: pinsOf(family),
    clients: clientsOf(family),
  } satisfies Record<string, SetType>;
}

export const INGRESS_SETS: Record<string, SetType> = {
  ...SHARED,
  ...Object.fromEntries(
    FAMILIES.flatMap((family) =>
      Object.entries(familySetsOf(family)).map(([name, type]) => [named(family, name), type]),
    ),
  ),
};

export const sharedElement = (set: keyof typeof SHARED, key: Value[]): SetElement => [
  set,
  ...elementOf(SHARED[set], key),
];

export function ingressElement(
  family: Family,
  name: keyof ReturnType<typeof familySetsOf>,
  key: Value[],
  value?: Value[] | NftVerdict,
): SetElement {
  const set = named(family, name);
  return [set, ...elementOf(INGRESS_SETS[set]!, key, value)];
}
