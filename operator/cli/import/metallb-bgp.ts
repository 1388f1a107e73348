/** Translates MetalLB's BGPPeers, BFDProfiles, BGPAdvertisements and Communities. */
import * as z from 'zod';
import type { Advertisement, PeerSpec } from '../../api/bgp.ts';
import { parseAddress } from '../../api/values/address.ts';
import { quote } from '../../api/values/text.ts';
import { parseCommunity } from '../../core/bgp/communities.ts';
import {
  anyOf,
  flag,
  listOf,
  type metadata,
  type Note,
  number,
  objectOf,
  ofKind,
  selectors,
  text,
  whole,
} from './fields.ts';
import { audience, covers, withoutAdoption } from './metallb-audience.ts';
import { type InputObject, withoutEffect } from './source.ts';
import { MULTIHOP, passwordNote, scalar, type Translation } from './translation.ts';
import { orAbsent } from '../../lib/or-absent.ts';

export const BGP_KINDS = ['BGPAdvertisement', 'BGPPeer', 'BFDProfile', 'Community'];

const UNITS = { h: 3600, m: 60, s: 1, ms: 0.001 };

/** Schema for a Go duration such as 1m30s, rounded up to seconds. Zero stands for the default. */
const duration = z
  .string()
  .regex(/^(\d+(\.\d+)?(ms|h|m|s))+$/, 'expected a duration, like 90s')
  .transform((text) => {
    const parts = [...text.matchAll(/([\d.]+)(ms|h|m|s)/g)];
    const seconds = parts.reduce((sum, [, count, unit]) => sum + Number(count) * UNITS[unit as keyof typeof UNITS], 0);
    return seconds > 0 ? `${Math.ceil(seconds)}s` : undefined;
  })
  .nullish();
const peerSchema = objectOf({
  myASN: whole(1),
  localASN: number,
  peerASN: number,
  dynamicASN: z.enum(['internal', 'external', '']).nullish(),
  peerAddress: text,
  interface: text,
  peerPort: number,
  sourceAddress: text,
  routerID: text,
  holdTime: duration,
  keepaliveTime: duration,
  connectTime: duration,
  nodeSelectors: selectors,
  password: text.transform(Boolean).optional(),
  passwordSecret: z.object({ name: text, ...withoutEffect('namespace') }).nullish(),
  bfdProfile: text,
  ebgpMultiHop: flag,
  vrf: text,
  dualStackAddressFamily: flag,
  // Berth offers graceful restart without being asked, and MetalLB itself ignores `disableMP`.
  ...withoutEffect('enableGracefulRestart', 'disableMP'),
});

const profileSchema = objectOf({
  receiveInterval: number,
  transmitInterval: number,
  detectMultiplier: number,
  passiveMode: flag,
  echoMode: flag,
  echoInterval: number,
  minimumTtl: number,
});

const advertisementSchema = objectOf({
  ...audience,
  aggregationLength: number,
  aggregationLengthV6: number,
  localPref: number,
  communities: listOf(scalar),
  peers: listOf(scalar),
});

const communitySchema = objectOf({ communities: listOf(z.object({ name: scalar, value: scalar })) });

function bfdOf({ metadata: { name }, spec }: z.infer<typeof profileSchema>, note: Note): PeerSpec['bfd'] {
  for (const field of ['echoMode', 'echoInterval', 'minimumTtl'] as const)
    if (spec[field]) note(`BFDProfile ${name}: ${field} is left out, as BIRD lacks it`);
  const [receiveInterval, transmitInterval] = [spec.receiveInterval, spec.transmitInterval].map((ms) =>
    ms ? `${ms}ms` : undefined,
  );
  return {
    ...(receiveInterval === transmitInterval ? { interval: receiveInterval } : { receiveInterval, transmitInterval }),
    multiplier: spec.detectMultiplier || undefined,
    passive: spec.passiveMode || undefined,
  };
}

export function peersOf(sources: InputObject[], note: Note): Translation['peers'] {
  const profiles = new Map(
    ofKind(sources, 'BFDProfile').map((source) => {
      const profile = source.read(profileSchema);
      return [profile.metadata.name, bfdOf(profile, note)];
    }),
  );
  const names = new Set<string>();
  return ofKind(sources, 'BGPPeer').map((source) => {
    const { metadata: own, spec: theirs } = source.read(peerSchema);
    const { name } = own;
    if (names.size === names.add(name).size) source.refuse(['metadata', 'name'], `a second BGPPeer is named ${name}`);
    if (theirs.bfdProfile && !profiles.has(theirs.bfdProfile))
      source.note(
        ['spec', 'bfdProfile'],
        `there is no BFDProfile ${quote(theirs.bfdProfile)} in the input, so BgpPeer ${name} has no bfd`,
      );
    if (theirs.peerAddress && !parseAddress(theirs.peerAddress))
      source.refuse(['spec', 'peerAddress'], `${quote(theirs.peerAddress)} is not an address`);
    const passwordSecret = theirs.passwordSecret?.name || (theirs.password ? `${name}-password` : undefined);
    if (passwordSecret) note(passwordNote(name, passwordSecret));
    const spec: PeerSpec = {
      address: parseAddress(theirs.peerAddress ?? '')?.text,
      interface: theirs.interface || undefined,
      port: theirs.peerPort && theirs.peerPort !== 179 ? theirs.peerPort : undefined,
      asn: theirs.peerASN || undefined,
      dynamicAsn: theirs.dynamicASN
        ? ({ internal: 'Internal', external: 'External' } as const)[theirs.dynamicASN]
        : undefined,
      localAsn: theirs.localASN || theirs.myASN,
      nodeSelector: anyOf('nodeSelectors', withoutAdoption(theirs.nodeSelectors), (message) =>
        note(`BgpPeer ${name}: ${message}`),
      ),
      families: theirs.dualStackAddressFamily ? ['IPv4', 'IPv6'] : undefined,
      sourceAddress: theirs.sourceAddress || undefined,
      routerId: theirs.routerID || undefined,
      multihop: theirs.ebgpMultiHop && !theirs.interface ? MULTIHOP : undefined,
      vrf: theirs.vrf || undefined,
      passwordSecret,
      holdTime: theirs.holdTime ?? (theirs.keepaliveTime ? `${3 * parseInt(theirs.keepaliveTime)}s` : undefined),
      keepaliveTime: theirs.keepaliveTime ?? undefined,
      connectTime: theirs.connectTime ?? undefined,
      bfd: profiles.get(theirs.bfdProfile ?? ''),
    };
    return { name, spec };
  });
}

/** Returns a function that gives the BGP advertisements of a pool. */
export function advertisementsFor(
  sources: InputObject[],
): (pool: z.infer<typeof metadata>, note: Note) => Advertisement[] {
  const aliases = new Map(
    ofKind(sources, 'Community').flatMap((source) =>
      source.read(communitySchema).spec.communities.map(({ name, value }) => [name, value] as const),
    ),
  );
  const all = ofKind(sources, 'BGPAdvertisement').map((source) => {
    const { spec } = source.read(advertisementSchema);
    for (const peer of spec.peers.filter((each) => ofKind(sources, 'BGPPeer').every(({ name }) => name !== each)))
      source.note(['spec', 'peers'], `there is no BGPPeer ${quote(peer)} in the input, so no route goes to it`);
    const communities = spec.communities.map(
      (given, index) =>
        parseCommunity(aliases.get(given) ?? given)?.join(':') ??
        source.refuse(
          ['spec', 'communities', index],
          `${quote(given)} is no community, nor the name of one in the input`,
        ),
    );
    return { ...spec, communities };
  });
  return (pool, note) =>
    all
      .filter((spec) => covers(spec, pool))
      .map((spec) => ({
        peers: orAbsent(spec.peers),
        nodeSelector: anyOf('nodeSelectors', spec.nodeSelectors, note),
        claimSelector: anyOf('serviceSelectors', withoutAdoption(spec.serviceSelectors), note),
        communities: orAbsent(spec.communities),
        localPref: spec.localPref || undefined,
        aggregationLength: spec.aggregationLength && spec.aggregationLength !== 32 ? spec.aggregationLength : undefined,
        aggregationLengthV6:
          spec.aggregationLengthV6 && spec.aggregationLengthV6 !== 128 ? spec.aggregationLengthV6 : undefined,
      }));
}
