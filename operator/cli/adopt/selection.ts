/** Decides which Services `berth adopt` moves for a target, and which cannot move. */
import { keyOf, type Service } from '../../api/kubernetes.ts';
import { LOAD_BALANCER_CLASS } from '../../api/names.ts';
import { isAdopted, shownAddresses } from '../../api/requests/service-request.ts';
import { quote, someOf } from '../../api/values/text.ts';
import { SetMap } from '../../lib/set-map.ts';
import { poolWith } from '../import/translation.ts';
import type { Snapshot } from '../snapshot.ts';
import type { ADOPTABLE, NamedTarget } from '../target.ts';
import type { Balancer, MovingService } from './balancer.ts';

export type AdoptTarget = NamedTarget<(typeof ADOPTABLE)[number]> & { namespace: string };

export interface AdoptSelection {
  /** The Services that move. `why` is set on a Service that was not requested, and says why it must move too. */
  movers: (MovingService & { why?: string })[];
  staying: { service: Service; why: string }[];
}

function isAskedFor({ service: { metadata }, pools }: MovingService, { kind, name, namespace }: AdoptTarget): boolean {
  if (kind === 'pool') return pools.some((pool) => pool.name === name);
  return kind === 'namespace' ? metadata.namespace === name : keyOf(metadata) === keyOf({ namespace, name });
}

function whyNot(
  { service, pools }: MovingService,
  balancer: Balancer,
  { inventory, members }: Snapshot,
): string | undefined {
  const addresses = shownAddresses(service);
  if (addresses.length === 0) return 'it has no address';
  for (const address of addresses) {
    const own = inventory.pools.listing(address);
    const spec = own?.spec ?? poolWith(address, pools)?.spec;
    if (!poolWith(address, pools)) return `${address.text} is in no pool of ${balancer.name}'s`;
    if (own && (own.fault || spec?.serviceForwarding !== 'KubeProxy'))
      return own.fault?.message ?? `pool ${own.name} needs serviceForwarding: KubeProxy until ${balancer.name} is gone`;
    const hasSession = members.some(({ sessions }) => sessions?.some(({ state }) => state === 'Established'));
    if (spec?.announce?.includes('BGP') && !hasSession)
      return `Berth has no BGP session, and a router takes only one from each address; take some nodes out of ${balancer.name}'s peers, and apply the BgpPeers of berth import`;
  }
  return undefined;
}

/** What ties a Service to others, so that they move together: a shared address, or a pool that moves as a whole. */
const tiesOf = ({ service, pools }: MovingService, balancer: Balancer): string[] => [
  ...shownAddresses(service).map(({ text }) => `it shares ${text}`),
  ...pools.flatMap((pool) => {
    const why = balancer.whyIndivisible(pool);
    return why ? `pool ${pool.name} moves as a whole, as ${why}` : [];
  }),
];

export function select(target: AdoptTarget, balancer: Balancer, snapshot: Snapshot, undo: boolean): AdoptSelection {
  const all = [...snapshot.services.values()]
    .filter(({ spec }) => spec.type === 'LoadBalancer')
    .map((service) => ({
      service,
      pools: shownAddresses(service).flatMap((address) => poolWith(address, balancer.pools) ?? []),
    }));
  const asked = all.filter((mover) => isAskedFor(mover, target));
  if (asked.length === 0)
    throw new Error(
      target.kind === 'pool'
        ? `no Service has an address of ${quote(target.name)}; the pools of ${balancer.name} are ${someOf(balancer.pools.map(({ name }) => name))}`
        : `there is no LoadBalancer Service ${target.kind === 'service' ? `${quote(target.name)} ` : ''}in namespace ${quote(target.kind === 'service' ? target.namespace : target.name)}`,
    );
  const isBerths = ({ service }: MovingService): boolean =>
    !!snapshot.claims.get(keyOf(service.metadata))?.status?.addresses && isAdopted(service) === undefined;
  // Berth also serves a new Service that the other load balancer has given an address of an adopted pool.
  const isToMove = (mover: MovingService): boolean => {
    if (!isBerths(mover)) return !undo || isAdopted(mover.service) !== undefined;
    return mover.pools.length > 0 && mover.service.spec.loadBalancerClass !== LOAD_BALANCER_CLASS;
  };
  const [selection, left] = [{ movers: [], staying: [] } as AdoptSelection, new Set(all.filter(isToMove))];
  const tied = new SetMap<string, MovingService>();
  for (const mover of left) for (const tie of tiesOf(mover, balancer)) tied.add(tie, mover);
  for (const first of asked) {
    const [group, followed] = [(left.delete(first) ? [first] : []) as AdoptSelection['movers'], new Set<string>()];
    for (const member of group)
      for (const tie of tiesOf(member, balancer).filter((each) => followed.size < followed.add(each).size))
        for (const other of tied.get(tie))
          if (left.delete(other)) group.push({ ...other, why: isAskedFor(other, target) ? undefined : tie });
    const why = undo ? undefined : group.map((mover) => whyNot(mover, balancer, snapshot)).find(Boolean);
    if (why) selection.staying.push(...group.map(({ service }) => ({ service, why })));
    else selection.movers.push(...group);
  }
  return selection;
}
