/** Computes the status and annotations that Berth writes to a Service. */
import { type Address, bindingName, hostLength, parseAddress } from '../../api/values/address.ts';
import { socketsOf } from '../../api/claim.ts';
import { type Condition, withConditions } from '../../api/conditions.ts';
import { type Ingress, namedBy, type Service } from '../../api/kubernetes.ts';
import { SERVED_CONDITION, ServiceResult } from '../../api/names.ts';
import type { Finding } from '../../api/reasons.ts';
import { isAdopted, shownAddresses } from '../../api/requests/service-request.ts';
import { ascending } from '../../lib/ascending.ts';
import { same } from '../../lib/same.ts';
import type { Cluster } from '../cache/cluster.ts';
import type { ClaimPlan } from '../cache/ledger.ts';
import { orAbsent } from '../../lib/or-absent.ts';

export function ingressOf(plan: ClaimPlan | undefined): Ingress[] {
  const ports = orAbsent(
    (plan?.state.listeners ?? []).flatMap(socketsOf).map(({ port, protocol }) => ({ port, protocol })),
  );
  const hostname = plan?.rules.policy?.hostname;
  if (hostname) return [{ hostname, ports }];
  const ipMode = plan?.state.mode === 'KubeProxy' ? 'VIP' : 'Proxy';
  return (plan?.state.grants ?? []).map(({ address }) => ({ ip: address.text, ipMode, ports }));
}

/**
 * Whether a Service shared with another load balancer already shows the right addresses, ignoring ports. MetalLB keeps
 * writing the status of an adopted Service, and writes no ports.
 */
function showsSharedAddresses(service: Service, plan: ClaimPlan, cluster: Cluster): boolean {
  const isShared = isAdopted(service) ?? cluster.isSharedWithOther(plan);
  const bare = (list: Ingress[] = []): Ingress[] =>
    list.map((entry) => ({ ...entry, ports: undefined })).sort((a, b) => ascending(a.ip ?? '', b.ip ?? ''));
  return isShared && sameIngress(bare(ingressOf(plan)), bare(service.status?.loadBalancer?.ingress));
}

/**
 * The Service's next `ingress`, or undefined to leave it unchanged. An address that the Service shows stays until Berth
 * has one of that family: it may be another load balancer's, or the only record of Berth's own while the pools are
 * missing.
 */
export function nextIngress(service: Service, plan: ClaimPlan, cluster: Cluster): Ingress[] | undefined {
  const [{ grants }, allocated, { inventory }] = [plan.state, plan.findings?.allocated, cluster];
  const isLapsed = (address: Address): boolean =>
    !!inventory.whyLapsed?.(address) || address.text === plan.findings?.lost?.address;
  if (showsSharedAddresses(service, plan, cluster)) return undefined;
  if (allocated?.reason === 'Swapping') return ingressOf(plan);
  if (grants.length === 0 && !shownAddresses(service).some(isLapsed)) return undefined;
  const isUnsettled = allocated?.ok === false || allocated?.reason === 'OutsidePools';
  const isAwaited = ({ ip = '' }: Ingress): boolean => {
    const address = parseAddress(ip);
    if (!address || isLapsed(address) || inventory.network.whyReserved(address)) return false;
    return (
      !!service.spec.ipFamilies?.includes(address.family) &&
      grants.every((grant) => grant.address.family !== address.family)
    );
  };
  const shown = isUnsettled && !plan.rules.policy?.hostname ? (service.status?.loadBalancer?.ingress ?? []) : [];
  return [...ingressOf(plan), ...shown.filter(isAwaited)];
}

/**
 * Compares ingress lists, ignoring `ipMode` where the server has dropped it. Servers before 1.30 do that, and later
 * ones always fill it in.
 */
export const sameIngress = (wanted: Ingress[], shown: Ingress[] = []): boolean =>
  same(
    wanted.map((entry, index) => (shown[index]?.ipMode ? entry : { ...entry, ipMode: undefined })),
    shown,
  );

/** The annotations that Berth writes back. With no plan, all are undefined. */
export function resultOf(plan: ClaimPlan | undefined, cluster: Cluster): Record<string, string | undefined> {
  const addresses = (plan?.state.grants ?? []).map(({ address }) => ({
    address,
    binding: cluster.bindings.get(bindingName(address)),
  }));
  const vips = addresses.map(
    ({ address, binding }) => `${address.text}/${binding?.spec.prefixLength ?? hostLength(address.family)}`,
  );
  const first = addresses[0]?.binding;
  // Naming the intended holder of a new address saves a second write a moment later.
  const node = first?.status?.conditions?.some(({ type }) => type !== 'Recorded')
    ? first.status.node
    : first?.spec.nodes[0];
  return {
    [ServiceResult.claim]: plan && namedBy(plan.state.key).name,
    [ServiceResult.vip]: vips.join() || undefined,
    [ServiceResult.node]: node,
    [ServiceResult.id]: addresses.flatMap(({ binding }) => binding?.spec.record?.id ?? []).join() || undefined,
  };
}

/** What a Service should show. An absent `ingress` is left as it is. */
export interface DesiredServiceStatus {
  plan?: ClaimPlan;
  ingress?: Ingress[];
  refusal?: Finding;
}

/** The parts of a Service that have to be written. `null` removes an annotation. */
export interface Difference {
  annotations: Record<string, string | null>;
  ingress?: Ingress[];
  conditions?: Condition[];
}

export function differenceTo(
  { metadata, status }: Service,
  { plan, ingress, refusal }: DesiredServiceStatus,
  cluster: Cluster,
): Difference | undefined {
  const annotations = Object.entries(resultOf(plan, cluster)).filter(
    ([name, value]) => metadata.annotations?.[name] !== value,
  );
  const conditions = refusal
    ? withConditions(status?.conditions, { [SERVED_CONDITION]: { ok: false, ...refusal } }, new Date())
    : status?.conditions?.filter(({ type }) => type !== SERVED_CONDITION);
  const difference = {
    annotations: Object.fromEntries(annotations.map(([name, value]) => [name, value ?? null])),
    ingress: ingress && !sameIngress(ingress, status?.loadBalancer?.ingress) ? ingress : undefined,
    conditions: same(conditions, status?.conditions) ? undefined : conditions,
  };
  return annotations.length > 0 || difference.ingress || difference.conditions ? difference : undefined;
}
