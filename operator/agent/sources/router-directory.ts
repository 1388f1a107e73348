import { readPeer } from '../../core/bgp/peer.ts';
import type { Router } from '../state/desired-state.ts';
import type { Caches } from './caches.ts';

/** The BgpPeers, each with its password. Neither an invalid edit nor a lost password changes a running session. */
export class RouterDirectory {
  readonly routers = new Map<string, Router>();
  readonly #caches: Pick<Caches, 'bgpPeers' | 'passwords'>;

  constructor(caches: Pick<Caches, 'bgpPeers' | 'passwords'>, onChange: (name: string) => void) {
    this.#caches = caches;
    const follow = (name: string): void => {
      this.#read(name, this.routers.get(name));
      onChange(name);
    };
    caches.bgpPeers.onChange(follow);
    caches.passwords.onChange(() => caches.bgpPeers.keys().forEach(follow));
  }

  /** Takes the BgpPeers saved before the agent's restart, as the fallback for an invalid spec or a lost password. */
  recall(earlier: ReadonlyMap<string, Router>): void {
    for (const [name, router] of earlier) this.#read(name, router);
  }

  #read(name: string, known: Router | undefined): void {
    const peer = this.#caches.bgpPeers.get(name);
    if (!peer) return void this.routers.delete(name);
    const { uid } = peer.metadata;
    const last = known?.uid === uid ? known : undefined;
    const spec = last && Array.isArray(readPeer(peer.spec)) ? last.spec : peer.spec;
    const stored = this.#caches.passwords.values()[0]?.data?.[uid];
    const password = stored ? Buffer.from(stored, 'base64').toString() : last?.password;
    this.routers.set(name, { uid, spec, password: spec.passwordSecret && password });
  }
}
