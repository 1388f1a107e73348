/** Computes a claim's status from its stored plan and the nodes' reports. */
import type { VipBinding } from '../../api/binding.ts';
import {
  type ClaimStatus,
  clientRulesOf,
  formatListener,
  type LoadBalancerClaim,
  proxiedListeners,
  settingsOf,
  sourceOf,
} from '../../api/claim.ts';
import { type Condition, findCondition, firstFailure, type Verdict, withConditions } from '../../api/conditions.ts';
import { type Address, bindingName } from '../../api/values/address.ts';
import { someOf, tidy } from '../../api/values/text.ts';
import { whyNotSent } from '../../core/bgp/routing.ts';
import { storableBackends } from '../../core/forwarding/endpoints.ts';
import { answeringVerdict, faultyAmong } from '../../core/forwarding/faulty-pods.ts';
import { APPLIED_REASONS, readiness } from '../../core/forwarding/readiness.ts';
import { isPod } from '../../core/ipam/claim-state.ts';
import { relaysOf } from '../../core/records/entries.ts';
import { orAbsent } from '../../lib/or-absent.ts';
import { same } from '../../lib/same.ts';
import type { Cluster } from '../cache/cluster.ts';
import type { ClaimPlan, PlanFindings } from '../cache/ledger.ts';
import type { Context } from '../context.ts';
import { readyPodsIn } from './pods.ts';

/** Stands for every node in `dependsOn`. */
export const ANY_NODE = '*';

export interface ClaimReport {
  status: ClaimStatus;
  /** The nodes whose next acknowledgement or failure can change the status, besides those that the VipBindings name. */
  dependsOn: string[];
}

/** The part of a status that the nodes must apply before the claim is Ready. */
const programOf = (status: ClaimStatus = {}, ofPod: boolean): unknown[] => [
  status.addresses?.map(({ address }) => address),
  status.listeners?.map((listener) => ({ ...listener, unconfirmed: undefined })),
  status.sourceRanges,
  clientRulesOf(status),
  status.forwarding?.mode,
  status.forwarding?.affinity,
  status.policy,
  ofPod ? status.backends : !status.backends,
];

/** The first of the VipBindings' conditions of a type that is false. */
const failureOf = (bindings: VipBinding[], type: string): Verdict | undefined =>
  firstFailure(bindings.map((binding) => findCondition(binding.status?.conditions, type)));

/**
 * Why no node advertises the address by BGP. Unless `among` is 'all', only the nodes that the VipBinding names are
 * checked, which is usually enough.
 */
function whyNoRoute(address: Address, { spec }: VipBinding, cluster: Cluster, among?: 'all'): string | undefined {
  if (!spec.routing || !spec.announce?.includes('BGP')) return undefined;
  const nodes = among ? cluster.registry.members : spec.nodes.flatMap((name) => cluster.registry.member(name) ?? []);
  return whyNotSent(address, spec.routing, nodes);
}

/** Whether the claim is keeping the ports of a set's pod that does not exist at the moment. */
const isSpare = (claim: LoadBalancerClaim, { rules }: ClaimPlan): boolean =>
  sourceOf(claim) === 'pod' && claim.metadata.ownerReferences?.[0]?.kind !== 'Pod' && !rules.podUid;

/** The summary's reason. An unmet request comes first, as the claim may be Ready with what it had before. */
function chiefReason(conditions: Condition[], spare: boolean): string {
  const [allocated, ready] = [findCondition(conditions, 'Allocated')!, findCondition(conditions, 'Ready')!];
  if (allocated.status === 'False' || allocated.reason === 'OutsidePools') return allocated.reason;
  return spare ? 'Reserved' : ready.reason;
}

function inEffect(
  { state, rules }: ClaimPlan,
  { generation, backends, egress }: PlanFindings,
  before?: ClaimStatus,
): ClaimStatus {
  const { sourceRanges, forwarding, policy, previousPolicy } = rules;
  const stored = storableBackends(backends);
  return {
    observedGeneration: generation,
    addresses: orAbsent(state.grants.map((grant) => ({ ...grant, address: grant.address.text }))),
    listeners: orAbsent(state.listeners),
    sourceRanges,
    ...clientRulesOf(rules),
    routes: rules.routes,
    forwarding,
    egress: egress ? egress.status : before?.egress,
    policy,
    previousPolicy,
    backends: orAbsent(stored.backends),
    portSets: stored.portSets,
    accepted: state.grants.length > 0 ? settingsOf(state.spec) : undefined,
  };
}

export function reportOn(
  claim: LoadBalancerClaim,
  plan: ClaimPlan,
  findings: PlanFindings,
  context: Context,
): ClaimReport {
  const { cluster, acknowledgements } = context;
  const [{ state }, before, status] = [plan, claim.status, inEffect(plan, findings, claim.status)];
  const { grants, listeners } = state;
  const bindings = grants.map(({ address }) => cluster.bindings.get(bindingName(address))!);
  const lastReason = findCondition(before?.conditions, 'Ready')?.reason ?? '';
  // A node that has restarted, or is out of touch, still has what it once acknowledged.
  const wasApplied = APPLIED_REASONS.includes(lastReason);
  const isUnchanged = same(programOf(status, isPod(state)), programOf(before, isPod(state)));
  const unrouted = grants.filter(({ address }, index) => whyNoRoute(address, bindings[index]!, cluster));
  const relays = relaysOf(findings);
  const Ready = readiness({
    ...findings,
    completeness: findings.verdicts.BackendsComplete,
    spec: state.spec,
    bindings,
    relays,
    hasApplied: (node) => (wasApplied && isUnchanged) || acknowledgements.hasApplied(node, state),
    knowsHeld: (node) => wasApplied || bindings.every((binding) => acknowledgements.knowsHeld(node, binding)),
    notSent: unrouted
      .map((grant) => whyNoRoute(grant.address, bindings[grants.indexOf(grant)]!, cluster, 'all'))
      .find(Boolean),
    lacksProxy: (node) => {
      const member = cluster.registry.member(node);
      const isDown = member?.unreported ? lastReason === 'ProxyDown' : !member?.proxy;
      return isDown && proxiedListeners(state.mode, listeners).length > 0;
    },
  });

  const isProgramming = Ready.reason === 'Programming';
  if (isPod(state) && (isProgramming || !status.backends)) {
    const published = new Set(before?.listeners?.flatMap((each) => (each.unconfirmed ? [] : formatListener(each))));
    status.listeners &&= listeners.map((each) =>
      published.has(formatListener(each)) ? each : { ...each, unconfirmed: true },
    );
  }
  // While the claim is Programming, hold back a new node or new address details. The write for Ready will carry them.
  if (!isPod(state)) status.node = isProgramming ? before?.node : bindings[0]?.status?.node;
  if (isProgramming && same(programOf(status, false)[0], programOf(before, false)[0]))
    status.addresses = before?.addresses;

  const { lost, allocated } = findings;
  const lostAddress = lost?.address ?? before?.lostAddress;
  status.lostAddress = grants.some(({ address }) => address.text === lostAddress) ? undefined : lostAddress;
  const record = failureOf(bindings, 'Recorded');
  const { faults } = cluster.registry;
  const pods = faults.size > 0 ? readyPodsIn(plan, cluster) : [];
  const verdicts = {
    ...findings.verdicts,
    Allocated: record && allocated.ok ? { ...record, ok: true } : allocated,
    Ready,
    BackendsAnswering: answeringVerdict(
      faultyAmong(pods, (node) => faults.get(node)),
      pods,
    ),
    Uncontested: failureOf(bindings, 'Uncontested'),
    ...((lost ?? !status.lostAddress) && { AddressKept: lost && { ok: false, ...lost } }),
  };
  status.conditions = withConditions(before?.conditions, verdicts, new Date());
  status.summary = {
    addresses: grants.map(({ address }) => address.text).join(),
    ports: someOf(listeners.map(formatListener)).replaceAll(', ', ','),
    pools: tidy(grants.map(({ address, pool }) => (cluster.inventory.pools.listing(address) ? pool : '(none)'))).join(),
    reason: chiefReason(status.conditions, isSpare(claim, plan)),
  };
  const holders = bindings.flatMap((binding) => binding.status?.node ?? []);
  const awaited = isProgramming && holders.length === bindings.length ? [...holders, ...relays] : [];
  return { status, dependsOn: [...awaited, ...(unrouted.length > 0 ? [ANY_NODE] : [])] };
}
