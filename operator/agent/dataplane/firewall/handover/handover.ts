import type { Address } from '../../../../api/values/address.ts';
import type { HostFacts } from '../../dataplane.ts';
import { KeyedParts } from '../keyed-parts.ts';
import type { Tables } from '../table-parts.ts';
import { detourParts, hookedIn, hookParts, hostParts, senderParts } from './link-parts.ts';

/** Keeps the ingress hooks and the rules for each next hop, for as long as some listener or egress needs them. */
export class Handover {
  readonly parts: KeyedParts;
  readonly #tables: Tables;
  #forHost: string[] = [];
  #last?: { host: HostFacts; isNeeded: boolean; hasDup: boolean };

  constructor(tables: Tables) {
    this.#tables = tables;
    // `demand` is left out, so that the handover's own parts do not count as a need for it.
    this.parts = new KeyedParts({ editsOf: (table) => tables.editsOf(table), refused: tables.refused });
  }

  /** Updates the hooks and the next hops' rules. Call it last before each commit. */
  finish(host: HostFacts, hasDup: boolean): void {
    const demand = this.#tables.demand!;
    const [last, isNeeded] = [this.#last, demand.isAny];
    const hasChanged = last?.host !== host || last.isNeeded !== isNeeded || last.hasDup !== hasDup;
    this.#last = { host, isNeeded, hasDup };
    if (hasChanged) this.#setHost(isNeeded ? host : undefined, hasDup);
    for (const via of [...demand.takeChanges(), ...(hasChanged ? demand.hops : [])])
      this.#setHop(via, demand.has(via) ? host : undefined, hasDup);
  }

  #setHost(host: HostFacts | undefined, hasDup: boolean): void {
    for (const name of this.#forHost.splice(0)) this.parts.set(name, undefined);
    if (!host) return;
    const hooks = hookedIn(host).flatMap((link) =>
      hookParts(link).map((parts) => [`the ${parts.table} hook of ${link.name}`, parts] as const),
    );
    for (const [name, parts] of [['the ingress', hostParts(host, hasDup)] as const, ...hooks]) {
      this.parts.set(name, parts);
      this.#forHost.push(name);
    }
  }

  #setHop(via: Address, host: HostFacts | undefined, hasDup: boolean): void {
    this.parts.set(`the hop to ${via.text}`, host && senderParts(via, host));
    this.parts.set(`the detour to ${via.text}`, host && hasDup ? detourParts(via) : undefined);
  }
}
