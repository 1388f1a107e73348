import type { SessionReport } from '../../api/bgp.ts';
import { findCondition } from '../../api/conditions.ts';
import { Kinds } from '../../api/kinds.ts';
import type { Finding } from '../../api/reasons.ts';
import { PASSWORD_MS } from '../../core/bgp/timings.ts';
import { selectsOn } from '../../core/placement/node-changes.ts';
import { messageOf } from '../../lib/log.ts';
import type { Outcome, Queue } from '../../lib/queue.ts';
import { same } from '../../lib/same.ts';
import type { Context } from '../context.ts';
import { Reconciler } from '../reconciler.ts';
import { copyPasswords } from './passwords.ts';
import { ignoredAttributes } from '../../core/bgp/ignored-attributes.ts';
import { newOutages, statusOf } from '../../core/bgp/peer-status.ts';

/** The queue key for copying all passwords. It is not a valid name, so no BgpPeer can have it. */
const PASSWORDS = '*';
/** Delays status writes, so that a router's restart, which changes every node's session, costs one write. */
const SESSIONS_DELAY_MS = 250;

/** Writes each BgpPeer's status, and hands the passwords to the agents. */
export class BgpPeerReconciler extends Reconciler {
  /** Maps a peer's name to the problem with its password. Undefined until the first attempt to copy them has ended. */
  #passwordFaults?: Map<string, string>;

  constructor(context: Context, queue: Queue) {
    super(context, queue);
    const { bgpPeers, registry } = context.cluster;
    const review = (): void => bgpPeers.keys().forEach((name) => queue.addLater(name, SESSIONS_DELAY_MS));
    bgpPeers.onChange((name, now, before) => {
      queue.add(name);
      const isEdit =
        now?.metadata.uid !== before?.metadata.uid || now?.spec.passwordSecret !== before?.spec.passwordSecret;
      if (isEdit && (now?.spec.passwordSecret ?? before?.spec.passwordSecret)) queue.add(PASSWORDS);
    });
    context.cluster.onInventoryChange(review);
    context.cluster.onNodeChange((_, change) => {
      if (change.is === 'failure' || bgpPeers.values().some(({ spec }) => selectsOn(spec.nodeSelector, change.keys)))
        review();
    });
    registry.onReport((_, now, before) => same(now.sessions, before?.sessions) || review());
  }

  protected async reconcile(name: string): Promise<Outcome> {
    if (name === PASSWORDS) return this.#copyPasswords();
    const { cluster, client, events } = this.context;
    const { registry, bgpPeers } = cluster;
    const peer = bgpPeers.get(name);
    if (!peer || (peer.spec.passwordSecret && !this.#passwordFaults)) return;
    const sessionsOn = (node: string): SessionReport[] => registry.report(node)?.sessions ?? [];
    const [noPassword, notes] = [this.#passwordFaults?.get(name), ignoredAttributes(peer, cluster.inventory.pools.all)];
    const status = statusOf(peer, { nodes: registry.members, sessionsOn, noPassword, notes });
    if (same(status, peer.status)) return;
    bgpPeers.learn(await client.replace(Kinds.bgpPeer, { ...peer, status }, 'status'));
    const [now, before] = [status, peer.status].map((each) => findCondition(each?.conditions, 'Established'));
    const [subject, message] = [{ kind: Kinds.bgpPeer, metadata: peer.metadata }, newOutages(status, peer.status)];
    if (message) events.record('Warning', subject, { reason: 'SessionRestored', message });
    // Record no SessionDown Event for a new peer, whose sessions are always down for a moment.
    if (now?.status === 'False' && now.reason !== before?.reason && (before || now.reason !== 'SessionDown'))
      events.record('Warning', subject, now as Finding);
  }

  async #copyPasswords(): Promise<Outcome> {
    const { bgpPeers } = this.context.cluster;
    const peers = bgpPeers.values().filter(({ spec }) => spec.passwordSecret);
    try {
      this.#passwordFaults = await copyPasswords(peers, this.context);
    } catch (error) {
      // Statuses wait for the first copy, so report its failure in them. A later failure leaves them unchanged.
      const fault = `the controller cannot copy the password: ${messageOf(error)}`;
      this.#passwordFaults ??= new Map(peers.map(({ metadata }) => [metadata.name, fault]));
      throw error;
    } finally {
      this.queue.addAll(bgpPeers.keys());
    }
    return peers.length > 0 ? { againInMs: PASSWORD_MS } : undefined;
  }
}
