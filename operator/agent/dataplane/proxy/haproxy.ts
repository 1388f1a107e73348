import { existsSync } from 'node:fs';
import { chmod, mkdir, rename, writeFile } from 'node:fs/promises';
import { connect } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { isOlder, OLDEST } from '../../../api/versions.ts';
import { sleep } from '../../../lib/waiting.ts';
import { CommandError, run } from '../../../lib/command.ts';
import type { HaproxyConfig } from './config.ts';
import { commandsFor, isInStep, readServers } from './servers.ts';

const ANSWER_MS = 2000;
const RELOAD_MS = 3000;
/** How long to wait for HAProxy's first start. `berth-proxy` checks for the configuration file once a second. */
const START_MS = 5000;
/** Each reload leaves a process behind until its last connection ends. Past this many, the oldest is ended. */
const MOST_OLD_PROCESSES = 16;
/** The commands of one line must fit into one of HAProxy's buffers. */
const COMMANDS_PER_LINE = 50;

const FAILURES: Record<string, string> = {
  L4CON: 'the connection was refused',
  L4TOUT: 'no answer to the connection',
  L6RSP: 'the TLS handshake failed',
  L6TOUT: 'the TLS handshake timed out',
  L7RSP: 'the reply is not HTTP',
  L7TOUT: 'no reply in time',
  L7STS: 'an unexpected HTTP status',
};

/** The TCP ports that some process listens on at a wildcard address. */
export async function busyPorts(): Promise<Set<number>> {
  const sockets = await run('ss', ['-Hltn']);
  return new Set([...sockets.matchAll(/ (?:\*|0\.0\.0\.0|\[::]):(\d+) /g)].map(([, port]) => Number(port)));
}

/** The version of the `haproxy` on the path, if it lacks keywords that the configuration uses. */
export async function outdatedHaproxy(): Promise<string | undefined> {
  const version = /version (\d[\d.]*)/.exec(await run('haproxy', ['-v']).catch(() => ''))?.[1];
  return version && isOlder(version, OLDEST.haproxy) ? version : undefined;
}

/** The HAProxy of another container, driven through a file and two sockets in a shared folder. See `berth-proxy`. */
export class HAProxy {
  readonly statsSocket: string;
  readonly #folder: string;

  constructor(folder: string) {
    this.#folder = folder;
    this.statsSocket = join(folder, 'sockets/stats');
  }

  /** HAProxy starts once it has a file. */
  get isConfigured(): boolean {
    return existsSync(join(this.#folder, 'haproxy.cfg'));
  }

  /** The error that `haproxy -c` finds in a configuration, if any. Throws if the check itself cannot run. */
  async objection(config: string): Promise<string | undefined> {
    try {
      await run('haproxy', ['-c', '-f', await this.#write('candidate.cfg', config)]);
      return undefined;
    } catch (error) {
      const alert =
        error instanceof CommandError && /\[ALERT].*?config : (?:parsing \[.*?] ?: )?(.*?)\.?$/m.exec(error.stderr);
      if (!alert) throw error;
      return `HAProxy says: ${alert[1]!.slice(0, 200)}`;
    }
  }

  /**
   * Changes servers at run time, and reloads for anything else. Returns whether HAProxy answers. On a busy node that
   * may still be the old process, which goes on serving until the new one is ready, and then keeps its connections.
   */
  async load(config: HaproxyConfig): Promise<boolean> {
    const startsBy = this.isConfigured ? 0 : performance.now() + START_MS;
    await this.#install(config.text);
    let before = await this.#info();
    while (!before && performance.now() < startsBy) before = await sleep(20).then(() => this.#info());
    if (!before) return false;
    if (before.version === config.version && (await this.#updateServers(config))) return true;
    await this.#install(`global\nmworker-max-reloads ${await this.#reloadLimit()}\n${config.text}`);
    await this.#ask(this.#masterSocket, 'reload');
    for (const deadline = performance.now() + RELOAD_MS; performance.now() < deadline; await sleep(20)) {
      const now = await this.#info();
      if (now?.version === config.version && now.pid !== before.pid) return true;
    }
    return !!(await this.#info());
  }

  /**
   * Updates the servers through the runtime API, and returns whether that worked. HAProxy 2.6, which the pods of
   * release 0.1.0 run, refuses a new server that has a cookie.
   */
  async #updateServers(config: HaproxyConfig): Promise<boolean> {
    const read = async (): Promise<ReturnType<typeof readServers>> => {
      const reply = await this.#ask(this.statsSocket, 'show servers state');
      if (!reply) throw new Error('HAProxy did not list its servers');
      return readServers(reply);
    };
    const commands = commandsFor(config, await read());
    for (let start = 0; start < commands.length; start += COMMANDS_PER_LINE)
      await this.#ask(this.statsSocket, commands.slice(start, start + COMMANDS_PER_LINE).join(';'));
    return isInStep(config, await read());
  }

  /** The version of the running configuration, if HAProxy answers. */
  async version(): Promise<string | undefined> {
    return (await this.#info())?.version;
  }

  /** For each `backend/server` that has been checked, why it is down, or ''. */
  async failures(): Promise<Map<string, string>> {
    const [head = [], ...rows] = (await this.#ask(this.statsSocket, 'show stat -1 4 -1'))
      .split('\n')
      .map((line) => line.split(','));
    return new Map(
      rows.flatMap((row) => {
        const [status = '', check = ''] = ['status', 'check_status'].map((name) =>
          row[head.indexOf(name)]?.replace('* ', ''),
        );
        const failure = status.startsWith('DOWN') ? (FAILURES[check] ?? 'it has not passed often enough yet') : '';
        return check && check !== 'INI' ? [[`${row[0]}/${row[1]}`, failure]] : [];
      }),
    );
  }

  get #masterSocket(): string {
    return join(this.#folder, 'sockets/master');
  }

  async #info(): Promise<{ version: string; pid?: string } | undefined> {
    const reply = await this.#ask(this.statsSocket, 'show info');
    const [version, pid] = [/^description: (\w+)$/m, /^Pid: (\d+)$/m].map((pattern) => pattern.exec(reply)?.[1]);
    return version ? { version, pid } : undefined;
  }

  /**
   * The value for `mworker-max-reloads`. HAProxy ends each process that has outlived more reloads than that. A fixed
   * value would end a lone long connection, so it is chosen to keep just the newest processes at the next reload.
   */
  async #reloadLimit(): Promise<number> {
    const processes = await this.#ask(this.#masterSocket, 'show proc');
    const reloads = [...processes.matchAll(/^\d+ +worker +(\d+)/gm)].map(([, count]) => Number(count));
    return (reloads.sort((a, b) => a - b)[MOST_OLD_PROCESSES - 1] ?? 1_000_000) + 1;
  }

  /** Replaces the file atomically. It must always be current, as HAProxy may restart at any time. */
  async #install(content: string): Promise<void> {
    await rename(await this.#write('next.cfg', content), join(this.#folder, 'haproxy.cfg'));
  }

  /** HAProxy runs as another user in the root group, and may write only in the sockets folder. */
  async #write(name: string, content: string): Promise<string> {
    const path = join(this.#folder, name);
    await mkdir(join(this.#folder, 'sockets'), { recursive: true, mode: 0o755 });
    await chmod(join(this.#folder, 'sockets'), 0o770);
    await writeFile(path, content, { mode: 0o640 });
    return path;
  }

  /** Sends a command to a socket, and returns the reply, or '' if there is none. */
  #ask(path: string, command: string): Promise<string> {
    const socket = connect({ path, timeout: ANSWER_MS });
    socket.on('timeout', () => socket.destroy()).end(`${command}\n`);
    return text(socket).catch(() => '');
  }
}
