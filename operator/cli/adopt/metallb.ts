/**
 * Hands Services over from MetalLB, and back. MetalLB stops announcing a Service once no advertisement selects it, but
 * goes on maintaining the Service's status.
 */
import * as z from 'zod';
import type { Kind } from '../../api/kinds.ts';
import type { Resource } from '../../api/kubernetes.ts';
import { Label } from '../../api/names.ts';
import type { Selector } from '../../api/pool.ts';
import { tidy } from '../../api/values/text.ts';
import { pathOf } from '../../kube/client.ts';
import { sleep } from '../../lib/waiting.ts';
import type { Connection } from '../connection.ts';
import { listOf, number, selectors } from '../import/fields.ts';
import { translateSources } from '../import/import.ts';
import { ADOPTED, audience, covers, unadopted } from '../import/metallb-audience.ts';
import { kindOf, metallb } from '../import/metallb.ts';
import { readCluster } from '../import/sources.ts';
import type { Balancer, MovingService } from './balancer.ts';
import { type ObjectChange, patching } from './changes.ts';

/** Time allowed for MetalLB's speakers to apply changed advertisements. There is no signal that all have done so. */
const SPEAKERS_MS = 3000;

const NOT_ADOPTED = { key: Label.adopt, operator: 'NotIn' as const, values: ['true'] };

const specSchema = z.object({
  ipAddressPools: listOf(z.string()),
  serviceSelectors: selectors,
  aggregationLength: number,
  aggregationLengthV6: number,
});

interface LiveAdvertisement {
  kind: Kind;
  metadata: Resource['metadata'];
  spec: z.infer<typeof specSchema>;
  /** The names of the pools that the advertisement covers, adopted or not. */
  pools: string[];
  /** Set if the advertisement cannot exclude a single Service, with the reason. */
  whyIndivisible?: string;
}

const leavesOutAdopted = ({ matchExpressions }: Selector): boolean =>
  !!matchExpressions?.some(({ key }) => key === Label.adopt);

const selectorsFor = ({ serviceSelectors }: LiveAdvertisement['spec']): Selector[] =>
  (serviceSelectors[0] ? serviceSelectors : [{}]).map((each) =>
    leavesOutAdopted(each) ? each : { ...each, matchExpressions: [...(each.matchExpressions ?? []), NOT_ADOPTED] },
  );

/**
 * Why an advertisement cannot exclude a single Service. A dry-run patch shows whether this release of MetalLB has
 * `serviceSelectors`, since the API server drops unknown fields.
 */
async function whyIndivisible(
  { client }: Connection,
  { kind, metadata, spec }: LiveAdvertisement,
): Promise<string | undefined> {
  const name = `${kind.kind} ${metadata.name}`;
  if ((spec.aggregationLength ?? 32) !== 32 || (spec.aggregationLengthV6 ?? 128) !== 128)
    return `${name} aggregates its routes`;
  const tried = await client.json<{ spec?: { serviceSelectors?: unknown } }>({
    method: 'PATCH',
    path: `${pathOf(kind, metadata)}?dryRun=All`,
    contentType: 'application/merge-patch+json',
    body: { spec: { serviceSelectors: selectorsFor(spec) } },
  });
  return tried.spec?.serviceSelectors ? undefined : `${name} has no serviceSelectors in this release of MetalLB`;
}

async function advertisementsIn(connection: Connection): Promise<LiveAdvertisement[]> {
  const pools = await connection.list(kindOf('IPAddressPool'));
  const found: LiveAdvertisement[] = [];
  for (const kind of ['L2Advertisement', 'BGPAdvertisement'].map(kindOf))
    for (const { metadata, spec = {} } of (await connection.list(kind)) as (Resource & { spec?: object })[]) {
      const scope = z.object(audience).parse(spec);
      const names = pools.filter((pool) => covers(scope, pool.metadata)).map((pool) => pool.metadata.name);
      const advertisement = { kind, metadata, spec: specSchema.parse(spec), pools: names };
      found.push({ ...advertisement, whyIndivisible: await whyIndivisible(connection, advertisement) });
    }
  return found;
}

export async function findMetallb(connection: Connection): Promise<Balancer | undefined> {
  const { pools } = translateSources('metallb', await readCluster(connection, metallb.queries));
  if (pools.length === 0) return undefined;
  const advertisements = await advertisementsIn(connection);
  const namesOf = (movers: MovingService[]): string[] =>
    tidy(movers.flatMap((mover) => mover.pools.map(({ name }) => name)));
  const advertisementsOf = (names: string[]): LiveAdvertisement[] =>
    advertisements.filter((each) => each.pools.some((name) => names.includes(name)));

  /**
   * Patches the advertisements that cannot select Services: lists their pools by name, and adds or removes the
   * `ADOPTED` suffix that makes MetalLB skip a pool.
   */
  const marking = (movers: MovingService[], isMarked: boolean): ObjectChange[] => {
    const names = namesOf(movers);
    return advertisementsOf(names).flatMap(({ kind, metadata, spec, pools: covered, whyIndivisible: why }) => {
      const listed = spec.ipAddressPools;
      const ipAddressPools = tidy([...listed.map(unadopted), ...covered]).map((name) =>
        (names.includes(name) ? isMarked : listed.includes(name + ADOPTED)) ? name + ADOPTED : name,
      );
      return why ? patching(kind, metadata, { spec: { ipAddressPools, ipAddressPoolSelectors: null } }) : [];
    });
  };
  const speakers = { what: "MetalLB's speakers", until: () => sleep(SPEAKERS_MS) };
  return {
    name: 'MetalLB',
    pools,
    whyIndivisible: ({ name }) => advertisementsOf([name]).find((each) => each.whyIndivisible)?.whyIndivisible,
    prepare: (movers) =>
      advertisementsOf(namesOf(movers)).flatMap(({ kind, metadata, spec, whyIndivisible: why }) =>
        why || (spec.serviceSelectors[0] && spec.serviceSelectors.every(leavesOutAdopted))
          ? []
          : patching(kind, metadata, { spec: { serviceSelectors: selectorsFor(spec) } }),
      ),
    letGo: (movers) => [{ changes: marking(movers, true) }],
    takeBack: (movers) => [{ changes: marking(movers, false), wait: speakers }],
    stillAnsweringAdvice: 'see whether something has undone the change of its advertisements',
  };
}
