/** Computes which pods use a claim's addresses for egress, and the claim's Egress condition. */
import { isRouted } from '../../api/bgp.ts';
import type { ClaimSpec } from '../../api/claim.ts';
import { failing, type Verdict } from '../../api/conditions.ts';
import type { EgressRules } from '../../api/entry.ts';
import { keyOf, namedBy, type Pod } from '../../api/kubernetes.ts';
import { type Address, bindingName } from '../../api/values/address.ts';
import { someOf, tidy } from '../../api/values/text.ts';
import { SLICE_PORTS } from '../../core/egress/port-slices.ts';
import {
  addressesByNode,
  byPrecedence,
  insideOf,
  type EgressSelection,
  selectPods,
  selects,
} from '../../core/egress/selection.ts';
import { liveAddresses, whyNoHandover } from '../../core/forwarding/pod-forwarding.ts';
import { readSourceRanges } from '../../core/forwarding/source-ranges.ts';
import type { ClaimState } from '../../core/ipam/claim-state.ts';
import type { Store } from '../../kube/store.ts';
import type { Cluster } from '../cache/cluster.ts';
import type { ClaimPlan, EgressFindings } from '../cache/ledger.ts';
import { type Context, podRangesOf } from '../context.ts';
import { isConfirmed } from '../egress/confirmation.ts';
import { directVipOf } from './service-path.ts';

/** A reachable agent confirms a pod well within this time. After it, the Egress condition reports the pod. */
const CONFIRMATION_MS = 5000;
const RECHECK_MS = 1000;

interface EgressPlan {
  rules?: EgressRules;
  /** Absent until the namespace's pods have been listed. */
  findings?: EgressFindings;
  verdicts: { Egress?: Verdict };
  againInMs?: number;
}

export const claimSelects = ({ namespace, spec }: ClaimState, pod: Pod, { services }: Cluster): boolean =>
  selects(services.get(`${namespace}/${spec.backend?.service}`), pod);

const dropsAll = (cause: string): EgressPlan['verdicts'] => ({
  Egress: failing('EgressUnavailable', `connections to the outside are dropped, as ${cause}`),
});

/** Why none of the claim's pods can use its addresses for egress, or undefined if nothing prevents it. */
function whyNoEgress(claim: ClaimState, addresses: Address[], cluster: Cluster): string | undefined {
  const { registry, allocations, bindings } = cluster;
  for (const address of addresses) {
    const [vip, { namespace }] = [directVipOf(address, cluster), allocations.claimsOn(address)[0] ?? claim];
    if (claim.spec.backend?.service && namespace !== claim.namespace)
      return `${address.text} belongs to another namespace`;
    if (claim.spec.backend?.pod && vip.pool?.spec.podForwarding === 'NAT')
      return `pool ${vip.pool.name} has podForwarding: NAT`;
    const obstacle = whyNoHandover(vip, bindings.get(bindingName(address))?.spec.nodes ?? [], registry.members);
    if (obstacle) return obstacle;
  }
  return undefined;
}

/**
 * The pods that a claim selects, and a function that names the claim with precedence for a pod, if there is one. A
 * pod's own claim takes precedence over every Service's.
 */
function candidatesOf(
  claim: ClaimState,
  egress: EgressRules,
  store: Store<Pod>,
  cluster: Cluster,
): { pods: Pod[]; rivalFor: (pod: Pod) => string | undefined } {
  const { key, namespace, spec } = claim;
  if (spec.backend?.pod)
    return { pods: [store.get(`${namespace}/${spec.backend.pod}`) ?? []].flat(), rivalFor: () => undefined };
  const ahead = cluster.ledger
    .servicesWithEgressIn(namespace)
    .filter(({ state, rules }) => state.key !== key && rules.egress)
    .filter(({ state, rules }) => byPrecedence({ claim: state.key, ...rules }, { claim: key, egress }) < 0);
  const rivalFor = (pod: Pod): string | undefined => {
    const own = cluster.ledger.onPod(keyOf(pod.metadata)).find(({ state }) => state.spec.egress);
    const rival = own ?? ahead.find(({ state }) => claimSelects(state, pod, cluster));
    return rival && namedBy(rival.state.key).name;
  };
  return { pods: store.values().filter((pod) => claimSelects(claim, pod, cluster)), rivalFor };
}

function whyShortOfPorts(nodes: string[], addresses: Address[], { bindings, registry }: Cluster): Verdict | undefined {
  for (const address of addresses) {
    const full = nodes.flatMap((name) =>
      (registry.report(name)?.exhausted ?? []).flatMap((each) =>
        each.address === address.text ? `${name} towards ${each.destination}` : [],
      ),
    );
    if (full.length > 0)
      return failing(
        'SourcePortsExhausted',
        `the ${SLICE_PORTS} source ports of ${address.text} are used up on ${someOf(full)}`,
      );
    const lacking = bindings.get(bindingName(address))?.spec.withoutPorts?.filter((node) => nodes.includes(node));
    if (lacking?.length)
      return failing(
        'EgressUnavailable',
        `${address.text} has no source ports left for ${someOf(lacking)}, where the pods' connections are dropped; run them on fewer nodes`,
      );
  }
  return undefined;
}

/** `overdue` are the pods that their nodes should have confirmed by now. */
function verdictOn({ dropped, unguarded, conflicts }: EgressSelection, overdue: Pod[], addresses: Address[]): Verdict {
  const late = overdue.map(({ metadata, spec }) => `the agent of ${spec.nodeName} has not confirmed ${metadata.name}`);
  const unsure = [...unguarded, ...late.sort()];
  if (unsure.length > 0)
    return failing('EgressUnavailable', `some pods may leave from another address: ${someOf(unsure)}`);
  if (dropped.length > 0)
    return failing('EgressUnavailable', `some pods' connections to the outside are dropped: ${someOf(dropped)}`);
  if (conflicts.length > 0)
    return failing('EgressConflict', `another claim has some of the pods: ${someOf(conflicts)}`);
  return {
    ok: true,
    reason: 'EgressActive',
    message: `the pods leave from ${addresses.map(({ text }) => text).join(' and ')}`,
  };
}

/** Plans a claim's egress. `asked` is the spec as written, and `claim.spec` is the accepted one. */
export function egressOf(
  claim: ClaimState,
  asked: ClaimSpec,
  before: ClaimPlan | undefined,
  context: Context,
): EgressPlan {
  const { cluster } = context;
  const [{ spec }, addresses] = [claim, claim.grants.map(({ address }) => address)];
  const none: EgressFindings = { pods: [], unconfirmedSince: {} };
  if (!spec.egress || addresses.length === 0) {
    const cause = addresses.length === 0 ? 'the claim has no address' : 'the request was refused';
    return { findings: none, verdicts: asked.egress ? dropsAll(cause) : { Egress: undefined } };
  }
  const vips = addresses.map((address) => directVipOf(address, cluster));
  const [to, routed] = [readSourceRanges(spec.egress.to).admitted, vips.some(isRouted) || undefined];
  const [service, families] = [spec.backend?.service, addresses.map(({ family }) => family)];
  const rules: EgressRules = { to, routed, service, since: claim.createdAt, families, nodes: [] };
  if (service && !cluster.services.get(`${claim.namespace}/${service}`)?.spec.selector) {
    const Egress = failing('EgressUnavailable', 'no pod leaves from the address, as the Service has no selector');
    return { findings: none, verdicts: { Egress } };
  }
  const refusal = whyNoEgress(claim, addresses, cluster);
  if (refusal) return { rules: { ...rules, refused: true }, findings: none, verdicts: dropsAll(refusal) };

  const [store, earlier] = [cluster.namespacePods.of(claim.namespace), before?.rules.egress?.nodes];
  if (!store) return { rules: { ...rules, nodes: earlier ?? [] }, verdicts: {} };
  const nodeOf = cluster.registry.member.bind(cluster.registry);
  const selection = selectPods({ vips, ...candidatesOf(claim, rules, store, cluster), nodeOf, before: earlier });
  const { pods } = selection;
  const nodes = tidy(pods.map((pod) => pod.spec.nodeName!));

  const now = performance.now();
  const unconfirmed = pods.filter((pod) => liveAddresses(pod)[0] && !isConfirmed(pod, claim, context));
  const sinceOf = ({ metadata }: Pod): number => before?.findings?.egress?.unconfirmedSince[metadata.uid] ?? now;
  const overdue = unconfirmed.filter((pod) => now - sinceOf(pod) >= CONFIRMATION_MS);
  const inside = service ? insideOf(cluster.registry.members, podRangesOf(context)) : undefined;
  return {
    rules: { ...rules, nodes },
    findings: {
      status: { to, inside, routed, nodes: addressesByNode(pods) },
      pods: pods.map(({ metadata }) => metadata.uid),
      unconfirmedSince: Object.fromEntries(unconfirmed.map((pod) => [pod.metadata.uid, sinceOf(pod)])),
    },
    verdicts: { Egress: whyShortOfPorts(nodes, addresses, cluster) ?? verdictOn(selection, overdue, addresses) },
    againInMs: unconfirmed.length > 0 ? RECHECK_MS : undefined,
  };
}
