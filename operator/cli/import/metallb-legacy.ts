/** Turns the formats of MetalLB before 0.13 into today's resources. */
import * as z from 'zod';
import type { FieldPath } from '../../api/values/documents.ts';
import { listOf, metadata } from './fields.ts';
import type { InputObject } from './source.ts';
import { scalar } from './translation.ts';

/** Where a ConfigMap, Helm values or a Flux HelmRelease has the configuration. The empty path is the bare file. */
const CONFIG_PATHS: FieldPath[] = [
  ['data', 'config'],
  ['configInline'],
  ['metallb', 'configInline'],
  ['spec', 'values', 'configInline'],
  [],
];

/** The legacy field names whose current name is not simply their camel-case form. */
const RENAMED: Record<string, string> = {
  'my-asn': 'myASN',
  'peer-asn': 'peerASN',
  'router-id': 'routerID',
  'ebgp-multihop': 'ebgpMultiHop',
  'avoid-buggy-ips': 'avoidBuggyIPs',
  localpref: 'localPref',
};

type LegacyFields = Record<string, unknown>;

const fields = z.record(z.string(), z.unknown());
const configSchema = z.object({
  'address-pools': listOf(fields),
  peers: listOf(fields),
  'bfd-profiles': listOf(fields),
  'bgp-communities': z.record(z.string(), scalar).nullish(),
});
const poolSchema = z.object({
  metadata,
  spec: z.looseObject({ protocol: z.enum(['layer2', 'bgp']), bgpAdvertisements: listOf(fields) }),
});

/** Converts legacy field names to the current ones, at any depth. Keys under `matchLabels` are labels, and stay. */
function renamed<T>(value: T): T {
  if (Array.isArray(value)) return value.map(renamed) as T;
  if (typeof value !== 'object' || !value) return value;
  const entries = Object.entries(value as LegacyFields).map(([key, inner]) => {
    const name = Object.hasOwn(RENAMED, key)
      ? RENAMED[key]
      : key.replace(/-(.)/g, (_, letter: string) => letter.toUpperCase());
    return [name, name === 'matchLabels' ? inner : renamed(inner)];
  });
  return Object.fromEntries(entries) as T;
}

/** Splits a legacy AddressPool, which embeds its advertisements, into an IPAddressPool and separate advertisements. */
function splitPool(source: InputObject): InputObject[] {
  const pool = source.read(poolSchema);
  const { protocol, bgpAdvertisements, ...spec } = pool.spec;
  const advertisements = protocol === 'bgp' && bgpAdvertisements.length > 0 ? bgpAdvertisements : [{}];
  const kind = protocol === 'bgp' ? 'BGPAdvertisement' : 'L2Advertisement';
  return [
    { ...pool, kind: 'IPAddressPool', spec },
    ...advertisements.map((each) => ({ ...pool, kind, spec: { ...each, ipAddressPools: [pool.metadata.name] } })),
  ].map((object) => source.standIn([], object));
}

function resourcesOf(config: InputObject): InputObject[] {
  const given = config.read(configSchema);
  const convert = (list: 'address-pools' | 'peers' | 'bfd-profiles', kind: string): InputObject[] =>
    given[list].map(({ name, ...spec }, index) =>
      config.standIn([list, index], {
        kind,
        metadata: { name: list === 'peers' ? `peer${index + 1}` : name },
        spec: renamed(spec),
      }),
    );
  const communities = Object.entries(given['bgp-communities'] ?? {}).map(([name, value]) => ({ name, value }));
  return [
    ...convert('address-pools', 'AddressPool').flatMap(splitPool),
    ...convert('peers', 'BGPPeer'),
    ...convert('bfd-profiles', 'BFDProfile'),
    config.standIn(['bgp-communities'], { kind: 'Community', metadata: { name: 'all' }, spec: { communities } }),
  ];
}

function configIn(source: InputObject): InputObject | undefined {
  const hasPools = (value: unknown): boolean =>
    typeof value === 'string'
      ? value.includes('address-pools')
      : typeof value === 'object' && !!value && 'address-pools' in value;
  const place = CONFIG_PATHS.find((path) => hasPools(source.at(path)));
  return place && source.inner(place);
}

/**
 * Converts the legacy objects among the sources. A legacy configuration is skipped if there are IPAddressPools: a
 * MetalLB that reads those ignores it, and it is often left behind.
 */
export function modernize(sources: InputObject[]): InputObject[] {
  const isConverted = sources.some(({ kind }) => kind === 'IPAddressPool');
  return sources.flatMap((source) => {
    if (source.kind === 'AddressPool') return splitPool(source);
    const config = configIn(source);
    if (!config) return source;
    if (!isConverted) return resourcesOf(config);
    config.leaveOut('as it has the old format, and there are IPAddressPools');
    return [];
  });
}
