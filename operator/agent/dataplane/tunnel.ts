import { createSocket } from 'node:dgram';
import pLimit from 'p-limit';
import { parseAddress } from '../../api/values/address.ts';
import { hopOf, TUNNEL } from '../../core/forwarding/tunnel.ts';
import { messageOf } from '../../lib/log.ts';
import { changeAddresses } from '../linux/addresses.ts';
import { ipv4SysctlOf } from '../linux/inventory.ts';
import { ALL_REMOTES, neighbourMessage, fdbMessage } from '../linux/neighbours.ts';
import { type Message, NETLINK_ROUTE } from '../linux/netlink.ts';
import { NetlinkSocket } from '../linux/netlink-socket.ts';
import * as vxlan from '../linux/vxlan.ts';
import type { NodeOptions } from '../local-node.ts';
import type { TunnelPlan } from '../derived/network.ts';

/**
 * The tunnel's MTU, by the family of its outer packets. The kernel fragments outer IPv4 packets, so any packet fits. It
 * does not do so for IPv6, and reports an error to the sender of a packet that would exceed 1,500 bytes.
 */
const MTU = { IPv4: 65_000, IPv6: 1430 };
/** This many netlink messages, and their error replies, fit a socket's default buffers. */
const BATCH = 200;
const { index } = TUNNEL;

function messagesFor(verb: 'add' | 'delete', { mac, outer, addresses }: TunnelPlan['peers'][number]): Message[] {
  return [
    ...[mac, ALL_REMOTES].map((each) => fdbMessage(verb, { link: index, mac: each, address: outer })),
    ...addresses
      .map(hopOf)
      .flatMap((address) => [
        neighbourMessage(verb, { link: index, mac, address }),
        vxlan.hostRoute(verb, address, { index, mtu: MTU[outer.family] }),
      ]),
  ];
}

const isPortFree = (): Promise<boolean> =>
  new Promise((resolve) => {
    const socket = createSocket('udp4');
    const end = (isFree: boolean) => (): void => void socket.close(() => resolve(isFree));
    socket.on('error', end(false)).bind(TUNNEL.port, end(true));
  });

const keyOf = ({ mac, addresses }: TunnelPlan['own']): string => [mac, ...addresses.map(({ text }) => text)].join();

/** Keeps the VXLAN device by which packets are handed to nodes on other subnets. It outlasts a restart of the agent. */
export class Tunnel {
  /** Why the last setup failed. Kept while no tunnel is wanted, as the failure itself makes claims avoid one. */
  failure?: string;
  readonly #options: Omit<NodeOptions, 'state'>;
  readonly #socket = new NetlinkSocket(NETLINK_ROUTE);
  readonly #addressSocket = new NetlinkSocket(NETLINK_ROUTE);
  readonly #serial = pLimit(1);
  /** What the kernel has, as far as this agent has written it. */
  #written?: TunnelPlan;
  #mayExist: boolean;

  constructor(options: Omit<NodeOptions, 'state'>) {
    this.#options = options;
    this.#mayExist = !options.settings.isStatic && ipv4SysctlOf(TUNNEL.name, 'rp_filter') !== undefined;
    this.failure = options.saved.load<{ failure?: string }>('tunnel')?.failure;
  }

  /**
   * Creates, updates or deletes the device. Call it after outside changes too. `unguarded` is why it must not exist.
   */
  set(plan: TunnelPlan | undefined, unguarded?: string): Promise<void> {
    return this.#serial(async () => {
      let failure = plan ? unguarded : this.failure;
      if (plan && !failure) failure = await this.#write(plan).then(() => undefined, messageOf);
      if ((!plan || failure) && this.#mayExist) {
        await this.#socket.send([vxlan.deleteLink(index)]);
        [this.#written, this.#mayExist] = [undefined, false];
      }
      await this.#setFailure(failure);
    });
  }

  /**
   * Retries after a failure, as a module may have been loaded or the port freed. Once `failure` is cleared, claims ask
   * for a tunnel again.
   */
  async retry(plan: TunnelPlan | undefined, unguarded?: string): Promise<void> {
    if (!this.failure) return;
    if (plan) return this.set(plan, unguarded);
    if (unguarded || !(await isPortFree())) return;
    await this.#serial(async () => {
      const trial = { ...TUNNEL, name: `${TUNNEL.name}0`, index: index + 1, mac: '02:00:00:00:00:01', mtu: MTU.IPv6 };
      const refusals = await this.#socket.send([
        vxlan.createVxlan({ ...trial, local: parseAddress('127.0.0.1')! }),
        vxlan.deleteLink(trial.index),
      ]);
      if (refusals.size === 0) await this.#setFailure(undefined);
    });
  }

  /** Renews the tunnel's inner address, without which the kernel answers no heartbeat and takes no IPv4 from it. */
  async renew(plan = this.#written): Promise<void> {
    if (!plan) return;
    const change = {
      verb: 'replace',
      address: plan.own.inner,
      link: index,
      prefixLength: 32,
      hostScope: true,
    } as const;
    await changeAddresses(
      this.#addressSocket,
      [change],
      this.#options.settings.timings.lifetimeSeconds,
      () => undefined,
    );
    // udev may apply the distribution's rp_filter setting to a new interface at any later moment.
    if (ipv4SysctlOf(TUNNEL.name, 'rp_filter') === 1) await this.#socket.send([vxlan.setLooseRpFilter(index)]);
  }

  async #setFailure(failure: string | undefined): Promise<void> {
    if (failure === this.failure) return;
    const { log, saved, hooks } = this.#options;
    this.failure = failure;
    if (failure) log.error('could not set up the tunnel', { error: failure });
    hooks.onProgress();
    await saved.save('tunnel', { failure }).catch(() => undefined);
  }

  async #write(plan: TunnelPlan): Promise<void> {
    const { own, peers } = plan;
    const device = { ...TUNNEL, mac: own.mac, local: own.outer, mtu: MTU[own.outer.family] };
    this.#mayExist = true;
    const refusal = (await this.#socket.send([vxlan.createVxlan(device)])).get(0);
    if (refusal && refusal.code !== 'EEXIST') throw new Error(`the kernel refuses VXLAN: ${refusal.message}`);
    const before = refusal ? this.#written : undefined;
    if (!before || keyOf(before.own) !== keyOf(own)) {
      await this.#send([vxlan.changeVxlan(device), vxlan.setLooseRpFilter(index)]);
      // Errors are ignored here: the kernel may lack IPv6, and an earlier agent may have left no remotes.
      await this.#socket.send([vxlan.withoutLinkLocal(index), fdbMessage('delete', { link: index, mac: ALL_REMOTES })]);
    }
    const wanted = new Set(peers.map(keyOf));
    for (const gone of before?.peers.filter((peer) => !wanted.has(keyOf(peer))) ?? [])
      await this.#socket.send(messagesFor('delete', gone));
    // Every peer is added again, as a device that was down has lost its routes.
    await this.#send([vxlan.setUp(index), ...peers.flatMap((peer) => messagesFor('add', peer))]);
    await this.renew(plan);
    this.#written = plan;
  }

  async #send(messages: Message[]): Promise<void> {
    for (let start = 0; start < messages.length; start += BATCH) {
      const [refusal] = (await this.#socket.send(messages.slice(start, start + BATCH))).values();
      if (refusal?.code === 'EADDRINUSE') throw new Error(`another program has UDP port ${TUNNEL.port}`);
      if (refusal) throw new Error(`the kernel refuses its settings: ${refusal.message}`);
    }
  }
}
