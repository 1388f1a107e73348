/** What an agent keeps across a restart, in files under the host's /run. They do not survive a reboot. */
import { readFileSync } from 'node:fs';
import { mkdir, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import pLimit from 'p-limit';
import { decodeLinks, encodeLinks } from '../../api/agent-report.ts';
import type { BerthNodeStatus } from '../../api/berth-node.ts';
import type { ClaimRules } from '../../api/claim.ts';
import type { DenyPageSpec } from '../../api/deny-page.ts';
import { parseAddress } from '../../api/values/address.ts';
import type { NodeFaults } from '../../core/forwarding/backend-faults.ts';
import { type JournalEntry, Journal } from '../../lib/journal.ts';
import { type FirstView, journalOfEpochs, journalOfView, withEgressOfClaims } from '../../migrations/state-files.ts';
import {
  type StateChanges,
  type StateContents,
  type DesiredState,
  noContents,
  type NodeEgress,
  type OwnNode,
  type PeerNode,
  type Router,
  type Vip,
} from './desired-state.ts';

const FORMAT = { json: 1, journal: 2 };

function* entriesOf({
  vips,
  claims,
  denied,
  peers,
  faults,
  routers,
  self,
  egress,
}: StateChanges | DesiredState['contents']): Generator<JournalEntry> {
  for (const [key, vip] of vips) yield [`vip ${key}`, vip && { ...vip, address: undefined }];
  for (const [key, status] of claims) yield [`claim ${key}`, status];
  for (const [key, page] of denied) yield [`denied ${key}`, page];
  for (const [key, peer] of peers) yield [`peer ${key}`, peer && { ...peer, links: encodeLinks(peer.links) }];
  for (const [key, each] of faults) yield [`faults ${key}`, each];
  for (const [key, router] of routers) yield [`router ${key}`, router];
  for (const [key, node] of self) yield [`self ${key}`, node];
  for (const [key, pods] of egress) yield [`egress ${key}`, pods];
}

function fromEntries(entries: Map<string, unknown>): StateContents {
  const contents = noContents();
  for (const [name, value] of entries) {
    const [kind, key = ''] = name.split(' ');
    if (kind === 'vip') contents.vips.set(key, { ...(value as Vip), address: parseAddress(key)! });
    if (kind === 'claim') contents.claims.set(key, value as ClaimRules);
    if (kind === 'denied') contents.denied.set(key, value as DenyPageSpec);
    if (kind === 'faults') contents.faults.set(key, value as NodeFaults);
    if (kind === 'router') contents.routers.set(key, value as Router);
    if (kind === 'self') contents.self.set(key, value as OwnNode);
    if (kind === 'egress') contents.egress.set(key, value as NodeEgress);
    if (kind === 'peer')
      contents.peers.set(key, { ...(value as PeerNode), links: decodeLinks((value as BerthNodeStatus).links) });
  }
  return contents;
}

/** Writes are asynchronous. A file that is missing, damaged or of another format reads as undefined. */
export class SavedState {
  readonly #directory: string;
  readonly #journals: Record<'view' | 'epochs', Journal>;
  /** The files of format 1 that may still exist. Such a file is newer than the journal that replaces it. */
  readonly #superseded = new Set(['view', 'epochs']);
  readonly #serial = pLimit(1);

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

  loadView(node: string): StateContents | undefined {
    const entries = journalOfView(this.load<FirstView>('view') ?? {}, node) ?? this.#journals.view.read();
    return entries && fromEntries(withEgressOfClaims(entries, node));
  }

  saveView(changes: StateChanges, state: DesiredState): Promise<void> {
    return this.#append('view', [...entriesOf(changes)], () => entriesOf(state.contents));
  }

  /** The highest epoch that this node has acted on, by VipBinding UID. */
  loadEpochs(): Map<string, number> {
    const old = this.load<Record<string, number>>('epochs');
    return old ? journalOfEpochs(old) : ((this.#journals.epochs.read() ?? new Map()) as Map<string, number>);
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

  save(
    name: 'answerers' | 'filtered' | 'leases' | 'ports' | 'static' | 'sessions' | 'silent' | 'traffic' | 'tunnel',
    data: unknown,
  ): Promise<void> {
    const path = this.#pathOf(name);
    return this.#serial(async () => {
      await mkdir(this.#directory, { recursive: true, mode: 0o700 });
      await writeFile(`${path}.new`, JSON.stringify({ format: FORMAT.json, data }), { mode: 0o600 });
      await rename(`${path}.new`, path);
    });
  }

  #pathOf(name: string): string {
    return join(this.#directory, `${name}.json`);
  }

  /** A file of format 1 would take precedence over the journal, so the first write deletes it. */
  async #append(name: 'view' | 'epochs', changes: JournalEntry[], all: () => Iterable<JournalEntry>): Promise<void> {
    try {
      await this.#journals[name].write(changes, all);
    } finally {
      if (this.#superseded.delete(name)) await rm(this.#pathOf(name), { force: true });
    }
  }
}
