import type { KernelGaps, Link } from '../../api/agent-report.ts';
import { type CiliumTraits, traitsOfCilium } from '../../core/forwarding/cilium.ts';
import { TUNNEL } from '../../core/forwarding/tunnel.ts';
import { same } from '../../lib/same.ts';
import { type HostLink, podNetworkWithOwnPath, readLinks, runsIpvs, ipv4SysctlOf } from './inventory.ts';
import { LinkMonitor } from './link-monitor.ts';
import { NETLINK_ROUTE } from './netlink.ts';
import { NetlinkSocket } from './netlink-socket.ts';

const BYPASSED = "runs Cilium, whose eBPF routing may bypass netfilter on a pod's replies";

/** The node's interfaces as they were last read. */
export class Interfaces {
  all: HostLink[] = [];
  runsIpvs = false;
  #podNetwork?: string;
  readonly #cilium: () => CiliumTraits | undefined;
  /** The names of the interfaces that some pool names. */
  named: Pick<Set<string>, 'has'> = new Set();
  /** The names of the interfaces that some BgpPeer names. */
  toRouters = new Set<string>();
  /** The indexes of the interfaces that carry packets for VIPs. */
  inUse = new Set<number>();
  readonly #monitor = new LinkMonitor();
  readonly #socket = new NetlinkSocket(NETLINK_ROUTE);

  constructor(cilium: () => CiliumTraits | undefined) {
    this.#cilium = cilium;
  }

  get runsCilium(): boolean {
    return this.#podNetwork === 'Cilium';
  }

  /** Whether the pod network bypasses netfilter, and whether it replaces kube-proxy. Each is its name if it does. */
  get shortcuts(): Pick<KernelGaps, 'bypass' | 'proxyReplacement'> {
    const traits = (this.runsCilium && this.#cilium()) || traitsOfCilium(undefined);
    return {
      bypass: traits.bypassesNetfilter ? this.#podNetwork : undefined,
      proxyReplacement: traits.replacesKubeProxy ? this.#podNetwork : undefined,
    };
  }

  get repliesBypassNetfilter(): boolean {
    return this.runsCilium && !!this.shortcuts.bypass;
  }

  /** The links that a VIP could go on, as the agent reports them. */
  get reported(): Link[] {
    return this.#usable.map(({ name, mac, otherMacs, carrier, addresses, gateways, noDirect }) => ({
      name,
      mac,
      otherMacs,
      carrier,
      addresses,
      gateways,
      noDirect: this.repliesBypassNetfilter && addresses[0] ? BYPASSED : noDirect,
    }));
  }

  /**
   * The interfaces that a pool names and on which strict `rp_filter` drops every client's packets, as they have no IPv4
   * address or gateway to route back by.
   */
  get strict(): string[] {
    const isBare = ({ addresses, gateways }: HostLink): boolean =>
      ![...addresses.map(({ address }) => address), ...gateways].some(({ family }) => family === 'IPv4');
    return this.#usable
      .filter((link) => this.named.has(link.name) && isBare(link) && ipv4SysctlOf(link.name, 'rp_filter') === 1)
      .map(({ name }) => name);
  }

  /** Calls back when the kernel reports a changed link, or a changed address that is not a VIP. */
  watch(listener: () => void, signal: AbortSignal): void {
    this.#monitor.watch(() => {
      const { links, incomplete } = this.#monitor.take();
      if (links || incomplete) listener();
    }, signal);
  }

  /** Rereads the interfaces, and returns whether anything that matters to VIPs has changed. */
  async read(): Promise<boolean> {
    const links = await readLinks(this.#socket);
    const facts = (): unknown => [
      this.reported,
      this.runsIpvs,
      this.#podNetwork,
      this.all.flatMap(({ name, isUp, ports }) => (ports && !isUp ? name : [])),
      this.all.flatMap(({ index, name, mtu, ports }) => (this.inUse.has(index) ? [[name, mtu, ports]] : [])),
      this.#usable.map(({ index, source, defaultFor, forwards }) => [index, source, defaultFor, forwards]),
      this.#unreported.map(({ index, mac, carrier, gateways, forwards }) => [index, mac, carrier, gateways, forwards]),
    ];
    const before = facts();
    [this.all, this.runsIpvs, this.#podNetwork] = [links, runsIpvs(), podNetworkWithOwnPath()];
    return !same(facts(), before);
  }

  /** The tunnel and the links to routers, which carry packets for VIPs even if they have no address. */
  get #unreported(): HostLink[] {
    return this.all.filter(
      ({ index, name, gateways }) => index === TUNNEL.index || gateways[0] || this.toRouters.has(name),
    );
  }

  /** The links that a VIP could go on. This leaves out the pods' links, which have no address. */
  get #usable(): HostLink[] {
    return this.all.filter(({ name, addresses }) => addresses.length > 0 || this.named.has(name));
  }
}
