import { SetMap } from '../api/set-map.ts';
import type { Tenant } from './tenant.ts';

export const portsOf = ({ port, count = 1 }: { port: number; count?: number }): number[] =>
  Array.from({ length: count }, (_, offset) => port + offset);

/** Which pod has which port of one address. A number belongs to one pod, whatever the protocol. */
export class PortBook {
  /** Ports that were used and are free again, the longest free first. */
  readonly freed = new Set<number>();
  /** The highest port ever entered. The search for a new one starts above it, also after a restart. */
  highest = 0;
  readonly #users = new SetMap<number, Tenant>();
  readonly #entries = new SetMap<string, Tenant>();

  get pods(): number {
    return this.#entries.size;
  }

  get used(): number[] {
    return this.#users.keys();
  }

  usersOf(port: number): Tenant[] {
    return this.#users.get(port);
  }

  enter(tenant: Tenant): void {
    this.#entries.add(tenant.uid, tenant);
    for (const port of tenant.listeners.flatMap(portsOf)) {
      this.#users.add(port, tenant);
      this.freed.delete(port);
      this.highest = Math.max(this.highest, port);
    }
  }

  strike(tenant: Tenant): void {
    this.#entries.delete(tenant.uid, tenant);
    for (const port of tenant.listeners.flatMap(portsOf)) {
      this.#users.delete(port, tenant);
      if (this.#users.count(port) === 0) this.freed.add(port);
    }
  }
}
