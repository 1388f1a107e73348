import type { ClaimRules } from '../../api/claim.ts';
import { FAMILIES, type Family, parseAddresses } from '../../api/values/address.ts';
import { SetMap } from '../../lib/set-map.ts';
import type { ForwardingUse } from '../path-prover.ts';

/** Maps a node to the Direct and NAT claims that have pods there and elsewhere. */
export class BackendIndex {
  readonly #nodesByClaim = new Map<string, string[]>();
  readonly #claimsByNode = new SetMap<string, string>();
  readonly #claimsByFamily = new SetMap<Family, string>();

  readonly #modes = { Direct: new Set<string>(), NAT: new Set<string>() };

  /** The claims whose packets may have to cross a router on their way to a backend's node. */
  readonly routed = new Set<string>();

  /** The address families of the Direct and NAT claims that have pods on several nodes. */
  get families(): Family[] {
    return FAMILIES.filter((family) => this.#claimsByFamily.count(family) > 0);
  }

  get use(): ForwardingUse {
    return this.#modes.Direct.size > 0 ? 'direct' : this.#modes.NAT.size > 0 ? 'translated' : 'none';
  }

  claimsOn(node: string): string[] {
    return this.#claimsByNode.get(node);
  }

  set(claim: string, { addresses = [], backends = [], formerNodes = [], forwarding, egress }: ClaimRules = {}): void {
    for (const node of this.#nodesByClaim.get(claim) ?? []) this.#claimsByNode.delete(node, claim);
    this.#nodesByClaim.delete(claim);
    for (const family of FAMILIES) this.#claimsByFamily.delete(family, claim);
    if (forwarding?.routed || egress?.routed) this.routed.add(claim);
    else this.routed.delete(claim);
    for (const claims of Object.values(this.#modes)) claims.delete(claim);
    if (forwarding?.mode !== 'Direct' && forwarding?.mode !== 'NAT') return;
    this.#modes[forwarding.mode].add(claim);
    const nodes = [...new Set([...backends, ...formerNodes].map(({ node = '' }) => node))];
    if (nodes.length < 2) return;
    this.#nodesByClaim.set(claim, nodes);
    for (const node of nodes) this.#claimsByNode.add(node, claim);
    for (const { family } of parseAddresses(addresses.map(({ address }) => address)))
      this.#claimsByFamily.add(family, claim);
  }
}
