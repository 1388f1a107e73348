/** Chooses how packets get from the holder of an address to a pod. */
import { type Address, parseAddresses } from '../../api/values/address.ts';
import { isRouted } from '../../api/bgp.ts';
import type { Backend, Forwarding } from '../../api/claim.ts';
import { isFinished, type Pod } from '../../api/kubernetes.ts';
import { type Candidate, mayStillForward } from '../placement/candidate.ts';
import { isMeantFor } from '../placement/eligibility.ts';
import { type DirectVip, nextHop, whyApart, whyFiltered } from './next-hop.ts';

export interface PodPath {
  backends: Backend[];
  forwarding?: Forwarding;
}

const ON_SEGMENT = { reason: "the pod's node is on the address's segment" };
const ROUTED = { reason: "every node can hand packets to the pod's node", routed: true };

export interface PodVip extends DirectVip {
  /** Why one of the address's possible holders cannot hand packets over. */
  noHandover?: string;
}

/**
 * Why packets for the address cannot be handed over. Every node that it could move to is checked, so that neither a
 * move nor a reboot changes the pods' path.
 */
export function whyNoHandover(vip: PodVip, listed: readonly string[], nodes: readonly Candidate[]): string | undefined {
  const { address, pool, offSubnet, announce } = vip;
  const needs = {
    address,
    offSubnet,
    announce,
    interface: vip.interface,
    nodeSelector: pool?.spec.nodeSelector,
  };
  const gapOf = ({ kernel }: Candidate): string | undefined => kernel?.handover?.[address.family];
  const node = nodes.find((each) => gapOf(each) && (listed.includes(each.name) || isMeantFor(each, needs, nodes)));
  if (node) return `node ${node.name} may hold ${address.text}, and cannot hand packets on (${gapOf(node)})`;
  return (isRouted(vip) ? whyApart(vip, nodes) : undefined) ?? whyFiltered(vip, nodes);
}

/** A pod's IPs. A finished pod has none, as another pod may have them by now. */
export const liveAddresses = (pod: Pod | undefined): Address[] =>
  !pod || isFinished(pod) ? [] : parseAddresses(pod.status?.podIPs?.map(({ ip }) => ip) ?? []);

/** The node's address for direct forwarding, or why there is none. */
function hopToPod(vip: PodVip, node: Candidate | undefined, wasDirect: boolean): Address | string {
  const mode = vip.pool?.spec.podForwarding ?? 'Auto';
  if (mode === 'NAT') return `pool ${vip.pool?.name} has podForwarding: NAT`;
  if (!node || (node.agent !== 'live' && !(wasDirect && mayStillForward(node))))
    return "the pod's node has no live agent";
  const hop = nextHop(vip, node, mode === 'Direct');
  return mode === 'Direct' || typeof hop === 'string' ? hop : (vip.noHandover ?? hop);
}

export function routeToPod(
  pod: Pod | undefined,
  vips: PodVip[],
  node: Candidate | undefined,
  before?: Forwarding,
): PodPath {
  const pairs = vips.flatMap((vip) => {
    const own = liveAddresses(pod).find(({ family }) => family === vip.address.family);
    return own ? { own, hop: hopToPod(vip, node, before?.mode === 'Direct') } : [];
  });
  if (pairs.length === 0) return { backends: [] };
  const obstacle = pairs.map(({ hop }) => hop).find((hop) => typeof hop === 'string');
  return {
    backends: pairs.map(({ own, hop }) => ({
      address: own.text,
      node: pod?.spec.nodeName,
      via: obstacle || typeof hop === 'string' ? undefined : hop.text,
    })),
    forwarding: obstacle
      ? { mode: 'NAT', reason: obstacle }
      : { mode: 'Direct', ...(vips.some(isRouted) ? ROUTED : ON_SEGMENT) },
  };
}
