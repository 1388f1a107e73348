import { type Address, addressOfBinding, type Family } from '../../api/values/address.ts';
import type { VipBinding } from '../../api/binding.ts';
import type { Service } from '../../api/kubernetes.ts';
import type { VipPool } from '../../api/pool.ts';
import { annotatedAddresses } from '../../api/requests/former.ts';
import { externalAddresses, shownAddresses } from '../../api/requests/service-request.ts';
import { SetMap } from '../../lib/set-map.ts';
import { type BindingState, bindingStateOf } from './binding-state.ts';
import { IntervalSet } from '../../lib/intervals.ts';
import { PoolHistory } from '../pools/pool-history.ts';
import { PortIndex } from '../podports/port-index.ts';
import { byAge, isPod, type ClaimState } from './claim-state.ts';
import { FormerAddresses } from './former-addresses.ts';
import { NamespaceUsage } from './namespace-usage.ts';
import type { StaticAddress } from './static-address.ts';

const MOST_RELEASED_INDEXES = 16;
const NO_PORTS = new PortIndex();

interface AllocationEntry {
  address: Address;
  claims: Set<ClaimState>;
  shownBy: Set<string>;
  externalTo: Set<string>;
  bindingState?: BindingState;
  /** The address's pool, with the history that it had when the address was drawn. A recreated pool gets a new one. */
  origin?: { pool: string; history: PoolHistory };
}

/** Who uses which address: claims, VipBindings, and the status and externalIPs of every Service, ours or not. */
export class AllocationIndex {
  /** Every address that anybody uses. */
  readonly taken: Record<Family, IntervalSet> = { IPv4: new IntervalSet(), IPv6: new IntervalSet() };
  /** Addresses that an outside source has reserved and no claim has yet, each with its pool. */
  readonly offered = new Map<string, string>();
  readonly usage = new NamespaceUsage();
  readonly former = new FormerAddresses();
  staticAddresses = new Map<string, StaticAddress>();
  readonly #entries = new Map<string, AllocationEntry>();
  readonly #claims = new Map<string, ClaimState>();
  readonly #shown = new Map<string, Address[]>();
  /** Maps a Service to the addresses and hostnames that another load balancer has put in its status. */
  readonly #foreign = new Map<string, (Address | string)[]>();
  readonly #external = new Map<string, Address[]>();
  readonly #histories = new Map<string, PoolHistory>();
  readonly #boundByPool = new SetMap<string, string>();
  readonly #byKey = new SetMap<string, ClaimState>();
  readonly #podAddresses = new Map<string, Address>();
  readonly #portIndexes = new Map<string, PortIndex>();
  /** The latest released addresses. They keep their port index, so that their freed ports are still reused last. */
  readonly #released = new Set<string>();

  setClaim(key: string, claim: ClaimState | undefined): void {
    const before = this.#claims.get(key);
    if (claim === before) return;
    if (claim) this.#claims.set(key, claim);
    else this.#claims.delete(key);
    this.usage.set(key, claim);
    const lacks = ({ family }: Address): boolean => !claim?.grants.some(({ address }) => address.family === family);
    this.former.set(`claim ${key}`, claim?.former?.filter(lacks));
    for (const { address, sharingKey } of claim?.grants ?? []) {
      if (sharingKey) this.#byKey.add(sharingKey, claim!);
      if (isPod(claim!)) this.#ownPortIndex(address).add(claim!);
      this.#edit(address, ({ claims }) => claims.add(claim!));
    }
    for (const { address, sharingKey } of before?.grants ?? []) {
      if (sharingKey) this.#byKey.delete(sharingKey, before!);
      if (isPod(before!)) this.#ownPortIndex(address).remove(before!);
      this.#edit(address, ({ claims }) => claims.delete(before!));
    }
  }

  setBinding(name: string, binding: VipBinding | undefined): void {
    const address = addressOfBinding(name);
    if (address) this.setBindingState(address, binding && bindingStateOf(binding));
  }

  setBindingState(address: Address, bindingState: BindingState | undefined): void {
    this.#edit(address, (entry) => {
      if (entry.bindingState) this.#boundByPool.delete(entry.bindingState.pool, address.text);
      if (bindingState) this.#boundByPool.add(bindingState.pool, address.text);
      entry.bindingState = bindingState;
    });
    const history = this.#entries.get(address.text)?.origin?.history;
    if (bindingState?.held) history?.noteHeld(address);
    if (bindingState?.occupant) history?.noteOccupied(address, bindingState.occupant);
  }

  setPool(name: string, now: VipPool | undefined, before?: VipPool): void {
    if (now?.metadata.uid === before?.metadata.uid) return;
    if (before) this.#histories.delete(name);
    if (now?.status) this.historyOf(name).restore(now.status);
  }

  setService(key: string, service: Service | undefined): void {
    const [shown, own] = [shownAddresses(service), service ? annotatedAddresses(service) : []];
    const hostnames = service?.status?.loadBalancer?.ingress?.flatMap(({ ip, hostname }) => (!ip && hostname) || []);
    const foreign = shown.filter(({ text }) => !own.some((address) => address.text === text));
    this.setShown(key, shown, [...foreign, ...((own.length === 0 && hostnames) || [])]);
    this.setExternal(key, externalAddresses(service));
    // The Service's claim may not exist yet, so its annotated addresses are kept for it here.
    const isWaiting = service?.spec.type === 'LoadBalancer' && !service.status?.loadBalancer?.ingress?.length;
    this.former.set(`service ${key}`, isWaiting ? own : undefined);
  }

  setExternal(service: string, addresses: Address[]): void {
    for (const address of this.#external.get(service) ?? [])
      this.#edit(address, ({ externalTo }) => externalTo.delete(service));
    for (const address of addresses) this.#edit(address, ({ externalTo }) => externalTo.add(service));
    if (addresses.length > 0) this.#external.set(service, addresses);
    else this.#external.delete(service);
  }

  /** Records a Service's status. `foreign` are its addresses and hostnames not annotated as Berth's. */
  setShown(service: string, addresses: Address[], foreign: (Address | string)[] = addresses): void {
    if (foreign.length > 0) this.#foreign.set(service, foreign);
    else this.#foreign.delete(service);
    for (const address of this.shownBy(service)) this.#edit(address, ({ shownBy }) => shownBy.delete(service));
    for (const address of addresses) this.#edit(address, ({ shownBy }) => shownBy.add(service));
    if (addresses.length > 0) this.#shown.set(service, addresses);
    else this.#shown.delete(service);
  }

  claim(key: string): ClaimState | undefined {
    return this.#claims.get(key);
  }

  isTaken(address: Address): boolean {
    return this.#entries.has(address.text);
  }

  /** The claims on an address: its owner first, then by age. */
  claimsOn(address: Address): ClaimState[] {
    const entry = this.#entries.get(address.text);
    const owns = ({ key }: ClaimState): number => Number(key === entry?.bindingState?.owner?.key);
    return [...(entry?.claims ?? [])].sort((a, b) => owns(b) - owns(a) || byAge(a, b));
  }

  /** The pool that an address in use, or on offer, was drawn from. */
  poolOf({ text }: Address): string | undefined {
    const entry = this.#entries.get(text);
    const [claim] = entry?.claims ?? [];
    return (
      entry?.bindingState?.pool ??
      claim?.grants.find(({ address }) => address.text === text)?.pool ??
      this.offered.get(text)
    );
  }

  drawnFrom(pool: string): Address[] {
    return this.#boundByPool.get(pool).flatMap((text) => this.#entries.get(text)?.address ?? []);
  }

  historyOf(pool: string): PoolHistory {
    const history = this.#histories.get(pool) ?? new PoolHistory();
    this.#histories.set(pool, history);
    return history;
  }

  /** Whether an address in use is on its pool's list of addresses that another machine answers for. */
  isOccupied(address: Address): boolean {
    const { bindingState, origin } = this.#entries.get(address.text) ?? {};
    return !!bindingState?.occupant && !!origin?.history.isOccupied(address);
  }

  /** For a released address: the nodes that may still serve it. */
  stillServedBy(address: Address): string[] | undefined {
    return this.bindingStateOf(address)?.awaits;
  }

  /** The control plane's ports, if Services may share the address. The VipBinding covers a missing mirror pod. */
  staticPortsOn(address: Address): number[] | undefined {
    return this.staticAddresses.get(address.text)?.ports ?? this.bindingStateOf(address)?.staticPorts;
  }

  bindingStateOf(address: Address): BindingState | undefined {
    return this.#entries.get(address.text)?.bindingState;
  }

  /** The addresses in a Service's status. */
  shownBy(service: string): Address[] {
    return this.#shown.get(service) ?? [];
  }

  foreignIn(service: string): (Address | string)[] {
    return this.#foreign.get(service) ?? [];
  }

  /** The Services whose status shows an address. */
  showing(address: Address): string[] {
    return [...(this.#entries.get(address.text)?.shownBy ?? [])];
  }

  /** The Services that have an address among their externalIPs. */
  listingExternally(address: Address): string[] {
    return [...(this.#entries.get(address.text)?.externalTo ?? [])];
  }

  grantedUnder(sharingKey: string): ClaimState[] {
    return this.#byKey.get(sharingKey);
  }

  /** The addresses that pods share. */
  podAddresses(): Address[] {
    return [...this.#podAddresses.values()];
  }

  isForPods(address: Address): boolean {
    return this.#podAddresses.has(address.text);
  }

  /** The pods' ports on an address. Callers must not change the result. */
  portsOn(address: Address): PortIndex {
    return this.#portIndexes.get(address.text) ?? NO_PORTS;
  }

  #ownPortIndex({ text }: Address): PortIndex {
    this.#released.delete(text);
    if (!this.#portIndexes.has(text)) this.#portIndexes.set(text, new PortIndex());
    return this.#portIndexes.get(text)!;
  }

  #retirePortIndex({ text }: Address): void {
    if (!this.#portIndexes.has(text) || this.#released.add(text).size <= MOST_RELEASED_INDEXES) return;
    const [oldest] = this.#released;
    this.#released.delete(oldest!);
    this.#portIndexes.delete(oldest!);
  }

  #edit(address: Address, change: (entry: AllocationEntry) => void): void {
    const entry = this.#entries.get(address.text) ?? {
      address,
      claims: new Set(),
      shownBy: new Set(),
      externalTo: new Set(),
    };
    change(entry);
    this.#keepHistory(entry);
    if (entry.bindingState || entry.claims.size > 0 || entry.shownBy.size > 0 || entry.externalTo.size > 0) {
      if (!this.#entries.has(address.text)) this.taken[address.family].add(address.value);
      this.#entries.set(address.text, entry);
    } else {
      this.#entries.delete(address.text);
      this.taken[address.family].delete(address.value);
      this.#retirePortIndex(address);
    }
    const forPods = entry.bindingState ? !entry.bindingState.owner : !!this.#portIndexes.get(address.text)?.pods;
    if (forPods) this.#podAddresses.set(address.text, address);
    else this.#podAddresses.delete(address.text);
  }

  /** Updates the pool's history. Only the VipBinding counts, as no node has served an address without one. */
  #keepHistory(entry: AllocationEntry): void {
    const { address, bindingState, origin } = entry;
    if (bindingState?.pool === origin?.pool) return;
    entry.origin = bindingState && { pool: bindingState.pool, history: this.historyOf(bindingState.pool) };
    if (entry.origin) entry.origin.history.noteTaken(address);
    else origin?.history.noteFreed(address);
  }
}
