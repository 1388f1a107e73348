import type { SecondLinkReport } from '../../../api/agent-report.ts';
import { type Address, FAMILIES, type Family } from '../../../api/values/address.ts';
import { type Outcome, Queue } from '../../../lib/queue.ts';
import { same } from '../../../lib/same.ts';
import { hasIpv6, ipv4SysctlOf } from '../../linux/inventory.ts';
import { readNeighbours } from '../../linux/neighbours.ts';
import { NETLINK_ROUTE } from '../../linux/netlink.ts';
import { NetlinkSocket } from '../../linux/netlink-socket.ts';
import type { NodeOptions } from '../../local-node.ts';
import type { LearnedRouter, SecondLink } from '../../derived/second-links.ts';
import type { Firewall } from '../firewall/firewall.ts';
import type { KeyedParts } from '../firewall/keyed-parts.ts';
import { ingressLearningParts, secondLinkParts } from '../firewall/second-link-rules.ts';
import { likeliestRouter } from './routers.ts';
import { writeReplyRoutes } from './routes.ts';

/** How often to look for new routers. The first client behind one waits up to this long. */
const LEARN_MS = 500;
/** How often the routing rules and routes are rewritten, as the agent is not notified when a rule is deleted. */
const REWRITE_MS = 10_000;

interface RouterSighting extends LearnedRouter {
  /** The routers' MACs that currently bring packets. */
  macs: string[];
}

const keyOf = ({ index, family }: SecondLink): string => `${index} ${family}`;

/** Makes replies leave by the link that their request came in by: marks them, finds the router, and routes them. */
export class SecondLinks {
  readonly #options: Omit<NodeOptions, 'state' | 'saved'>;
  readonly #firewall: Pick<Firewall, 'lastHops'>;
  readonly #parts: KeyedParts;
  readonly #socket = new NetlinkSocket(NETLINK_ROUTE);
  readonly #queue: Queue;
  readonly #learned = new Map<string, RouterSighting>();
  /** The links and numbers of the first `set` call. Only their routing tables may be left from an earlier agent. */
  #inherited?: Map<string, number>;
  #links: SecondLink[] = [];

  constructor(options: Omit<NodeOptions, 'state' | 'saved'>, firewall: Pick<Firewall, 'lastHops'>, parts: KeyedParts) {
    this.#options = options;
    this.#firewall = firewall;
    this.#parts = parts;
    this.#queue = new Queue('second-links', 1, options.log);
  }

  get report(): SecondLinkReport[] | undefined {
    if (this.#links.length === 0) return undefined;
    return this.#links.map((link) => {
      const [{ name, family }, own] = [link, this.#learned.get(keyOf(link))];
      return {
        link: name,
        family,
        gateway: this.#gatewayOf(link)?.text,
        strict: (family === 'IPv4' && ipv4SysctlOf(name, 'rp_filter') === 1) || undefined,
        learned: own && { router: own.router.text, at: new Date(own.at).toISOString() },
      };
    });
  }

  start(signal: AbortSignal): void {
    this.#queue.start((job) => (job === 'learn' ? this.#learn() : this.#route(job as Family)), signal);
  }

  set(links: SecondLink[] = []): void {
    if (this.#inherited && links.length + this.#links.length === 0) return;
    this.#inherited ??= new Map(links.map((link) => [keyOf(link), link.number]));
    this.#links = links;
    for (const key of this.#learned.keys())
      if (!links.some((link) => link.learns && keyOf(link) === key)) this.#learned.delete(key);
    for (const family of FAMILIES) {
      const own = links.filter((link) => link.family === family);
      this.#parts.set(`the ${family} replies on second links`, own[0] && secondLinkParts(family, own));
      this.#parts.set(`the ${family} routers of second links`, ingressLearningParts(family, own));
      if (family === 'IPv4' || hasIpv6()) this.#queue.add(family);
    }
    this.#queue.add('learn');
  }

  /** A configured gateway wins, then the router that this node sees now, then the last that any node has learned. */
  #gatewayOf(link: SecondLink): Address | undefined {
    const own = this.#learned.get(keyOf(link));
    const latest = [...(own ? [own] : []), ...link.heard].sort((a, b) => b.at - a.at)[0];
    return link.gateway ?? (own?.macs[0] ? own : latest)?.router;
  }

  async #route(family: Family): Promise<Outcome> {
    const routes = this.#links
      .filter((link) => link.family === family)
      .map((link) => ({
        ...link,
        gateway: this.#gatewayOf(link),
        keeps: link.learns && this.#inherited?.get(keyOf(link)) === link.number,
      }));
    await writeReplyRoutes(this.#socket, family, routes, !!this.#options.settings.isStatic);
    return routes.length > 0 ? { againInMs: REWRITE_MS } : undefined;
  }

  async #learn(): Promise<Outcome> {
    const learning = this.#links.filter(({ learns }) => learns);
    for (const family of new Set(learning.map((link) => link.family))) {
      const hops = await this.#firewall.lastHops(family);
      for (const link of learning.filter((each) => each.family === family))
        await this.#updateRouter(link, hops.flatMap((hop) => (hop.link === link.index ? hop.mac : [])).sort());
    }
    return learning.length > 0 ? { againInMs: LEARN_MS } : undefined;
  }

  async #updateRouter(link: SecondLink, macs: string[]): Promise<void> {
    const known = this.#learned.get(keyOf(link));
    if (same(macs, known?.macs ?? [])) return;
    const router = macs[0] && likeliestRouter(link, macs, await readNeighbours(this.#socket, link.family));
    if (router && router.text !== known?.router.text) {
      this.#learned.set(keyOf(link), { router, at: Date.now(), macs });
      this.#options.log.info('learned of a router', { link: link.name, router: router.text });
    } else if (known && (router || known.macs[0])) known.macs = router ? macs : [];
    else return;
    this.#queue.add(link.family);
    this.#options.hooks.onProgress();
  }
}
