/** Translates the resources of Cilium's BGP control plane. */
import * as z from 'zod';
import type { Advertisement, PeerSpec } from '../../api/bgp.ts';
import { parsePrefixed } from '../../api/values/address.ts';
import { quote, tidy } from '../../api/values/text.ts';
import { parseCommunity } from '../../core/bgp/communities.ts';
import { matches } from '../../core/placement/selector.ts';
import { orAbsent } from '../../lib/or-absent.ts';
import { allOf, flag, listOf, type Note, number, objectOf, ofKind, selector, text, whole } from './fields.ts';
import { type InputObject, withoutEffect } from './source.ts';
import { passwordNote, scalar, type Translation } from './translation.ts';

const [CLUSTER, PEER, ADVERTISEMENT, POLICY] = [
  'CiliumBGPClusterConfig',
  'CiliumBGPPeerConfig',
  'CiliumBGPAdvertisement',
  'CiliumBGPPeeringPolicy',
] as const;
export const BGP_KINDS = [CLUSTER, PEER, ADVERTISEMENT, POLICY, 'CiliumBGPNodeConfigOverride'];

const routerSchema = z.object({
  name: scalar,
  peerAddress: text,
  peerASN: number,
  peerConfigRef: z.object({ name: scalar, ...withoutEffect('group', 'kind') }).nullish(),
});
const clusterSchema = objectOf({
  nodeSelector: selector.nullish(),
  bgpInstances: listOf(z.object({ localASN: whole(1), peers: listOf(routerSchema), ...withoutEffect('name') })),
});
const configSchema = objectOf({
  transport: z.object({ peerPort: number, sourceInterface: text }).nullish(),
  timers: z
    .object({ connectRetryTimeSeconds: number, holdTimeSeconds: number, keepAliveTimeSeconds: number })
    .nullish(),
  authSecretRef: text,
  gracefulRestart: z.object({ enabled: flag, restartTimeSeconds: number }).nullish(),
  ebgpMultihop: number,
  families: listOf(
    z.object({ afi: z.enum(['ipv4', 'ipv6']), safi: z.literal('unicast'), advertisements: selector.nullish() }),
  ),
});
const routeSchema = z.object({
  advertisementType: scalar,
  service: z
    .object({ addresses: listOf(scalar), aggregationLengthIPv4: number, aggregationLengthIPv6: number })
    .nullish(),
  selector: selector.nullish(),
  attributes: z
    .object({
      communities: z.object({ standard: listOf(scalar), wellKnown: listOf(scalar), large: listOf(scalar) }).nullish(),
      localPreference: number,
    })
    .nullish(),
});
const advertisementSchema = objectOf({ advertisements: listOf(routeSchema) });

const policySchema = objectOf({
  nodeSelector: selector.nullish(),
  virtualRouters: listOf(
    z.object({
      localASN: whole(1),
      exportPodCIDR: flag,
      serviceSelector: selector.nullish(),
      serviceAdvertisements: listOf(scalar),
      neighbors: listOf(
        z.object({
          peerAddress: scalar,
          peerASN: number,
          peerPort: number,
          eBGPMultihopTTL: number,
          authSecretRef: text,
          connectRetryTimeSeconds: number,
          holdTimeSeconds: number,
          keepAliveTimeSeconds: number,
          gracefulRestart: z.unknown().optional(),
        }),
      ),
    }),
  ),
});

type CiliumBgpConfig = z.infer<typeof configSchema>['spec'];

/** Converts each legacy, all-in-one CiliumBGPPeeringPolicy into the separate resources that replaced it. */
export function modernize(sources: InputObject[]): InputObject[] {
  return sources.flatMap((source) => {
    if (source.kind !== POLICY) return source;
    const { nodeSelector, virtualRouters } = source.read(policySchema).spec;
    return virtualRouters.flatMap((router, index) => {
      const labels = { [POLICY]: `${source.name}-${index + 1}` };
      const make = (kind: string, name: string, spec: object): InputObject =>
        source.standIn(['spec', 'virtualRouters', index], { kind, metadata: { name, labels }, spec });
      const nameOf = (position: number): string => `${labels[POLICY]}-${position + 1}`;
      const addresses = orAbsent(router.serviceAdvertisements) ?? ['LoadBalancerIP'];
      const advertisements = [
        ...(router.exportPodCIDR ? [{ advertisementType: 'PodCIDR' }] : []),
        ...(router.serviceSelector
          ? [{ advertisementType: 'Service', service: { addresses }, selector: router.serviceSelector }]
          : []),
      ];
      const peers = router.neighbors.map(({ peerAddress, peerASN }, position) => ({
        name: nameOf(position),
        peerAddress,
        peerASN,
        peerConfigRef: { name: nameOf(position) },
      }));
      const configs = router.neighbors.map((neighbor, position) => {
        const { connectRetryTimeSeconds, holdTimeSeconds, keepAliveTimeSeconds } = neighbor;
        return make(PEER, nameOf(position), {
          transport: { peerPort: neighbor.peerPort },
          timers: { connectRetryTimeSeconds, holdTimeSeconds, keepAliveTimeSeconds },
          authSecretRef: neighbor.authSecretRef,
          gracefulRestart: neighbor.gracefulRestart,
          ebgpMultihop: neighbor.eBGPMultihopTTL,
          families: ['ipv4', 'ipv6'].map((afi) => ({ afi, safi: 'unicast', advertisements: { matchLabels: labels } })),
        });
      });
      return [
        make(CLUSTER, source.name, { nodeSelector, bgpInstances: [{ localASN: router.localASN, peers }] }),
        make(ADVERTISEMENT, source.name, { advertisements }),
        ...configs,
      ];
    });
  });
}

function sessionOf({ transport, timers, gracefulRestart, ebgpMultihop, families }: CiliumBgpConfig): Partial<PeerSpec> {
  const seconds = (count?: number | null): string | undefined => (count ? `${count}s` : undefined);
  const keepalive = timers?.keepAliveTimeSeconds;
  return {
    port: transport?.peerPort && transport.peerPort !== 179 ? transport.peerPort : undefined,
    sourceInterface: transport?.sourceInterface || undefined,
    multihop: ebgpMultihop && ebgpMultihop > 1 ? ebgpMultihop : undefined,
    families: orAbsent(families.map(({ afi }) => (afi === 'ipv4' ? 'IPv4' : 'IPv6'))),
    // If only the keepalive time is set, use Cilium's default hold time of 90 s.
    holdTime: seconds(timers?.holdTimeSeconds ?? (keepalive && 90)),
    keepaliveTime: seconds(keepalive),
    connectTime: seconds(timers?.connectRetryTimeSeconds),
    restartTime: gracefulRestart?.enabled ? seconds(gracefulRestart.restartTimeSeconds) : undefined,
  };
}

function routesOf(source: InputObject, peers: string[]): Advertisement[] {
  return source.read(advertisementSchema).spec.advertisements.flatMap((route, index) => {
    const note: Note = (message) => source.note(['spec', 'advertisements', index], message);
    const kinds = route.advertisementType === 'Service' ? (route.service?.addresses ?? []) : [route.advertisementType];
    for (const kind of kinds.filter((each) => each !== 'LoadBalancerIP'))
      note(`the routes for ${kind} are left out, as Berth announces only its own addresses`);
    if (!kinds.includes('LoadBalancerIP')) return [];
    if (!route.selector || peers.length === 0) {
      note(`this advertisement is left out, as ${route.selector ? 'no peer selects it' : 'it has no selector'}`);
      return [];
    }
    const communities = Object.values(route.attributes?.communities ?? {})
      .flat()
      .flatMap((given) => {
        const whole32 = /^\d+$/.test(given) && `${Math.floor(Number(given) / 65_536)}:${Number(given) % 65_536}`;
        const parts = parseCommunity(whole32 || given);
        if (!parts) note(`the community ${quote(given)} is left out; add it by its numbers`);
        return parts?.join(':') ?? [];
      });
    return {
      peers,
      claimSelector: allOf(route.selector),
      communities: orAbsent(communities),
      localPref: route.attributes?.localPreference ?? undefined,
      aggregationLength: route.service?.aggregationLengthIPv4 ?? undefined,
      aggregationLengthV6: route.service?.aggregationLengthIPv6 ?? undefined,
    };
  });
}

export function translateBgp(
  sources: InputObject[],
  note: Note,
): Pick<Translation, 'peers'> & { advertisements: Advertisement[] } {
  const configs = new Map(ofKind(sources, PEER).map((source) => [source.name, source.read(configSchema).spec]));
  const clusters = ofKind(sources, CLUSTER);
  const peers = clusters.flatMap((source) => {
    const { nodeSelector, bgpInstances } = source.read(clusterSchema).spec;
    return bgpInstances.flatMap(({ localASN, peers: routers }) =>
      routers.flatMap(({ name: own, peerAddress, peerASN, peerConfigRef }) => {
        const address = parsePrefixed(peerAddress ?? '')?.address.text;
        const config = configs.get(peerConfigRef?.name ?? '');
        // Cilium's peer names are unique only within a BGP instance, so they may need a prefix.
        const isPlain = own.startsWith(source.name) || clusters.length * bgpInstances.length === 1;
        const name = (
          isPlain
            ? own
            : tidy([source.name, bgpInstances[1] ? `${localASN}` : ''])
                .concat(own)
                .join('-')
        ).toLowerCase();
        if (!address) source.note([], `peer ${own} is left out, as it has no valid peerAddress`);
        else if (peerConfigRef && !config)
          source.note([], `there is no ${PEER} ${quote(peerConfigRef.name)} in the input`);
        if (address && config?.authSecretRef) note(passwordNote(name, config.authSecretRef));
        const spec: PeerSpec = {
          address,
          asn: peerASN || undefined,
          dynamicAsn: peerASN ? undefined : 'External',
          localAsn: localASN,
          nodeSelector: allOf(nodeSelector ?? {}),
          passwordSecret: config?.authSecretRef || undefined,
          ...(config && sessionOf(config)),
        };
        return address ? { name, spec, selectors: config?.families.flatMap((each) => each.advertisements ?? []) } : [];
      }),
    );
  });
  const advertisements = ofKind(sources, ADVERTISEMENT).flatMap((source) => {
    const labels = source.read(advertisementSchema).metadata.labels ?? {};
    const selectingPeers = peers.filter(({ selectors }) => selectors?.some((each) => matches(each, labels)));
    return routesOf(
      source,
      selectingPeers.map(({ name }) => name),
    );
  });
  return { peers: peers.map(({ name, spec }) => ({ name, spec })), advertisements };
}
