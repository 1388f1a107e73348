/** Decides a claim's Ready condition. */
import type { VipBinding } from '../../api/binding.ts';
import type { ClaimSpec } from '../../api/claim.ts';
import { failing, findCondition, firstFailure, type Verdict } from '../../api/conditions.ts';
import type { Finding, Reason } from '../../api/reasons.ts';
import { quote, someOf } from '../../api/values/text.ts';

export interface Evidence {
  spec: ClaimSpec;
  /** One for each address of the claim. */
  bindings: (VipBinding | undefined)[];
  /** Whether a node has applied the listeners, ranges and backends that the claim's status is about to hold. */
  hasApplied: (node: string) => boolean;
  /** Nodes besides the holders that forward the claim's packets. */
  relays: string[];
  /** Whether a relay knows that the claim's addresses are held. */
  knowsHeld: (node: string) => boolean;
  /** The nodes with an endpoint that takes traffic. */
  endpointNodes: string[];
  /** The verdict on whether all of the backends can be used. */
  completeness?: Verdict;
  localPolicy: boolean;
  /** Why the direct forwarding that was asked for cannot work. */
  noDirect?: string;
  /** Why no router is sent a route for one of the addresses. */
  notSent?: string;
  invalidRanges: string[];
  /** Whether a node lacks the HAProxy that the claim needs. */
  lacksProxy: (node: string) => boolean;
}

/** The reasons that are given only once the nodes have applied the claim. */
export const APPLIED_REASONS: readonly string[] = [
  'Serving',
  'Reserved',
  'NoEndpoints',
  'NoLocalEndpoints',
  'InvalidSourceRange',
  'ProxyDown',
  'NoBgpSession',
] satisfies Reason[];

const PROGRAMMING = failing('Programming', 'waiting for the nodes to guard, announce and forward the address');

function whyNotHeld(binding: VipBinding | undefined): Finding | undefined {
  if (binding?.status?.node && !binding.spec.released) return undefined;
  return (
    firstFailure(['Placed', 'Ready'].map((type) => findCondition(binding?.status?.conditions, type))) ?? PROGRAMMING
  );
}

export function readiness(evidence: Evidence): Verdict {
  const { spec, bindings, endpointNodes, invalidRanges } = evidence;
  const { pod, service, nodes, gateway } = spec.backend ?? {};
  if (bindings.length === 0)
    return failing('NotAllocated', 'the claim has no address; the condition Allocated says why');
  if (spec.disabled) return failing('Disabled', 'the traffic is cut on request; the address and the ports are kept');
  if (evidence.noDirect)
    return failing('DirectUnavailable', `Direct is refused, as ${evidence.noDirect}; mend that, or use Auto`);
  if (pod && endpointNodes.length === 0)
    return failing('NoEndpoints', `pod ${pod} is not running with an address of that family`);
  const [unheld] = bindings.flatMap((binding) => whyNotHeld(binding) ?? []);
  if (unheld) return failing(unheld.reason, unheld.message);

  const holders = bindings.flatMap((binding) => binding?.status?.node ?? []);
  if (![...holders, ...evidence.relays].every(evidence.hasApplied)) return PROGRAMMING;
  if (!evidence.relays.every(evidence.knowsHeld)) return PROGRAMMING;
  const notSent = evidence.notSent ? failing('NoBgpSession', evidence.notSent) : undefined;
  if (!spec.backend)
    return notSent ?? { ok: true, reason: 'Reserved', message: 'the address is held, with no port open' };
  if (invalidRanges.length > 0) {
    return failing(
      'InvalidSourceRange',
      `${someOf(invalidRanges.map(quote))} is not a CIDR and admits nobody; correct or remove it`,
    );
  }
  const unproxied = holders.find(evidence.lacksProxy);
  if (unproxied)
    return failing(
      'ProxyDown',
      `HAProxy does not run on the holder ${unproxied}; look at its berth-proxy pod, which needs proxy.enabled`,
    );
  if (nodes && endpointNodes.length === 0)
    return failing('NoEndpoints', 'backend.nodes yields no node with a usable address');
  if (gateway && endpointNodes.length === 0)
    return failing(
      'NoEndpoints',
      `no route of Gateway ${gateway} leads to a ready endpoint; see the routes' conditions`,
    );
  if (endpointNodes.length === 0 && evidence.completeness?.reason === 'NoEndpoints') return evidence.completeness;
  if (endpointNodes.length === 0)
    return failing('NoEndpoints', `Service ${service} has no ready endpoint; check its selector and its pods`);
  const lacking = evidence.localPolicy && holders.find((node) => !endpointNodes.includes(node));
  if (lacking) {
    return failing(
      'NoLocalEndpoints',
      `externalTrafficPolicy is Local, and the holder ${lacking} runs no endpoint; run one there or use Cluster`,
    );
  }
  // An empty `routing.nodes` means that the VipBinding has not been updated for the first endpoint yet.
  if (bindings.some((binding) => binding?.spec.routing?.nodes?.length === 0)) return PROGRAMMING;
  return notSent ?? { ok: true, reason: 'Serving', message: 'the address is guarded, announced and forwarded' };
}
