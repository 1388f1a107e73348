/** Routers on the lab's hosts: FRR, GoBGP and BIRD. Each can accept the nodes and route to them by ECMP. */
import { mkdirSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { routerCommand } from '../install/routers.ts';
import type { Lab } from '../lab.ts';
import { succeeds, until } from '../shell.ts';

export const ASN = { router: 65_000, nodes: 65_001 };

/** A process of one of the routers' programs, which `stop` ends. */
export class Daemons {
  readonly folder: string;
  protected readonly lab: Lab;
  protected readonly host: string;
  readonly #name: string;
  readonly #pids: number[] = [];

  constructor(lab: Lab, host: string, name: string, folder = join(lab.folder, `${name}-${host}`)) {
    [this.lab, this.host, this.#name, this.folder] = [lab, host, name, folder];
    mkdirSync(join(folder, 'frr'), { recursive: true });
  }

  launch(...command: string[]): number {
    const name = `${this.#name}-${this.host}-${command[0]?.split('/').at(-1)}`;
    this.#pids.push(this.lab.start(name, this.host, routerCommand(this.folder, ...command)));
    return this.#pids.at(-1)!;
  }

  run(...command: string[]): Promise<string> {
    return this.lab.on(this.host, routerCommand(this.folder, ...command));
  }

  async stop(): Promise<void> {
    for (const pid of this.#pids.splice(0).reverse()) {
      const send = async (signal: NodeJS.Signals): Promise<boolean> => process.kill(pid, signal);
      await succeeds(send('SIGTERM').then(() => send('SIGCONT')));
      await until('a router to end', async () => !(await this.lab.pidsOn(this.host)).includes(pid));
    }
  }
}

/** A router that has only the settings that it needs to accept the nodes, and to spread traffic over them. */
export abstract class Router extends Daemons {
  readonly hasBfd: boolean = true;

  /** Takes any speaker of the nodes' AS in these ranges. */
  async accept(ranges: string[]): Promise<this> {
    // Without these, all connections of one client would go to one node.
    await this.lab.on(this.host, ['sysctl', '-qw', ...[4, 6].map((ip) => `net.ipv${ip}.fib_multipath_hash_policy=1`)]);
    await this.listen(ranges);
    return this;
  }

  protected abstract listen(ranges: string[]): Promise<unknown>;

  /** The next hops in the router's kernel, each with its weight. */
  async nextHops(prefix: string): Promise<Record<string, number>> {
    type Hop = { gateway?: string; via?: { host: string }; weight?: number; nexthops?: Hop[] };
    const command = ['ip', prefix.includes(':') ? '-6' : '-4', '-json', 'route', 'show', prefix];
    const routes = JSON.parse(await this.lab.on(this.host, command)) as Hop[];
    const hops = routes.flatMap((route) => route.nexthops ?? route);
    return Object.fromEntries(hops.map(({ gateway, via, weight = 1 }) => [gateway ?? via?.host, weight]));
  }
}

interface FrrPath {
  peer: { peerId: string };
  stale?: boolean;
}

export interface FrrNeighbour {
  bgpState: string;
  connectionsEstablished: number;
  connectionsDropped: number;
  messageStats: { updatesRecv: number };
}

export class Frr extends Router {
  constructor(lab: Lab, host: string) {
    super(lab, host, 'frr');
  }

  /** The same with the settings that the manual shows: BFD at 50 ms, if the speaker runs it. */
  async start(ranges: string[]): Promise<this> {
    await this.accept(ranges);
    await this.ask('bfdd', 'configure', 'bfd', 'profile fast', 'receive-interval 50', 'transmit-interval 50');
    await this.ask('bgpd', 'configure', 'route-map global permit 10', 'set ipv6 next-hop prefer-global');
    await this.bgp(
      'no bgp network import-check',
      'bgp graceful-restart',
      'neighbor nodes bfd profile fast',
      'address-family ipv6 unicast',
      'neighbor nodes route-map global in',
    );
    return this;
  }

  protected async listen(ranges: string[]): Promise<void> {
    for (const daemon of ['zebra', 'bfdd', 'bgpd']) {
      this.launch(`/usr/lib/frr/${daemon}`, '--vty_port=0', '--log=stdout');
      await until(daemon, () => this.ask(daemon, 'show version'), 30_000);
    }
    await this.bgp(
      'bgp router-id 192.0.2.254',
      'no bgp ebgp-requires-policy',
      'neighbor nodes peer-group',
      `neighbor nodes remote-as ${ASN.nodes}`,
      'neighbor nodes bfd',
      ...ranges.map((range) => `bgp listen range ${range} peer-group nodes`),
      'address-family ipv6 unicast',
      'neighbor nodes activate',
    );
  }

  /** Gives commands to one daemon over its socket, as vtysh does, and returns the last one's output. */
  async ask(daemon: string, ...commands: string[]): Promise<string> {
    const socket = connect(join(this.folder, 'frr', `${daemon}.vty`)).setEncoding('latin1');
    const chunks = socket[Symbol.asyncIterator]() as AsyncIterator<string, undefined>;
    let output = '';
    try {
      for (const command of ['enable', ...commands]) {
        socket.write(`${command}\0`);
        // Three zeros and a status end each reply.
        for (output = ''; output.slice(-4, -1) !== '\0\0\0';)
          output += (await chunks.next()).value ?? (await Promise.reject(new Error(`${daemon} has ended`)));
        if (!command.startsWith('show') && !output.endsWith('\0')) throw new Error(`${command}: ${output}`);
      }
      return output.slice(0, -4);
    } finally {
      socket.destroy();
    }
  }

  bgp(...lines: string[]): Promise<string> {
    return this.ask('bgpd', 'configure', `router bgp ${ASN.router}`, ...lines);
  }

  async show<T>(what: string): Promise<T> {
    return JSON.parse(await this.ask(what.startsWith('bfd') ? 'bfdd' : 'bgpd', `show ${what} json`)) as T;
  }

  /** Every path for exactly this prefix or address, by the speaker's address. */
  async paths(prefix: string): Promise<Record<string, FrrPath>> {
    const isIpv6 = prefix.includes(':');
    const cidr = prefix.includes('/') ? prefix : `${prefix}/${isIpv6 ? 128 : 32}`;
    const { paths = [] } = await this.show<{ paths?: FrrPath[] }>(`bgp ipv${isIpv6 ? 6 : 4} unicast ${cidr}`);
    return Object.fromEntries(paths.map((path) => [path.peer.peerId, path]));
  }

  neighbours(): Promise<Record<string, FrrNeighbour>> {
    return this.show('bgp neighbors');
  }
}

const BOTH_FAMILIES = ['ipv4-unicast', 'ipv6-unicast'].map((name) => ({ config: { 'afi-safi-name': name } }));

export class GoBgp extends Router {
  override readonly hasBfd = false;
  #stopCopying?: () => Promise<void>;

  constructor(lab: Lab, host: string) {
    super(lab, host, 'gobgp');
  }

  /** Each neighbour is GoBGP's `config` of one, and gets both families. */
  async start(asn: number, neighbours: object[]): Promise<this> {
    const transport = { config: { 'passive-mode': true } };
    this.#launch(asn, { neighbors: neighbours.map((config) => ({ config, 'afi-safis': BOTH_FAMILIES, transport })) });
    await until('GoBGP', async () => (await this.show<unknown[]>('neighbor')).length === neighbours.length, 30_000);
    return this;
  }

  override async stop(): Promise<void> {
    await this.#stopCopying?.();
    await super.stop();
  }

  /** GoBGP writes no route to the kernel, so the lab copies its table there. */
  protected async listen(ranges: string[]): Promise<void> {
    const group = { 'peer-group-name': 'nodes', 'peer-as': ASN.nodes };
    this.#launch(ASN.router, {
      'peer-groups': [{ config: group, 'afi-safis': BOTH_FAMILIES }],
      'dynamic-neighbors': ranges.map((prefix) => ({ config: { prefix, 'peer-group': 'nodes' } })),
    });
    await until('GoBGP', () => this.#nextHopsByPrefix(), 30_000);
    const stopping = new AbortController();
    const copying = this.#copyRoutes(stopping.signal);
    this.#stopCopying = () => (stopping.abort(), copying);
  }

  #launch(as: number, rest: object): void {
    writeFileSync(
      join(this.folder, 'gobgp.json'),
      JSON.stringify({ global: { config: { as, 'router-id': '192.0.2.253' } }, ...rest }),
    );
    this.launch('/usr/bin/gobgpd', '-t', 'json', '-f', 'gobgp.json', '--api-hosts=127.0.0.1:50051', '--pprof-disable');
  }

  async #nextHopsByPrefix(): Promise<Map<string, string>> {
    type Rib = Record<string, { attrs: { nexthop?: string }[] }[]>;
    const ribs = await Promise.all(['ipv4', 'ipv6'].map((family) => this.show<Rib>('global', 'rib', '-a', family)));
    const hopsOf = (paths: Rib[string]): string[] =>
      paths.flatMap(({ attrs }) => attrs.flatMap(({ nexthop }) => (nexthop ? `nexthop via ${nexthop}` : [])));
    return new Map(ribs.flatMap(Object.entries).map(([prefix, paths]) => [prefix, hopsOf(paths).sort().join(' ')]));
  }

  async #copyRoutes(signal: AbortSignal): Promise<void> {
    let copied = new Map<string, string>();
    while (!signal.aborted || copied.size > 0) {
      const wanted = signal.aborted ? new Map<string, string>() : await this.#nextHopsByPrefix();
      const changes = [
        ...[...copied.keys()].flatMap((prefix) => (wanted.has(prefix) ? [] : `route delete ${prefix}`)),
        ...[...wanted].flatMap(([prefix, hops]) =>
          hops === copied.get(prefix) ? [] : `route replace ${prefix} ${hops}`,
        ),
      ];
      if (changes.length > 0) await this.lab.ip(this.host, ...changes);
      copied = wanted;
      await sleep(300);
    }
  }

  async show<T>(...args: string[]): Promise<T> {
    return JSON.parse(await this.run('/usr/bin/gobgp', '--json', ...args)) as T;
  }

  /** Each prefix's attributes, by their type codes. */
  async routes(family: 'ipv4' | 'ipv6'): Promise<Record<string, Record<number, object>>> {
    const rib = await this.show<Record<string, { attrs: { type: number }[] }[]>>('global', 'rib', '-a', family);
    const byType = (attributes: { type: number }[] = []): Record<number, object> =>
      Object.fromEntries(attributes.map(({ type, ...value }) => [type, value]));
    return Object.fromEntries(Object.entries(rib).map(([prefix, [path]]) => [prefix, byType(path?.attrs)]));
  }
}

export class BirdRouter extends Router {
  /** What each session has besides. With `bfd graceful`, it keeps a node's routes through a failure of BFD, as Junos does. */
  settings = 'bfd graceful;';

  constructor(lab: Lab, host: string) {
    super(lab, host, 'router');
  }

  birdc(...command: string[]): Promise<string> {
    return this.run('/usr/sbin/birdc', '-s', 'bird.ctl', ...command);
  }

  protected async listen(ranges: string[]): Promise<void> {
    const channels = 'ipv4 { import all; export none; }; ipv6 { import all; export none; };';
    const sessions = ranges.map(
      (range, index) => `protocol bgp {
        local as ${ASN.router}; neighbor range ${range} as ${ASN.nodes}; dynamic name "range${index}_"; ${this.settings} ${channels}
      }`,
    );
    const kernels = ['ipv4', 'ipv6'].map((family) => `protocol kernel { merge paths on; ${family} { export all; }; }`);
    const lines = [
      'log stderr all;',
      'router id 192.0.2.252;',
      'protocol device {}',
      'protocol bfd {}',
      ...kernels,
      ...sessions,
    ];
    writeFileSync(join(this.folder, 'bird.conf'), lines.join('\n'));
    this.launch('/usr/sbin/bird', '-f', '-c', 'bird.conf', '-s', 'bird.ctl');
    await until('BIRD', () => this.birdc('show', 'status'), 30_000);
  }
}

export const ROUTERS = { FRR: Frr, GoBGP: GoBgp, BIRD: BirdRouter };
