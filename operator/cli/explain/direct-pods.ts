/** Finds problems that arise because a direct Service's pods see their clients' real addresses. */
import * as z from 'zod';
import type { LoadBalancerClaim } from '../../api/claim.ts';
import { Kinds } from '../../api/kinds.ts';
import type { Pod, Service } from '../../api/kubernetes.ts';
import { ForeignAnnotation } from '../../api/names.ts';
import type { Finding } from '../../api/reasons.ts';
import { type Address, parseAddresses } from '../../api/values/address.ts';
import { someOf } from '../../api/values/text.ts';
import { selectorText, sourcesOfNode, whyClientsAreRefused } from '../../core/forwarding/network-policies.ts';
import { reportedStateOf } from '../../core/ipam/claim-state.ts';
import { isNear } from '../../core/placement/links.ts';
import { withinPool } from '../../core/forwarding/source-ranges.ts';
import type { Connection } from '../connection.ts';
import type { Check } from '../output.ts';
import type { Snapshot } from '../snapshot.ts';
import { problemStep } from './path.ts';

const networkStatusSchema = z.array(z.object({ ips: z.array(z.string()).optional(), default: z.boolean().optional() }));

/** The addresses of a pod's secondary interfaces, as Multus lists them. */
function furtherAddressesOf({ metadata }: Pod): Address[] {
  try {
    const networks = networkStatusSchema.parse(JSON.parse(metadata.annotations?.[ForeignAnnotation.networks] ?? '[]'));
    return parseAddresses(networks.flatMap((network) => (network.default ? [] : (network.ips ?? []))));
  } catch {
    return [];
  }
}

function whyRepliesBypassNode(pods: Pod[], { members }: Snapshot): Finding | undefined {
  const links = members.flatMap((member) => member.links);
  const names = pods.flatMap((pod) =>
    furtherAddressesOf(pod).some((each) => isNear(links, each)) ? pod.metadata.name : [],
  );
  const message = `pod ${someOf(names)} has a second interface on the LAN, and answers the clients there from the wrong address`;
  return names.length > 0 ? { reason: 'SecondInterface', message } : undefined;
}

export async function directPodSteps(
  { metadata: { namespace }, spec: { selector } }: Service,
  claim: LoadBalancerClaim | undefined,
  { connection, snapshot }: { connection: Connection; snapshot: Snapshot },
): Promise<Check[]> {
  if (!selector || claim?.status?.forwarding?.mode !== 'Direct') return [];
  const [pods, policies] = await Promise.all([
    connection.list(Kinds.pod, { namespace, labelSelector: selectorText(selector) }),
    connection.list(Kinds.networkPolicy, { namespace }),
  ]);
  const refusal = whyClientsAreRefused({
    policies,
    pods: pods.map(({ metadata }) => metadata.labels ?? {}),
    families: reportedStateOf(claim).grants.map(({ address }) => address.family),
    nodeAddresses: snapshot.nodes.flatMap(({ spec }, index) =>
      sourcesOfNode(snapshot.members[index]!.internal, spec?.podCIDRs),
    ),
    sourceRanges: withinPool(claim.status.sourceRanges, snapshot.bindingsOf(claim)[0]?.spec.sourceRanges),
  });
  return [refusal, whyRepliesBypassNode(pods, snapshot)].flatMap((finding) =>
    finding ? { ...problemStep('Pods', finding), level: 'warning' as const } : [],
  );
}
