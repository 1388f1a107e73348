/** Translates the ConfigMap of kube-vip's cloud provider. */
import * as z from 'zod';
import { formatRange, parseRange, type Range } from '../../api/values/address.ts';
import { Kinds } from '../../api/kinds.ts';
import { SYSTEM_NAMESPACE } from '../../api/names.ts';
import type { PoolSpec } from '../../api/pool.ts';
import type { FieldPath } from '../../api/values/documents.ts';
import { parseList } from '../../api/values/text.ts';
import { intersect, merge, subtract } from '../../lib/intervals.ts';
import { same } from '../../lib/same.ts';
import { translateBgp } from './kube-vip-bgp.ts';
import { environmentsIn } from './kube-vip-environment.ts';
import { translateServices } from './kube-vip-services.ts';
import { interfaceOf, nodesOf, notesOnTheRest, translateClasses, translateControlPlane } from './kube-vip-settings.ts';
import type { InputObject } from './source.ts';
import { endsOf, type Importer, poolEntry, scalar, type Translation } from './translation.ts';
import { orAbsent } from '../../lib/or-absent.ts';

const GLOBAL = 'global';
const [DHCP, DHCP_V6] = ['0.0.0.0/32', '::/128'];
const POOL_KEY = /^(cidr|range)-(.+)$/;
const SKIP_ENDS = 'skip-end-ips-in-cidr';

const configSchema = z.record(z.string(), scalar.nullable());
/** Where a ConfigMap has the pools, and where the HelmRelease of the cloud provider has them. */
const CONFIG_PATHS: Record<string, FieldPath> = { ConfigMap: ['data'], HelmRelease: ['spec', 'values', 'cm', 'data'] };

/** Whether a pool entry contains an IPv4 address that ends in .0 or .255, which kube-vip never hands out. */
function hasBuggyAddress(entry: string): boolean {
  const { family, first, last } = parseRange(entry)!;
  return family === 'IPv4' && (first % 256n === 0n || (last + 1n) / 256n > first / 256n);
}

/** Removes the addresses of the namespaces' pools from the global pool, since pools may not overlap. */
function trimGlobalPool({ pools, notes }: Translation): void {
  const global = pools.find(({ name, spec }) => name === GLOBAL && spec.addresses);
  const rangesOf = (entries: string[] = []): Range[] => entries.map((entry) => parseRange(entry)!);
  const others = rangesOf(pools.flatMap((pool) => (pool === global ? [] : (pool.spec.addresses ?? []))));
  const left = global?.spec.addresses?.flatMap((entry) => {
    const range = parseRange(entry)!;
    const holes = merge(others.filter(({ family }) => family === range.family));
    if (intersect([range], holes).length === 0) return entry;
    return subtract([range], holes).map((part) => formatRange({ ...part, family: range.family }));
  });
  if (!global || !left || same(left, global.spec.addresses)) return;
  notes.push(
    `pool ${GLOBAL} leaves out the addresses that are also a namespace's; other Services that have one keep it`,
  );
  if (left.length > 0) global.spec.addresses = left;
  else pools.splice(pools.indexOf(global), 1);
}

function notesOn(key: string, value: string | null): string[] {
  if (POOL_KEY.test(key) || key === SKIP_ENDS || key.startsWith('interface-')) return [];
  if (key === 'search-order')
    return value === 'desc' ? ['search-order has no equivalent; Berth hands out the lowest free address'] : [];
  if (!key.startsWith('allow-share-')) return [`${key} has no equivalent`];
  return value === 'true'
    ? [`${key} has no equivalent; Services that share an address keep it, and new ones need berth.dev/sharing-key`]
    : [];
}

function translateConfig(source: InputObject, { pools, notes }: Translation): void {
  const config = source.read(configSchema);
  notes.push(...Object.entries(config).flatMap(([key, value]) => notesOn(key, value)));
  const keys = Object.keys(config)
    .filter((key) => POOL_KEY.test(key))
    .sort();
  for (const key of keys.sort((a, b) => Number(b.endsWith(`-${GLOBAL}`)) - Number(a.endsWith(`-${GLOBAL}`)))) {
    const [, form, scope = ''] = POOL_KEY.exec(key)!;
    const overriding = form === 'range' && [`cidr-${scope}`, `cidr-${GLOBAL}`].find((other) => other in config);
    const entries = parseList(config[key] ?? '').map((text) =>
      poolEntry(text, (cause) => source.refuse([key], `${key}: ${cause}`)),
    );
    const addresses = entries.filter((entry) => ![DHCP, DHCP_V6].includes(entry));
    if (overriding) notes.push(`${key} is left out, as kube-vip uses ${overriding} in its place`);
    if (entries.includes(DHCP_V6)) notes.push(`${key} asks for DHCPv6, which Berth does not have`);
    if (entries.length === 0) notes.push(`${key} is empty`);
    if (overriding) continue;
    const common: PoolSpec = {
      interface: (config[`interface-${scope}`] ?? config[`interface-${GLOBAL}`])?.trim() || undefined,
      ...(scope !== GLOBAL && { priority: 0, namespaces: [scope] }),
    };
    if (entries.includes(DHCP))
      pools.push({ name: addresses[0] ? `${scope}-dhcp` : scope, spec: { dhcp: {}, ...common } });
    if (addresses.length === 0) continue;

    const exclude =
      form === 'cidr' && config[SKIP_ENDS] === 'true'
        ? addresses.filter((entry) => !entry.includes(':')).flatMap(endsOf)
        : [];
    const spec: PoolSpec = {
      addresses,
      exclude: orAbsent(exclude),
      avoidBuggyIPs: addresses.some(hasBuggyAddress) || undefined,
      ...common,
    };
    // Pools may not overlap, so namespaces with the same addresses share one pool.
    const twin = pools.find(
      (pool) => String(pool.spec.addresses) === String(addresses) && pool.spec.interface === spec.interface,
    );
    if (twin) twin.spec.namespaces?.push(scope);
    else pools.push({ name: scope, spec });
  }
  if (pools.length > 1 && pools[0]?.name === GLOBAL)
    notes.push(`a namespace whose own pool is full goes on to pool ${GLOBAL}, where kube-vip would leave it waiting`);
}

function translate(sources: InputObject[]): Translation {
  const translation: Translation = { pools: [], peers: [], notes: [] };
  const [first, second] = sources.flatMap((source) => {
    const place = CONFIG_PATHS[source.kind];
    return place && Object.keys(source.at(place) ?? {}).some((key) => POOL_KEY.test(key)) ? source.inner(place) : [];
  });
  second?.refuse([], 'a second ConfigMap has pools, and kube-vip reads only one');
  if (first) translateConfig(first, translation);
  trimGlobalPool(translation);
  const environments = environmentsIn(sources);
  const announce = translateBgp(environments, translation);
  const controlPlane = translateControlPlane(environments, translation.notes);
  translateServices(sources, { controlPlane, classes: translateClasses(environments, translation.notes) }, translation);
  const [link, nodeSelector] = [interfaceOf(environments), nodesOf(environments, translation.notes)];
  for (const { spec } of [...translation.pools, ...translation.peers]) spec.nodeSelector = nodeSelector;
  for (const { spec } of translation.pools) {
    spec.interface ??= link;
    if (!spec.dhcp) spec.announce = announce;
  }
  translation.notes.push(...notesOnTheRest(environments));
  return translation;
}

export const kubeVip: Importer = {
  queries: [
    // The cloud provider's ConfigMap has the first name in its manifest, and the second in its Helm chart.
    ...['kubevip', 'kube-vip-cloud-provider'].map((name) => ({
      kind: Kinds.configMap,
      fieldSelector: `metadata.name=${name}`,
    })),
    { kind: Kinds.daemonSet, optional: true },
    { kind: Kinds.service, optional: true },
    { kind: Kinds.pod, fieldSelector: `metadata.namespace=${SYSTEM_NAMESPACE}`, optional: true },
  ],
  expects: 'ConfigMap with addresses under a cidr- or range- key',
  translate,
};
