import { SetMap } from '../../lib/set-map.ts';
import { PortSet } from './port-set.ts';
import { byAge, type ClaimState } from '../ipam/claim-state.ts';

export const portsOf = ({ port, count = 1 }: { port: number; count?: number }): number[] =>
  Array.from({ length: count }, (_, offset) => port + offset);

/** Which pod has which port of one address. A port number belongs to one pod, whatever the protocol. */
export class PortIndex {
  /** Ports that were used and are free again, the longest free first. */
  readonly freed = new Set<number>();
  /** The ports in `freed`, as a PortSet. */
  readonly freedSet = new PortSet();
  readonly used = new PortSet();
  /** The highest port ever added. The search for a new port starts above it, also after a restart. */
  highest = 0;
  readonly #users = new SetMap<number, ClaimState>();
  readonly #entries = new SetMap<string, ClaimState>();

  get pods(): number {
    return this.#entries.size;
  }

  isUsedByOthers(port: number, uid: string): boolean {
    return this.used.has(port) && this.#users.get(port).some((user) => user.uid !== uid);
  }

  isUsedByOlder(port: number, claim: ClaimState): boolean {
    return this.#users.get(port).some((user) => user.uid !== claim.uid && byAge(user, claim) < 0);
  }

  /** The ports that claims other than this one have. */
  usedByOthers(uid: string): PortSet {
    const ports = this.used.copy();
    const own = this.#entries.get(uid).flatMap(({ listeners }) => listeners.flatMap(portsOf));
    for (const port of own) if (!this.isUsedByOthers(port, uid)) ports.delete(port);
    return ports;
  }

  add(claim: ClaimState): void {
    this.#entries.add(claim.uid, claim);
    for (const port of claim.listeners.flatMap(portsOf)) {
      this.#users.add(port, claim);
      this.used.add(port);
      this.freed.delete(port);
      this.freedSet.delete(port);
      this.highest = Math.max(this.highest, port);
    }
  }

  remove(claim: ClaimState): void {
    this.#entries.delete(claim.uid, claim);
    for (const port of claim.listeners.flatMap(portsOf)) {
      this.#users.delete(port, claim);
      if (this.#users.count(port) > 0) continue;
      this.used.delete(port);
      this.freed.add(port);
      this.freedSet.add(port);
    }
  }
}
