/** Finds the ready backends that their own nodes report as faulty, and decides which of them get no new flows. */
import type { AgentReport, SilentPod } from '../../api/agent-report.ts';
import type { Address } from '../../api/values/address.ts';
import { ascending } from '../../lib/ascending.ts';

/** What one node knows to be wrong with its pods. */
export interface NodeFaults extends Pick<AgentReport, 'podNetwork' | 'silentPods'> {
  /** The node's own addresses. A pod on the host's network needs no pod network. */
  hostAddresses: string[];
}

export type BackendFault = { is: 'podNetwork'; cause: string } | { is: SilentPod['state'] };

export function faultsIn(report: Pick<AgentReport, 'links' | 'podNetwork' | 'silentPods'>): NodeFaults | undefined {
  const { links, podNetwork, silentPods } = report;
  if (!podNetwork && !silentPods) return undefined;
  const own = podNetwork ? links.flatMap(({ addresses }) => addresses.map(({ address }) => address.text)) : [];
  return { podNetwork, silentPods, hostAddresses: own };
}

export function faultOf(
  { address, port }: { address: Address; port: number },
  protocol: string,
  faults: NodeFaults | undefined,
): BackendFault | undefined {
  const cause = faults?.podNetwork?.[address.family];
  if (cause && !faults.hostAddresses.includes(address.text)) return { is: 'podNetwork', cause };
  const silent =
    protocol === 'TCP' && faults?.silentPods?.find((pod) => pod.address === address.text && pod.port === port);
  return silent ? { is: silent.state } : undefined;
}

/**
 * The backends of one port that get no new flows: those with no pod network, unless that is all of them, and up to half
 * of the rest, as overload can look like silence. Silent pods, which hang a client, go before those that refuse it. The
 * choice depends only on the reports, so all nodes make the same.
 */
export function leftOutOf<T extends { address: Address }>(
  active: T[],
  faultOfBackend: (backend: T) => BackendFault | undefined,
): Set<T> {
  const faults = new Map(active.map((backend) => [backend, faultOfBackend(backend)?.is]));
  const having = (fault: BackendFault['is']): T[] =>
    active.filter((each) => faults.get(each) === fault).sort((a, b) => ascending(a.address.value, b.address.value));
  const cutOff = having('podNetwork');
  if (cutOff.length === active.length) return new Set();
  const most = Math.floor((active.length - cutOff.length) / 2);
  return new Set([...cutOff, ...[...having('Silent'), ...having('Refusing')].slice(0, most)]);
}
