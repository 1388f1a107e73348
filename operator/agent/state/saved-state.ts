/** What an agent keeps across a restart, in files under the host's /run. They outlive the agent and not the node. */
import { readFileSync } from 'node:fs';
import { mkdir, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { decodeLinks, encodeLinks, nodeOfLease, reportOf } from '../../api/agent-report.ts';
import type { BerthNodeStatus } from '../../api/berth-node.ts';
import type { VipBinding } from '../../api/binding.ts';
import type { ClaimStatus, LoadBalancerClaim } from '../../api/claim.ts';
import { keyOf, type Lease } from '../../api/kubernetes.ts';
import { parseAddress } from '../../api/values/address.ts';
import { type Entry, Journal } from '../../lib/journal.ts';
import { Serial } from '../../lib/serial.ts';
import {
  type Changes,
  type Contents,
  type DesiredState,
  noContents,
  type OwnNode,
  type Peer,
  type Router,
  type Vip,
} from './desired-state.ts';
import { peerOf, rulesOf, vipOf } from './from-resources.ts';

const FORMAT = { json: 1, journal: 2 };

/** `view.json`, which release 0.1.0 writes. */
interface View {
  bindings: VipBinding[];
  claims: LoadBalancerClaim[];
  leases: Lease[];
}

function* entriesOf({ vips, claims, peers, routers, self }: Changes | DesiredState['contents']): Generator<Entry> {
  for (const [key, vip] of vips) yield [`vip ${key}`, vip && { ...vip, address: undefined }];
  for (const [key, status] of claims) yield [`claim ${key}`, status];
  for (const [key, peer] of peers) yield [`peer ${key}`, peer && { ...peer, links: encodeLinks(peer.links) }];
  for (const [key, router] of routers) yield [`router ${key}`, router];
  for (const [key, node] of self) yield [`self ${key}`, node];
}

function fromEntries(entries: Map<string, unknown>): Contents {
  const contents = noContents();
  for (const [name, value] of entries) {
    const [kind, key = ''] = name.split(' ');
    if (kind === 'vip') contents.vips.set(key, { ...(value as Vip), address: parseAddress(key)! });
    if (kind === 'claim') contents.claims.set(key, value as ClaimStatus);
    if (kind === 'router') contents.routers.set(key, value as Router);
    if (kind === 'self') contents.self.set(key, value as OwnNode);
    if (kind === 'peer')
      contents.peers.set(key, { ...(value as Peer), links: decodeLinks((value as BerthNodeStatus).links) });
  }
  return contents;
}

function fromView({ bindings, claims, leases }: View, node: string): Contents {
  const contents = noContents();
  for (const vip of bindings.map(vipOf)) if (vip) contents.vips.set(vip.address.text, vip);
  for (const { metadata, status } of claims) {
    const rules = rulesOf(status);
    if (rules) contents.claims.set(keyOf(metadata), rules);
  }
  for (const lease of leases) {
    const report = reportOf(lease);
    if (report && nodeOfLease(lease) !== node) contents.peers.set(nodeOfLease(lease), peerOf(report));
  }
  return contents;
}

/** No write blocks the thread. A file that is missing, damaged or of another format reads as nothing. */
export class SavedState {
  readonly #directory: string;
  readonly #journals: Record<'view' | 'epochs', Journal>;
  /** The files of release 0.1.0 that may still be there. One that is, is newer than its journal. */
  readonly #superseded = new Set(['view', 'epochs']);
  readonly #serial = new Serial();

  constructor(directory: string) {
    this.#directory = directory;
    const journal = (name: string): Journal => new Journal(join(directory, `${name}.jsonl`), FORMAT.journal);
    this.#journals = { view: journal('view'), epochs: journal('epochs') };
  }

  get proxyFolder(): string {
    return join(this.#directory, 'proxy');
  }

  get birdFolder(): string {
    return join(this.#directory, 'bgp');
  }

  loadView(node: string): Contents | undefined {
    const view = this.load<Partial<View>>('view');
    if ([view?.bindings, view?.claims, view?.leases].every(Array.isArray)) return fromView(view as View, node);
    const entries = this.#journals.view.read();
    return entries && fromEntries(entries);
  }

  saveView(changes: Changes, state: DesiredState): Promise<void> {
    return this.#append('view', [...entriesOf(changes)], () => entriesOf(state.contents));
  }

  /** The highest epoch that this node has acted on, by VipBinding UID. */
  loadEpochs(): Map<string, number> {
    const old = this.load<Record<string, number>>('epochs');
    return old ? new Map(Object.entries(old)) : ((this.#journals.epochs.read() ?? new Map()) as Map<string, number>);
  }

  saveEpochs(changes: Map<string, number | undefined>, all: Map<string, number>): Promise<void> {
    return this.#append('epochs', [...changes], () => all);
  }

  /** Reads a small file that is written whole. */
  load<T>(name: string): T | undefined {
    try {
      const { format, data } = JSON.parse(readFileSync(this.#pathOf(name), 'utf8')) as { format: number; data: T };
      return format === FORMAT.json ? data : undefined;
    } catch {
      return undefined;
    }
  }

  save(name: 'answerers' | 'ports' | 'static' | 'sessions' | 'tunnel', data: unknown): Promise<void> {
    const path = this.#pathOf(name);
    return this.#serial.run(async () => {
      await mkdir(this.#directory, { recursive: true, mode: 0o700 });
      await writeFile(`${path}.new`, JSON.stringify({ format: FORMAT.json, data }), { mode: 0o600 });
      await rename(`${path}.new`, path);
    });
  }

  #pathOf(name: string): string {
    return join(this.#directory, `${name}.json`);
  }

  /** An outdated file is worse than none, also to the old agent that a rollback brings. */
  async #append(name: 'view' | 'epochs', changes: Entry[], all: () => Iterable<Entry>): Promise<void> {
    try {
      await this.#journals[name].write(changes, all);
    } finally {
      if (this.#superseded.delete(name)) await rm(this.#pathOf(name), { force: true });
    }
  }
}
