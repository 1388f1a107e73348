/** Resolves `backend.nodes`, and judges the nodes' health. */
import { type Family, parseAddress, parseAddresses } from '../../api/values/address.ts';
import type { Backend, NodeBackend } from '../../api/claim.ts';
import type { Verdict } from '../../api/conditions.ts';
import type { Node } from '../../api/kubernetes.ts';
import { quote, someOf } from '../../api/values/text.ts';
import { ascending } from '../../lib/ascending.ts';
import { matches } from '../placement/selector.ts';

export interface NodeBackends {
  backends: Backend[];
  /** Why a node or an entry is left out. */
  skipped: string[];
}

export function nodeBackends(wanted: NodeBackend, families: Family[], nodes: readonly Node[]): NodeBackends {
  const skipped = (wanted.addresses ?? [])
    .filter((text) => !parseAddress(text))
    .map((text) => `${quote(text)} is not an address`);
  const listed = parseAddresses(wanted.addresses ?? []).filter(({ family }) => families.includes(family));
  const backends: Backend[] = listed.map(({ text }) => ({ address: text }));
  const types = wanted.prefer === 'InternalIP' ? ['InternalIP', 'ExternalIP'] : ['ExternalIP', 'InternalIP'];
  for (const { metadata, status } of nodes.filter(
    (node) => wanted.selector && matches(wanted.selector, node.metadata.labels),
  )) {
    const own = types.flatMap((type) => status?.addresses?.filter((each) => each.type === type) ?? []);
    for (const family of families) {
      const address = parseAddresses(own.map((each) => each.address)).find((each) => each.family === family);
      if (address) backends.push({ address: address.text, node: metadata.name });
      else skipped.push(`node ${metadata.name} has no ${family} ExternalIP or InternalIP`);
    }
  }
  const distinct = [...new Map(backends.map((backend) => [backend.address, backend])).values()];
  return { backends: distinct.sort((a, b) => ascending(a.address, b.address)), skipped: skipped.sort() };
}

/** The verdict on the nodes' health checks. Undefined while no node has been checked and none is skipped. */
export function healthVerdict({ backends, skipped }: NodeBackends): Verdict | undefined {
  const failing = backends.filter(({ healthy }) => healthy === false);
  const causes = [...failing.map(({ address, node = address, failure }) => `${node}: ${failure}`), ...skipped];
  if (failing.length > 0 && failing.length === backends.length)
    return {
      ok: false,
      reason: 'AllUnhealthy',
      message: `every node fails its check, so all are tried (${someOf(causes)})`,
    };
  if (causes.length > 0) {
    const reason = failing.length > 0 ? 'SomeUnhealthy' : 'NodeWithoutAddress';
    return { ok: false, reason, message: `left out: ${someOf(causes)}` };
  }
  return backends.some(({ healthy }) => healthy)
    ? { ok: true, reason: 'Healthy', message: 'every node passes its check' }
    : undefined;
}
