/** Plans one claim: its addresses and ports, and how they are forwarded. It reads the caches, and writes nothing. */
import { acceptedSpec, type ClaimSpec, type ClientRules, type LoadBalancerClaim } from '../../api/claim.ts';
import { Problems } from '../../api/requests/problems.ts';
import { listenersOf } from '../../api/requests/service-request.ts';
import { readSourceRanges } from '../../core/forwarding/source-ranges.ts';
import { type ClaimState, type Grant, isPod, requestOf } from '../../core/ipam/claim-state.ts';
import type { Inventory } from '../../core/ipam/inventory.ts';
import { openListeners } from '../../core/ipam/sharing.ts';
import { orAbsent } from '../../lib/or-absent.ts';
import type { Cluster } from '../cache/cluster.ts';
import type { ClaimPlan, PlanFindings } from '../cache/ledger.ts';
import type { Context } from '../context.ts';
import { ownerUid } from '../origin/generated-claims.ts';
import { decide, type Decision } from './decision.ts';
import { egressOf } from './egress.ts';
import { forwardingPathOf } from './path.ts';
import { policyOf } from './policy.ts';

/**
 * kube-proxy serves every port of a Service, even those of a refused edit. If another claim on the address has one of
 * them, this turns the decision into a port conflict, so that Berth forwards the accepted ports itself.
 */
function withRefusedPorts(decision: Decision, state: ClaimState, { services, allocations }: Cluster): Decision {
  const { spec, allocation } = decision;
  const service = state.ownsService && !allocation.verdict.ok ? services.get(state.key) : undefined;
  if (!service) return decision;
  const addresses = allocation.grants.map(({ address }) => address);
  const asked = { ...state, spec: { ...spec, listeners: listenersOf(service) } };
  const { conflict } = openListeners(asked, addresses, allocations);
  if (!conflict || allocation.verdict.reason === 'PortConflict') return decision;
  return {
    spec: { ...spec, listeners: [...allocation.listeners, ...listenersOf(service)] },
    allocation: { ...allocation, verdict: { ok: false, ...conflict } },
  };
}

/** The claim's state with its earlier addresses and ports, less any address that it may no longer use. */
function stateBefore(claim: LoadBalancerClaim, before: ClaimPlan | undefined, { inventory }: Cluster): ClaimState {
  const request = requestOf(claim);
  if (!before?.state.grants.length) return request;
  // A pod may have got an address just as the release after its last pod was being written, and must give it up.
  const isKept = ({ address }: Grant): boolean =>
    !inventory.whyLapsed?.(address) && !(isPod(before.state) && inventory.allocations.stillServedBy(address));
  const { grants, listeners, spec, mode } = before.state;
  return { ...request, spec: acceptedSpec(claim.spec, spec), grants: grants.filter(isKept), listeners, mode };
}

function lostOf(before: ClaimPlan | undefined, { inventory }: Cluster): PlanFindings['lost'] {
  for (const { address } of before?.state.grants ?? []) {
    const finding = inventory.whyLapsed?.(address);
    if (finding) return { ...finding, address: address.text };
  }
  return before?.findings?.lost;
}

/**
 * `kept` are the last good rules, passed if the request has parse errors. A missing setting then keeps its value, as it
 * was not removed on purpose.
 */
const clientRulesFor = (spec: ClaimSpec, kept: ClientRules = {}): ClientRules => ({
  deniedRanges: orAbsent(readSourceRanges(spec.deniedRanges).admitted ?? []) ?? kept.deniedRanges,
  connectionLimit: spec.connectionLimit ?? kept.connectionLimit,
  connectionRate: spec.connectionRate ?? kept.connectionRate,
});

/** `inventoryFor` gives the inventory as a claim sees it, outside pools included. */
export function planClaim(
  claim: LoadBalancerClaim,
  before: ClaimPlan | undefined,
  inventoryFor: (state: ClaimState) => Inventory,
  context: Context,
): ClaimPlan & { againInMs?: number } {
  const { cluster } = context;
  const had = stateBefore(claim, before, cluster);
  const inventory = inventoryFor({ ...had, spec: claim.spec });
  const decision = decide(claim, { state: had, rules: before?.rules ?? {} }, inventory, context);
  const { spec, allocation } = decision;
  // `picked` marks an address that no node has held yet, so clear it once one has.
  const grants = allocation.grants.map((grant) =>
    cluster.allocations.bindingStateOf(grant.address)?.held ? { ...grant, picked: undefined } : grant,
  );
  const state: ClaimState = { ...had, spec, grants, listeners: allocation.listeners };

  const forPath = withRefusedPorts(decision, had, cluster);
  const { verdict: PolicyAccepted, ...policies } = policyOf(state, before, context);
  const hasErrors = Problems.of(claim).errors.length > 0;
  const clients = clientRulesFor(spec, hasErrors ? before?.rules : undefined);
  const facts = {
    before: before?.rules ?? {},
    verdict: forPath.allocation.verdict,
    proxied: !!policies.policy,
    isLimited: !!(clients.connectionLimit ?? clients.connectionRate),
    deniesClients: !!clients.deniedRanges,
  };
  const path = forwardingPathOf({ ...state, spec: forPath.spec }, facts, context);
  const egress = egressOf(state, claim.spec, before, context);
  const ranges = readSourceRanges(spec.sourceRanges);
  // If a pod's request has parse errors, missing source ranges were not removed on purpose, so the last ones stay.
  const unreadable = isPod(state) && hasErrors;
  const { verdict } = allocation;
  const lost = lostOf(before, cluster);
  return {
    againInMs: [path.againInMs, egress.againInMs].sort((a, b) => a! - b!)[0],
    state: { ...state, mode: path.forwarding?.mode },
    origin: state.ownsService ? ownerUid(claim) : undefined,
    rules: {
      sourceRanges: spec.disabled ? [] : (ranges.admitted ?? (unreadable ? before?.rules.sourceRanges : undefined)),
      ...clients,
      forwarding: path.forwarding,
      backends: (spec.backend?.service ?? spec.backend?.gateway) ? undefined : orAbsent(path.backends),
      service: path.service,
      routes: path.routes,
      gateway: path.gateway,
      podUid: path.podUid,
      set: path.set,
      egress: egress.rules,
      ...policies,
    },
    findings: {
      generation: claim.metadata.generation,
      allocated:
        forPath === decision ? verdict : { ...verdict, message: `${verdict.message}; ${facts.verdict.message}` },
      verdicts: {
        PolicyAccepted,
        ...egress.verdicts,
        BackendsHealthy: path.health,
        BackendsComplete: path.completeness,
      },
      backends: path.backends,
      endpointNodes: path.endpointNodes,
      localPolicy: path.localPolicy,
      noDirect: path.refusal,
      invalidRanges: ranges.invalid,
      egress: egress.findings,
      lost: grants.some(({ address }) => address.text === lost?.address) ? undefined : lost,
    },
  };
}
