/** Decides which proxy policy is in force, so that a refused change leaves the working one. */
import { MOST_REFUSALS } from '../../api/agent-report.ts';
import type { Verdict } from '../../api/conditions.ts';
import { bindingName } from '../../api/values/address.ts';
import { policyVerdict, readPolicy } from '../../core/forwarding/policy.ts';
import type { ClaimState } from '../../core/ipam/claim-state.ts';
import type { EntryRules } from '../../core/records/entries.ts';
import { same } from '../../lib/same.ts';
import type { ClaimPlan } from '../cache/ledger.ts';
import type { Context } from '../context.ts';

type PolicyState = Pick<EntryRules, 'policy' | 'previousPolicy' | 'policyRefusal'> & { verdict?: Verdict };

/** Whether every holder has applied the plan's proxy policy, and this leader has seen the reports that followed. */
function isTried(plan: ClaimPlan, { cluster, acknowledgements }: Context): boolean {
  const { bindings, berthNodes, registry, ledger } = cluster;
  const holders = plan.state.grants.map(({ address }) => bindings.get(bindingName(address))?.status?.node);
  const hasTried = (node: string | undefined): boolean =>
    !!node && acknowledgements.hasApplied(node, plan.state) && berthNodes.version >= registry.applied(node).report;
  return holders.length > 0 && !!ledger.stored(plan.state.key) && holders.every(hasTried);
}

export function policyOf(
  { key, spec, grants }: ClaimState,
  before: ClaimPlan | undefined,
  context: Context,
): PolicyState {
  const { bindings, registry, allocations } = context.cluster;
  const { policy: asked, errors } = readPolicy(spec);
  // The static agent's HAProxy and the cluster's would choose the same private ports.
  if (asked && grants.some(({ address }) => allocations.staticPortsOn(address)))
    return { verdict: policyVerdict(["proxy settings cannot be used on the control plane's address"], undefined) };
  const last = before?.rules ?? {};
  const kept = errors.length > 0 || same(asked, last.policy);
  const policy = kept ? last.policy : asked;
  if (!policy && errors.length === 0) return {};

  const nodes = grants.flatMap(({ address }) => bindings.get(bindingName(address))?.spec.nodes ?? []);
  const reports = nodes.map((node) => registry.report(node)?.refusals ?? []);
  const reported = reports.flat().find((each) => each.claim === key && same(each.policy, policy));
  // A restarted agent reports no refusal until it has checked again, so a refusal stands until the policy changes.
  const policyRefusal = (kept ? last.policyRefusal : undefined) ?? reported?.message;
  const verdict = policyVerdict(errors, policyRefusal);
  const previousPolicy = kept ? last.previousPolicy : (last.previousPolicy ?? last.policy ?? {});
  const isUnopposed = verdict.ok && reports.every(({ length }) => length < MOST_REFUSALS);
  const isProven = kept && !!previousPolicy && isUnopposed && isTried(before!, context);
  return { policy, previousPolicy: isProven ? undefined : previousPolicy, policyRefusal, verdict };
}
