import { type Address, type Family, isLinkLocal, parseAddresses } from '../../../api/values/address.ts';
import { someOf } from '../../../api/values/text.ts';
import { familiesOf, readPeer, whyBadPassword } from '../../../core/bgp/peer.ts';
import { type Host, type RouterKind, type Session, sessionOf, suitedTo } from '../../../core/bgp/session.ts';
import { same } from '../../../lib/same.ts';
import { readAddresses } from '../../linux/addresses.ts';
import { readLinkNames } from '../../linux/devices.ts';
import { readRouters } from '../../linux/neighbours.ts';
import { NETLINK_ROUTE } from '../../linux/netlink.ts';
import { NetlinkSocket } from '../../linux/netlink-socket.ts';
import type { Router } from '../../state/desired-state.ts';
import type { LocalNetwork } from '../../derived/network.ts';
import type { SavedState } from '../../state/saved-state.ts';
import type { Bird, BirdState } from './bird.ts';
import { protocolOf } from './config.ts';
import { bfdPortOf, whyBfdTaken, whySessionTaken } from './other-speakers.ts';

/**
 * The endpoints of a session that BIRD was told to open. A restarted agent must not mistake it for another program's.
 */
interface Claimed {
  source: string;
  neighbour: string;
  link?: string;
  bfdPort?: number;
  /** The kind of router. Absent in a file saved by a release with record format 2. */
  router?: RouterKind;
}

export interface SessionPlan {
  name: string;
  families: Family[];
  /** Absent if the node cannot have a session with this BgpPeer. */
  session?: Session;
  /** Why there is no session, or why the session has no BFD. */
  obstacle?: string;
}

const claimOf = (session: Session): Claimed => ({
  source: session.source.text,
  neighbour: session.neighbour.text,
  link: session.peer.interface,
  bfdPort: session.peer.bfd && bfdPortOf(session),
});

const hasSameEnds = (a: Claimed, b: Claimed): boolean =>
  a.source === b.source && a.neighbour === b.neighbour && (!a.link || !b.link || a.link === b.link);

/** BIRD has one BFD session for each router, whatever the source address. */
function whyBfdShared({ neighbour, link }: Session, earlier: SessionPlan[]): string | undefined {
  const other = earlier.find(
    ({ session }) => session?.peer.bfd && session.neighbour.text === neighbour.text && session.link === link,
  );
  return other && `BgpPeer ${other.name} runs BFD with the same router`;
}

/** Decides which sessions this node has. */
export class Sessions {
  readonly #nodeName: string;
  readonly #saved: SavedState;
  readonly #bird: Bird;
  readonly #socket = new NetlinkSocket(NETLINK_ROUTE);
  #claimed: Claimed[];
  #isSaved = true;
  #plans: SessionPlan[] = [];

  constructor(nodeName: string, saved: SavedState, bird: Bird) {
    this.#bird = bird;
    this.#nodeName = nodeName;
    this.#saved = saved;
    this.#claimed = saved.load<Claimed[]>('sessions') ?? [];
  }

  get running(): Session[] {
    return this.#plans.flatMap(({ session }) => session ?? []);
  }

  get plans(): SessionPlan[] {
    return this.#plans;
  }

  /** Records whether each session's router is FRR. Returns whether that has changed, which calls for `resolve`. */
  learn({ sessions }: BirdState): boolean {
    const kinds = this.running.flatMap((session) => {
      const observed = sessions.get(protocolOf(session.name));
      const claimed = this.#claimed.find((each) => hasSameEnds(each, claimOf(session)));
      const kind = observed?.isFrr ? 'FRR' : 'other';
      return claimed && observed?.isEstablished && claimed.router !== kind ? ([[claimed, kind]] as const) : [];
    });
    for (const [claimed, kind] of kinds) claimed.router = kind;
    this.#isSaved &&= kinds.length === 0;
    return kinds.length > 0;
  }

  async resolve({ routers, self }: LocalNetwork): Promise<void> {
    const plans: SessionPlan[] = [];
    const host = routers.size > 0 && (await this.#readHost(parseAddresses(self.addresses)));
    for (const name of host ? [...routers.keys()].sort() : []) {
      const router = routers.get(name)!;
      const found = this.#sessionOf(name, router, host as Host, plans);
      const plan = typeof found === 'string' ? { obstacle: found } : await this.#avoidConflicts(found, plans);
      plans.push({ name, families: familiesOf(router.spec), ...plan });
    }
    const claimed = plans.flatMap(({ session }) =>
      session ? { ...claimOf(session), router: this.#kindOf(session) } : [],
    );
    if (!this.#isSaved || !same(claimed, this.#claimed)) await this.#saved.save('sessions', claimed);
    [this.#claimed, this.#plans, this.#isSaved] = [claimed, plans, true];
  }

  #kindOf(session: Session): RouterKind | undefined {
    const claimed = this.#claimed.find((each) => hasSameEnds(each, claimOf(session)));
    return claimed ? claimed.router : 'unknown';
  }

  #sessionOf(name: string, { spec, password }: Router, host: Host, earlier: SessionPlan[]): Session | string {
    const peer = readPeer(spec);
    if (Array.isArray(peer)) return someOf(peer);
    if (spec.passwordSecret && whyBadPassword(password ?? '')) return 'the node has no usable password yet';
    const session = sessionOf(name, peer, host);
    if (typeof session === 'string') return session;
    const twin = earlier.find((other) => other.session && hasSameEnds(claimOf(other.session), claimOf(session)));
    return twin
      ? `BgpPeer ${twin.name} has the same session`
      : { ...session, password: spec.passwordSecret && password };
  }

  async #avoidConflicts(session: Session, earlier: SessionPlan[]): Promise<Pick<SessionPlan, 'session' | 'obstacle'>> {
    const wanted = claimOf(session);
    const taken = await this.#whyTaken(session);
    if (taken) return { obstacle: taken };
    const hasPort = this.#claimed.some(({ source, bfdPort }) => source === wanted.source && bfdPort === wanted.bfdPort);
    const obstacle = wanted.bfdPort
      ? (whyBfdShared(session, earlier) ?? (hasPort ? undefined : await whyBfdTaken(session)))
      : undefined;
    const possible = obstacle ? { ...session, peer: { ...session.peer, bfd: undefined } } : session;
    return { session: suitedTo(this.#kindOf(session), possible), obstacle };
  }

  /** A TCP connection belongs to another program if BIRD has none, both before and after `ss` lists it. */
  async #whyTaken(session: Session): Promise<string | undefined> {
    if (!this.#claimed.some((each) => hasSameEnds(each, claimOf(session)))) return whySessionTaken(session, true);
    const isIdle = async (): Promise<boolean> =>
      !!(await this.#bird.read())?.sessions.get(protocolOf(session.name))?.isIdle;
    const taken = (await isIdle()) && (await whySessionTaken(session, false));
    return taken && (await isIdle()) ? taken : undefined;
  }

  async #readHost(internal: Address[]): Promise<Host> {
    const names = await readLinkNames(this.#socket);
    const own = (await readAddresses(this.#socket))
      .filter(({ marked, temporary, scope }) => !marked && !temporary && scope !== 'other')
      .map(({ address, prefixLength, link }) => ({ address, prefixLength, link: names.get(link) ?? '' }));
    const routers = (await readRouters(this.#socket)).filter(({ address }) => isLinkLocal(address));
    const routersOn = (link: string): Address[] => {
      const heard = routers.flatMap((each) => (names.get(each.link) === link ? each.address : []));
      // Keeps the current router: the kernel forgets a quiet neighbour, and a second router must not displace it.
      const last = parseAddresses(this.#claimed.flatMap((each) => (each.link === link ? each.neighbour : [])));
      const stays = last.filter(({ text }) => heard.length === 0 || heard.some((each) => each.text === text));
      return stays.length > 0 && stays.every(isLinkLocal) ? stays : heard;
    };
    return { name: this.#nodeName, own, internal, routersOn };
  }
}
