import type { AgentReport } from '../../api/agent-report.ts';
import type { ClaimRules } from '../../api/claim.ts';
import { contains, FAMILIES, parseRange } from '../../api/values/address.ts';
import type { NodeFaults } from '../../core/forwarding/backend-faults.ts';
import { same } from '../../lib/same.ts';
import type { HostLink } from '../linux/inventory.ts';

/** What each node, this one included, knows to be wrong with its pods. */
export class Faults {
  readonly byNode = new Map<string, NodeFaults>();
  podNetwork: AgentReport['podNetwork'];
  /** The bridges ever seen with an address in the pod ranges. A bridge that is down loses its IPv6 addresses. */
  readonly #podBridges = new Set<string>();
  /** Since the last `takeClaims`: the nodes whose pod network has changed, and the addresses of changed pods. */
  readonly #changed = new Set<string | undefined>();

  /** Works out whether packets can reach this node's pods. */
  readOwn(links: HostLink[], podRanges: string[] = []): void {
    const ranges = podRanges.flatMap((text) => parseRange(text) ?? []);
    for (const { name, addresses, ports } of links)
      if (ports && addresses.some(({ address }) => ranges.some((range) => contains(range, address))))
        this.#podBridges.add(name);
    const down = links.find(({ name, ports, isUp }) => ports && !isUp && this.#podBridges.has(name));
    const addressed = links.filter(({ addresses }) => addresses.length > 0);
    const causes = FAMILIES.filter((family) => ranges.some((range) => range.family === family)).flatMap((family) => {
      if (down) return [[family, `the pods' bridge ${down.name} is down`]];
      const isOff = addressed.length > 0 && !addressed.some(({ forwards }) => forwards.includes(family));
      const sysctl = family === 'IPv4' ? 'net.ipv4.ip_forward' : 'net.ipv6.conf.all.forwarding';
      return isOff ? [[family, `${sysctl} is 0`]] : [];
    });
    this.podNetwork = causes[0] && (Object.fromEntries(causes) as AgentReport['podNetwork']);
  }

  set(node: string, now: NodeFaults | undefined): void {
    const before = this.byNode.get(node);
    if (same(now, before)) return;
    if (now) this.byNode.set(node, now);
    else this.byNode.delete(node);
    if (!same(now?.podNetwork, before?.podNetwork)) this.#changed.add(node);
    const [fresh, old] = [now?.silentPods ?? [], before?.silentPods ?? []];
    for (const pod of [...fresh, ...old])
      if (![fresh, old].every((pods) => pods.some((each) => same(each, pod)))) this.#changed.add(pod.address);
  }

  /** The keys of the claims whose backends' faults have changed since the last call. */
  takeClaims(claims: ReadonlyMap<string, ClaimRules>): string[] {
    if (this.#changed.size === 0) return [];
    const isConcerned = ({ backends = [] }: ClaimRules): boolean =>
      backends.length > 1 &&
      backends.some(({ node, address }) => this.#changed.has(node) || this.#changed.has(address));
    const keys = [...claims].flatMap(([key, rules]) => (isConcerned(rules) ? key : []));
    this.#changed.clear();
    return keys;
  }
}
