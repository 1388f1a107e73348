import type { Address } from '../api/address.ts';
import { Ownership } from '../core/ownership/ownership.ts';
import type { Action, Assignment, Role } from '../core/ownership/types.ts';
import type { Timings } from '../core/timings.ts';
import type { Logger } from '../kube/log.ts';
import { Holdings } from './holdings.ts';
import type { HostLink } from './host/inventory.ts';
import { Wire } from './host/wire.ts';
import type { Layout, Spot } from './layout.ts';
import { conflicts, failovers, repairs } from './metrics.ts';

/** A LAN answers within this time. Waiting for it costs far less than waking once more to look. */
const ANSWER_MS = 1;

export interface KeeperHooks {
  /** Runs at every tick, so that other periodic checks need no timer of their own. */
  onTick: () => void;
  onRoleChange: (address: Address) => void;
  /** An address has left an interface, and its guard may go. */
  onRemoved: () => void;
}

/** Connects the ownership machine to real time, real frames and the kernel's addresses. */
export class Keeper {
  readonly holdings: Holdings;
  /** Why the kernel refused an address at the last attempt, by address. */
  readonly refusals = new Map<string, string>();
  readonly #ownership: Ownership;
  readonly #wire = new Wire();
  readonly #hooks: KeeperHooks;
  readonly #log: Logger;
  /** Marked addresses that were there before this agent, and may be an earlier agent's. */
  #leftovers = new Set<string>();
  #spots = new Map<string, Spot>();
  #timer?: NodeJS.Timeout;
  #stopped = false;

  constructor(
    settings: { nodeName: string; timings: Timings },
    obeyed: Map<string, number>,
    hooks: KeeperHooks,
    log: Logger,
  ) {
    this.#ownership = new Ownership(settings.nodeName, settings.timings, obeyed);
    this.holdings = new Holdings(settings.timings.lifetimeSeconds);
    this.#hooks = hooks;
    this.#log = log;
  }

  start(links: HostLink[]): void {
    this.#leftovers = new Set(links.flatMap(({ marked }) => [...marked.keys()]));
    this.#schedule();
  }

  /** Addresses stay where they are, for the next agent to adopt. */
  stop(): void {
    this.#stopped = true;
    clearTimeout(this.#timer);
  }

  roleOf(address: Address): Role {
    return this.#ownership.roleOf(address.text, performance.now());
  }

  standDown(address: Address, id: string): void {
    this.#ownership.standDown(address, id);
  }

  /** `mayHold` decides whether an address may be held at all. */
  configure({ spots, links, neighbours }: Layout, hostLinks: HostLink[], mayHold: (address: Address) => boolean): void {
    const addresses = [...spots.values()].map(({ address }) => address);
    this.#wire.configure(
      links,
      hostLinks.map(({ mac }) => mac),
      [...addresses, ...links.flatMap(({ gateways }) => gateways)],
    );
    this.#spots = spots;
    for (const key of this.refusals.keys()) if (!spots.has(key)) this.refusals.delete(key);

    const assignments = [...spots.values()].map(
      ({ address, binding: { metadata, spec, status }, link, foreignAt }): Assignment => ({
        address,
        id: metadata.uid,
        link: link?.carrier && !foreignAt && mayHold(address) ? link.name : undefined,
        nodes: spec.nodes,
        epoch: spec.epoch,
        reportedEpoch: status?.epoch,
        failoverMs: spec.failoverAfterMs,
      }),
    );
    const isPresent = (address: Address, link: string): boolean => {
      const prefixLength = spots.get(address.text)?.link?.marked.get(address.text);
      if (prefixLength === undefined || !this.#leftovers.delete(address.text)) return false;
      this.holdings.adopt({ address, link, prefixLength });
      return true;
    };
    this.#ownership.configure({ assignments, neighbours, isPresent }, performance.now());
    for (const { address, binding, link } of spots.values()) {
      if (link) this.holdings.setPrefixLength(address, link.name, binding.spec.prefixLength);
    }
    this.#act();
  }

  /** Compares an inventory, begun at `readAt`, with what should be there. */
  checkDrift(links: HostLink[], readAt: number): void {
    for (const { address, link } of this.holdings.takeMissing(links, readAt)) {
      this.#log.warn('an address has vanished from its interface', { address: address.text, link });
      repairs.inc({ what: 'address' });
      this.#ownership.missing(address, link, 'removed', performance.now());
    }
    this.#act();
  }

  #tick(): void {
    const now = performance.now();
    const listen = (): void => this.#wire.drain((frame) => this.#ownership.hear(frame, now));
    listen();
    const wasQuiet = !this.#ownership.busy;
    this.#ownership.tick(now);
    for (const action of this.#ownership.takeActions()) this.#carryOut(action);
    this.#hooks.onTick();
    const deadline = performance.now() + ANSWER_MS;
    while (wasQuiet && this.#ownership.busy && performance.now() < deadline && this.#wire.wait(ANSWER_MS)) listen();
    this.#act();
  }

  #act(): void {
    if (this.#stopped) return;
    for (const action of this.#ownership.takeActions()) this.#carryOut(action);
    this.#schedule();
  }

  #schedule(): void {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#tick(), Math.max(1, Math.ceil(this.#ownership.dueAt - performance.now())));
  }

  #carryOut(action: Action): void {
    const { address, link } = action;
    switch (action.do) {
      case 'add':
        if (action.failover) failovers.inc();
        return this.#add(address, link);
      case 'remove':
        return this.holdings.remove(address, link, () => {
          if (action.thenTell) this.#wire.send({ do: 'announce', address, link, to: action.thenTell });
          this.#log.info('let go of an address', { address: address.text, link, to: action.thenTell });
          this.#hooks.onRoleChange(address);
          this.#hooks.onRemoved();
        });
      case 'conflict':
        return conflicts.inc();
      case 'report':
        return this.#hooks.onRoleChange(address);
      default:
        return this.#wire.send(action);
    }
  }

  #add(address: Address, link: string): void {
    const prefixLength = this.#spots.get(address.text)!.binding.spec.prefixLength;
    this.holdings.add({ address, link, prefixLength }, (failure) => {
      if (failure) this.#ownership.missing(address, link, 'refused', performance.now());
      else this.#ownership.added(address, link, performance.now());
      // The announcement leaves before anything is logged.
      this.#act();
      if (!failure) this.refusals.delete(address.text);
      else if (this.refusals.get(address.text) === failure) return;
      else this.refusals.set(address.text, failure);
      const details = { address: address.text, link, error: failure };
      setImmediate(() =>
        this.#log.log(failure ? 'error' : 'info', failure ? 'could not add an address' : 'took an address', details),
      );
    });
  }
}
