/** Works out which pods leave from a claim's addresses, and its condition Egress. */
import type { EgressStatus } from '../../api/claim.ts';
import { failing, type Verdict } from '../../api/conditions.ts';
import { namedBy } from '../../api/kubernetes.ts';
import { type Address, bindingName } from '../../api/values/address.ts';
import { someOf } from '../../api/values/text.ts';
import { SLICE_PORTS } from '../../core/egress/port-slices.ts';
import { insideOf, type Selection, selectPods } from '../../core/egress/selection.ts';
import { whyNoHandover } from '../../core/forwarding/pod-forwarding.ts';
import { readSourceRanges } from '../../core/forwarding/source-ranges.ts';
import { byAge, type ClaimState } from '../../core/ipam/claim-state.ts';
import { matches } from '../../core/placement/selector.ts';
import type { Cluster } from '../cache/cluster.ts';
import { type Context, podRangesOf } from '../context.ts';
import { directVipOf } from './service-path.ts';

interface Egress {
  rules?: EgressStatus;
  /** Empty until the namespace's pods are known. */
  verdicts: { Egress?: Verdict };
}

export const selectorOf = (
  { namespace, spec }: ClaimState,
  { services }: Cluster,
): Record<string, string> | undefined => services.get(`${namespace}/${spec.backend?.service}`)?.spec.selector;

/** What rules it out for all pods. */
function whyNone(claim: ClaimState, addresses: Address[], cluster: Cluster): string | undefined {
  const { registry, allocations, bindings } = cluster;
  if (!selectorOf(claim, cluster)) return 'the Service has no selector';
  for (const address of addresses) {
    const { namespace } = allocations.claimsOn(address)[0] ?? claim;
    if (namespace !== claim.namespace) return `${address.text} belongs to another namespace`;
    const listed = bindings.get(bindingName(address))?.spec.nodes ?? [];
    const obstacle = whyNoHandover(directVipOf(address, cluster), listed, registry.members);
    if (obstacle) return obstacle;
  }
  return undefined;
}

/** For each pod's address, the older claim that has it. */
function rivalsOf(claim: ClaimState, { ledger }: Cluster): Map<string, string> {
  const older = ledger.withEgressIn(claim.namespace).filter(({ state }) => byAge(state, claim) < 0);
  return new Map(
    older.flatMap(({ state, rules }) =>
      (rules.egress?.nodes ?? []).flatMap(({ pods }) =>
        pods.map((pod): [string, string] => [pod, namedBy(state.key).name]),
      ),
    ),
  );
}

function whyShortOfPorts(
  { nodes }: Selection,
  addresses: Address[],
  { bindings, registry }: Cluster,
): Verdict | undefined {
  for (const address of addresses) {
    const full = nodes.flatMap(({ name }) =>
      (registry.report(name)?.exhausted ?? []).flatMap((each) =>
        each.address === address.text ? `${name} towards ${each.destination}` : [],
      ),
    );
    if (full.length > 0)
      return failing(
        'SourcePortsExhausted',
        `the ${SLICE_PORTS} source ports of ${address.text} are used up on ${someOf(full)}`,
      );
    const lacking = bindings
      .get(bindingName(address))
      ?.spec.withoutPorts?.filter((node) => nodes.some(({ name }) => name === node));
    if (lacking?.length)
      return failing(
        'EgressUnavailable',
        `${address.text} has no source ports left for ${someOf(lacking)}, where the pods' connections are dropped; run them on fewer nodes`,
      );
  }
  return undefined;
}

function verdictOn(selection: Selection, addresses: Address[], cluster: Cluster): Verdict {
  const { obstacles, conflicts } = selection;
  const short = whyShortOfPorts(selection, addresses, cluster);
  if (short) return short;
  if (obstacles.length > 0)
    return failing('EgressUnavailable', `some pods do not leave from the address: ${someOf(obstacles)}`);
  if (conflicts.length > 0)
    return failing('EgressConflict', `an older Service has some of the pods: ${someOf(conflicts)}`);
  return {
    ok: true,
    reason: 'EgressActive',
    message: `the pods leave from ${addresses.map(({ text }) => text).join(' and ')}`,
  };
}

export function egressOf(claim: ClaimState, before: EgressStatus | undefined, context: Context): Egress {
  const { cluster } = context;
  const [{ spec }, addresses] = [claim, claim.grants.map(({ address }) => address)];
  if (!spec.egress || addresses.length === 0) return { verdicts: { Egress: undefined } };
  const refusal = whyNone(claim, addresses, cluster);
  if (refusal)
    return { verdicts: { Egress: failing('EgressUnavailable', `no pod leaves from the address, as ${refusal}`) } };

  const pods = cluster.namespacePods.of(claim.namespace)?.values();
  if (!pods) return { rules: before, verdicts: {} };
  const [{ registry }, rivals, matchLabels] = [cluster, rivalsOf(claim, cluster), selectorOf(claim, cluster)];
  const selection = selectPods({
    vips: addresses.map((address) => directVipOf(address, cluster)),
    pods: pods.filter((pod) => matches({ matchLabels }, pod.metadata.labels)),
    nodeOf: (name) => registry.member(name),
    rivalFor: (address) => rivals.get(address),
    before,
  });
  const inside = insideOf(
    registry.members,
    podRangesOf(context),
    addresses.map(({ family }) => family),
  );
  const { nodes, routed } = selection;
  return {
    rules: { to: readSourceRanges(spec.egress.to).admitted, inside, routed, nodes },
    verdicts: { Egress: verdictOn(selection, addresses, cluster) },
  };
}
