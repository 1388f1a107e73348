// The Services and the game session that stay for a whole soak, and the client that watches them.
import { createSocket } from 'node:dgram';
import { isIPv6 } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { api, BOTH, lab, recordMoves, serve } from '../e2e/fixture.ts';
import { afterwards } from '../lab/afterwards.ts';
import { addHost, holdersOf, ipv4Of, ipv6Of, macOf } from '../lab/cluster/network.ts';
import { echoPod, exposed, service } from '../lab/clients/objects.ts';
import { until } from '../lab/shell.ts';
import { accepts, cachedMac, echoCommand, Flow } from '../lab/clients/traffic.ts';
import { Connections } from './connections.ts';

const EVERY_MS = 25;
/** A request with no reply after this long is lost. */
const REPLY_MS = 1500;
const KUBELET_PORT = 10250;
export const GAME_NODE = 'n3';
/** A machine on the LAN has this address of the pool, and must never notice Berth. */
const NEIGHBOUR = '192.0.2.110';

/** A UDP flow that remembers when it sent each request that has no reply. */
class UdpProbe {
  #unanswered = new Map();
  #socket;
  #target;
  sent = 0;

  constructor(address, port) {
    this.#target = [port, address];
    this.#socket = createSocket(isIPv6(address) ? 'udp6' : 'udp4').on('error', () => undefined);
    this.#socket.on('message', (reply) => this.#unanswered.delete(Number(JSON.parse(reply.toString()).text)));
    afterwards(() => this.#socket.close());
  }

  beat() {
    this.#unanswered.set(this.sent, performance.now());
    this.#socket.send(String(this.sent++), ...this.#target);
  }

  awaitsReply(sentBefore) {
    return (this.#unanswered.values().next().value ?? Infinity) <= sentBefore;
  }

  /** The longest run of requests that were lost since the last call, in milliseconds. */
  takeGap(sentBefore) {
    let [longest, first, last] = [0, 0, -2];
    for (const [number, at] of this.#unanswered) {
      if (at > sentBefore) break;
      if (number !== last + 1) first = at;
      [longest, last] = [Math.max(longest, at - first + EVERY_MS), number];
      this.#unanswered.delete(number);
    }
    return longest;
  }
}

/** Its backend is on the host `cp`, so that any node can be cut off. */
async function serveFromOutside(name, annotations) {
  for (const [addressType, address] of Object.entries({ IPv4: ipv4Of('cp'), IPv6: ipv6Of('cp') })) {
    const slice = `${name}-${addressType.toLowerCase()}`;
    await api.create('endpointSlice', slice, {
      metadata: { labels: { 'kubernetes.io/service-name': name } },
      addressType,
      ports: ['TCP', 'UDP'].map((protocol) => ({ name: `${protocol.toLowerCase()}-80`, protocol, port: 7777 })),
      endpoints: [{ addresses: [address], conditions: { ready: true } }],
    });
  }
  return serve(name, annotations, { ...BOTH, selector: undefined });
}

export class TrafficMonitor {
  /** When something that is not declared last answered, and what. */
  exposure;
  #probes = new Map();
  #moves;
  #told = new Map();

  async start() {
    const echo = lab.start('echo', 'cp', echoCommand('serve'));
    afterwards(() => process.kill(echo));
    afterwards(await addHost(lab, 'neighbour', [`${NEIGHBOUR}/24`]));
    const neighbour = lab.start('neighbour', 'neighbour', echoCommand('serve'));
    afterwards(() => process.kill(neighbour));
    const served = [
      ...(await serveFromOutside('plain', {})),
      ...(await serveFromOutside('sticky', { 'stickiness-method': 'SourceBased' })),
    ];
    await api.create('service', 'private', service({}, { loadBalancerSourceRanges: ['203.0.113.0/24'] }));
    await api.create('pod', 'game', echoPod(GAME_NODE, exposed('7777/TCPUDP')));
    await until(
      'both families for the game',
      async () => (await api.get('claim', 'game.pod')).status.addresses.length === 2,
    );
    const [hidden, game] = await Promise.all(
      ['private', 'game.pod'].map((name) => api.claimWith(name, 'Ready', 'Serving')),
    );
    const [closed, port] = [hidden.status.addresses[0].address, game.status.listeners[0].port];
    this.gameVip = game.status.addresses[0].address;
    this.connections = await new Connections().start();
    this.vips = [...served, ...this.connections.vips, closed, ...game.status.addresses.map(({ address }) => address)];
    await until('the game server', () => accepts(this.gameVip, port));

    this.session = new Flow('tcp', this.gameVip, port);
    for (const vip of served) this.#probes.set(vip, new UdpProbe(vip, 80));
    this.#probes.set(this.gameVip, new UdpProbe(this.gameVip, port));
    this.#probes.set(NEIGHBOUR, new UdpProbe(NEIGHBOUR, 7777));
    const doors = [[closed, 80], ...this.vips.map((vip) => [vip, KUBELET_PORT])];
    let turn = 0;
    const knock = async ([vip, door]) => {
      const at = performance.now();
      if (await accepts(vip, door, 200)) this.exposure = { at, what: `${vip} port ${door}` };
    };
    const timer = setInterval(() => {
      for (const probe of this.#probes.values()) probe.beat();
      void knock(doors[turn++ % doors.length]);
    }, EVERY_MS);
    afterwards(() => (clearInterval(timer), this.session.close()));
    this.#moves = await recordMoves(this.vips);
    await this.gaps();
    return this;
  }

  get requests() {
    return [...this.#probes.values()].reduce((sum, { sent }) => sum + sent, 0);
  }

  /** Each removal of an address from a node since the last call. */
  takeRemovals() {
    const counts = new Map();
    const fresh = this.#moves().filter((move) => {
      counts.set(move, (counts.get(move) ?? 0) + 1);
      return move.includes(' lost ') && counts.get(move) > (this.#told.get(move) ?? 0);
    });
    this.#told = counts;
    return fresh;
  }

  /** Each address's longest gap since the last call. On a busy machine, `slackMs` keeps a late reply from counting as lost. */
  async gaps(slackMs = 0) {
    const now = performance.now();
    await sleep(REPLY_MS);
    const isWaiting = () => [...this.#probes.values()].some((probe) => probe.awaitsReply(now));
    for (let waited = 0; waited < slackMs && isWaiting(); waited += EVERY_MS) await sleep(EVERY_MS);
    return new Map([...this.#probes].map(([vip, probe]) => [vip, probe.takeGap(now)]));
  }

  /** Waits until each address is on one node, whose MAC the client has, and returns those nodes. */
  holders() {
    const holderOf = async (vip) => {
      const nodes = await holdersOf(lab, vip);
      if (nodes.length !== 1) throw new Error(`${vip} is on [${nodes.join()}]`);
      const mac = await cachedMac(lab, vip);
      if (mac && mac !== (await macOf(lab, nodes[0])))
        throw new Error(`the client sends ${vip} elsewhere than to ${nodes[0]}`);
      return [vip, nodes[0]];
    };
    return until(
      'one holder for each address',
      async () => new Map(await Promise.all(this.vips.map(holderOf))),
      10_000,
    );
  }
}
