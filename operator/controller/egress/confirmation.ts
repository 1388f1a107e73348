/** Decides whether a pod's node has confirmed that the pod's outbound connections use a claim's addresses. */
import { type Pod, versionOf } from '../../api/kubernetes.ts';
import { PodAnnotation } from '../../api/names.ts';
import { bindingName } from '../../api/values/address.ts';
import { liveAddresses } from '../../core/forwarding/pod-forwarding.ts';
import type { ClaimState } from '../../core/ipam/claim-state.ts';
import type { Context } from '../context.ts';

export const shownOn = ({ metadata }: Pod): string | undefined => metadata.annotations?.[PodAnnotation.egressFrom];

/** The value for the annotation `egressFrom`: the claim's addresses in the pod's IP families. */
export const sourcesOf = (pod: Pod, { grants }: ClaimState): string | undefined =>
  liveAddresses(pod)
    .flatMap(({ family }) => grants.find(({ address }) => address.family === family)?.address.text ?? [])
    .join() || undefined;

export function isConfirmed(pod: Pod, claim: ClaimState, { cluster, acknowledgements }: Context): boolean {
  const { registry, namespacePods, bindings, ledger } = cluster;
  const node = pod.spec.nodeName ?? '';
  const applied = registry.applied(node).pods;
  if (registry.member(node)?.agent === 'gone') return false;
  // A confirmation lasts until the pod gets a new sandbox, which shows in its addresses.
  if (shownOn(pod) === sourcesOf(pod, claim)) return applied >= namespacePods.readdressedAt(pod);
  const hasPorts = claim.grants.every(({ address }) => {
    const binding = bindings.get(bindingName(address));
    return binding?.spec.egress?.some((slice) => slice.node === node) && acknowledgements.knowsHeld(node, binding);
  });
  return (
    hasPorts && applied >= versionOf(pod) && !!ledger.stored(claim.key) && acknowledgements.hasApplied(node, claim)
  );
}
