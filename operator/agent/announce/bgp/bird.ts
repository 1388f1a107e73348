import { existsSync } from 'node:fs';
import { mkdir, rename, writeFile } from 'node:fs/promises';
import { connect } from 'node:net';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import type { Family } from '../../../api/values/address.ts';
import { SPEAKER_MS } from '../../../core/bgp/timings.ts';
import type { BirdConfig } from './config.ts';

/** What BIRD says of one session. */
export interface Observed {
  isEstablished: boolean;
  /** When the session's state last changed, in Unix seconds. */
  since?: number;
  /** The session has no TCP connection: its BGP state is Idle, Connect or Active. */
  isIdle: boolean;
  error?: string;
  /** How many routes BIRD has exported, in each family that the router has agreed to. */
  sent: Map<Family, number>;
  /**
   * The router accepts no IPv6 next hop for IPv4 routes (RFC 8950), and the link has no IPv4 next hop. BIRD still
   * counts the routes as sent.
   */
  lacksNextHop: boolean;
  isFrr: boolean;
}

export interface BirdState {
  version: string;
  /** The BGP sessions, by BIRD's protocol name. */
  sessions: Map<string, Observed>;
  /** The state of each BFD session, keyed both by `address` and by `address%interface`. */
  bfd: Map<string, string>;
}

/** A reply on BIRD's control socket, without the code that begins each line. Codes from 8000 up are errors. */
interface BirdReply {
  text: string;
  isError: boolean;
}

/** Identifies a router as FRR, which offers all of these capabilities by default. BIRD does not. */
const FRR_CAPABILITIES = ['Hostname: ', 'ADD-PATH', 'Extended message'];

function sessionsIn(text: string): BirdState['sessions'] {
  const blocks = text.split(/^(?=peer_)/m).filter((block) => block.startsWith('peer_'));
  return new Map(
    blocks.map((block) => {
      const channels = block.matchAll(/Channel ipv([46])\s+State:\s+UP\b[^]*?(\d+) exported/g);
      const offered = /Neighbor capabilities([^]*?)\n +Session:/.exec(block)?.[1] ?? '';
      const observed: Observed = {
        lacksNextHop: /BGP Next hop: +::$/m.test(block),
        isFrr: FRR_CAPABILITIES.every((capability) => offered.includes(capability)),
        isEstablished: /BGP state:\s+Established/.test(block),
        since: Number(/^.* (\d{10}) /.exec(block)?.[1]) || undefined,
        isIdle: /BGP state:\s+(Idle|Active|Connect)\b/.test(block),
        error: /Last error:\s+(.*\S)/.exec(block)?.[1],
        sent: new Map([...channels].map(([, version, count]) => [`IPv${version}` as Family, Number(count)])),
      };
      return [block.split(' ')[0]!, observed];
    }),
  );
}

const bfdIn = (text: string): BirdState['bfd'] =>
  new Map(
    [...text.matchAll(/^([\da-f.:]+) +(\S+) +(\w+)/gm)].flatMap(
      ([, address = '', link, state = '']): [string, string][] => [
        [address, state],
        [`${address}%${link}`, state],
      ],
    ),
  );

/** Controls BIRD, which runs in another container, through a file and a socket in a shared folder. See `berth-bgp`. */
export class Bird {
  readonly #folder: string;

  constructor(folder: string) {
    this.#folder = folder;
  }

  /** Whether `bird.conf` exists. BIRD does not start without it. */
  get hasConfig(): boolean {
    return existsSync(join(this.#folder, 'bird.conf'));
  }

  /** Has BIRD load a configuration and saves it as `bird.conf`. If BIRD refuses it, returns the reason instead. */
  async load({ text }: BirdConfig): Promise<string | undefined> {
    const next = join(this.#folder, 'next.conf');
    await mkdir(this.#folder, { recursive: true, mode: 0o700 });
    await writeFile(next, text, { mode: 0o600 });
    const [reply] = await this.#ask('configure "next.conf"');
    if (reply?.isError) return reply.text.trim().split('\n').at(-1);
    await rename(next, join(this.#folder, 'bird.conf'));
    return undefined;
  }

  /** Reads the state of the sessions. Returns undefined if BIRD does not answer. */
  async read(): Promise<BirdState | undefined> {
    const [version, protocols, bfd] = await this.#ask(
      'eval revision',
      'show protocols all "peer_*"',
      'show bfd sessions',
    );
    if (!version || !protocols || !bfd) return undefined;
    return { version: version.text.trim(), sessions: sessionsIn(protocols.text), bfd: bfdIn(bfd.text) };
  }

  /** Sends the commands one by one, and returns the replies that came in time. */
  async #ask(...commands: string[]): Promise<BirdReply[]> {
    const socket = connect({ path: join(this.#folder, 'bird.ctl'), timeout: SPEAKER_MS.answer });
    const lines = createInterface({ input: socket });
    socket.on('timeout', () => socket.destroy()).on('close', () => lines.close());
    const replies: BirdReply[] = [];
    let text = '';
    try {
      for await (const line of lines) {
        text += `${line.replace(/^(\d{4}[ -]| )/, '')}\n`;
        if (!/^\d{4} /.test(line)) continue;
        // The first reply is BIRD's greeting.
        const command = commands[replies.push({ text, isError: line >= '8' }) - 1];
        text = '';
        if (!command) break;
        socket.write(`${command}\n`);
      }
    } catch {
      // BIRD does not run.
    }
    socket.on('error', () => undefined).destroy();
    return replies.slice(1);
  }
}
