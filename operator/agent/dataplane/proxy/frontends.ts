/** What HAProxy has to serve on this node. */
import type { ActiveListener, ClaimRules, Policy } from '../../../api/claim.ts';
import type { Address } from '../../../api/values/address.ts';
import { activeAmong } from '../../../core/forwarding/endpoints.ts';
import { isHttp } from '../../../core/forwarding/policy.ts';
import { Counts } from '../../../lib/counts.ts';
import { preferring, type Target, targetsOf } from '../targets.ts';

/** One claim on one address. */
export interface Frontend {
  claim: string;
  vip: Address;
  /** The policies to try, in order. The first that HAProxy accepts is used. */
  policies: Policy[];
  /** All connections of one client go to one target, whatever the policy. */
  affinity?: boolean;
  listeners: { port: number; http: boolean; targets: Target[] }[];
  /** The targets to health-check: those of the first TCP listener, or else of the first listener. */
  checked: Target[];
}

export function frontendsOf(claim: string, status: ClaimRules, vips: Address[], node: string): Frontend[] {
  if (status.forwarding?.mode !== 'Proxy') return [];
  const { policy = {}, previousPolicy = policy, listeners = [] } = status;
  const tcp = listeners.filter(({ protocol }) => protocol.includes('TCP'));
  const first = tcp[0] ?? (policy.healthCheck?.port ? listeners[0] : undefined);
  if (!first) return [];
  const serversOf = (vip: Address, listener: ActiveListener): Target[] => {
    const active = activeAmong(targetsOf(status, vip, listener, node));
    // A node with no backend of its own is not the holder, and its clients are inside the cluster.
    return status.forwarding?.local ? preferring(active, 'local') : active;
  };
  return vips.map((vip) => ({
    claim,
    vip,
    policies: [policy, previousPolicy, {}],
    affinity: status.forwarding?.affinity,
    listeners: tcp.map((each) => ({
      port: each.port,
      http: isHttp(each),
      targets: serversOf(vip, each),
    })),
    checked: serversOf(vip, first),
  }));
}

/** The frontends of all proxied claims. A change of any other claim costs nothing here. */
export class FrontendIndex {
  /** Whether a frontend, or this node's role for its address, has changed since the last `take`. */
  hasChanged = true;
  readonly #byClaim = new Map<string, Frontend[]>();
  readonly #vips = new Counts<string>();

  set(claim: string, frontends: Frontend[] = []): void {
    const before = this.#byClaim.get(claim) ?? [];
    for (const { vip } of before) this.#vips.add(vip.text, -1);
    for (const { vip } of frontends) this.#vips.add(vip.text, 1);
    if (frontends.length > 0) this.#byClaim.set(claim, frontends);
    else this.#byClaim.delete(claim);
    this.hasChanged ||= before.length + frontends.length > 0;
  }

  /** Call it when this node's role for an address has changed. */
  noteRole(address: string): void {
    this.hasChanged ||= this.#vips.has(address);
  }

  /** `hasRole` leaves out other nodes' addresses, so that their changes cause no reload here. */
  take(hasRole: (vip: Address) => boolean): Frontend[] {
    this.hasChanged = false;
    const all = [...this.#byClaim.keys()].sort().flatMap((claim) => this.#byClaim.get(claim)!);
    const seen = new Set<string>();
    return all.flatMap((frontend) => {
      if (!hasRole(frontend.vip)) return [];
      // A port that two claims list for a moment is served for one of them.
      const listeners = frontend.listeners.filter(
        ({ port }) => seen.size < seen.add(`${frontend.vip.text} ${port}`).size,
      );
      return listeners.length === frontend.listeners.length ? frontend : { ...frontend, listeners };
    });
  }
}
