/**
 * How a node passes from one agent to the next. An upgrade starts the new pod beside the old one, and deletes the old one
 * only after the new one has written its started file. Until then the old agent stays in reserve.
 */
import { once } from 'node:events';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import type { Logger } from '../../lib/log.ts';
import { sleep } from '../../lib/waiting.ts';
import type { AgentSettings, ClusterAgent } from '../cluster-agent.ts';
import { execSelf } from '../linux/exec.ts';
import { FileLock } from '../linux/file-lock.ts';
import { Rehearsal } from './rehearsal.ts';

export const RUNNING_LOCK = 'running.lock';
/** Set in a process that has stepped aside. */
const RESERVE_VARIABLE = 'BERTH_IN_RESERVE';
const POLL_MS = { waiting: 100, running: 1000 };
const STEP_ASIDE_MS = 3000;

async function until(holds: () => boolean | Promise<boolean>, everyMs = POLL_MS.waiting): Promise<void> {
  while (!(await holds())) await sleep(everyMs);
}

async function isPortFree(port: number): Promise<boolean> {
  const server = createServer((socket) => socket.destroy()).listen(port);
  const isFree = await once(server, 'listening').then(
    () => true,
    () => false,
  );
  await once(server.close(), 'close');
  return isFree;
}

export class Succession {
  /** Two pods' probes reach this agent while it takes over. It answers that it is ready, or the old pod would be deleted. */
  isTakingOver = false;
  readonly #settings: AgentSettings;
  readonly #startedFile: string;
  readonly #log: Logger;
  /** The agent that runs the node holds this lock. */
  readonly #running: FileLock;
  /** A new agent holds this lock to ask the running one to step aside. */
  readonly #asking: FileLock;
  readonly #isReserve = !!process.env[RESERVE_VARIABLE];
  #agent?: ClusterAgent;

  constructor(settings: AgentSettings, startedFile: string, log: Logger) {
    [this.#settings, this.#startedFile, this.#log] = [settings, startedFile, log];
    mkdirSync(settings.stateDir, { recursive: true, mode: 0o700 });
    this.#running = new FileLock(join(settings.stateDir, RUNNING_LOCK));
    this.#asking = new FileLock(join(settings.stateDir, 'asking.lock'));
  }

  /** Resolves once no other agent runs on the node. */
  async awaitTurn(): Promise<void> {
    if (this.#isReserve) {
      await until(() => this.#asking.isFree() && this.#running.take());
      this.#log.warn('the new agent has ended, so this one takes the node back');
      return this.#beginTakeover();
    }
    rmSync(this.#startedFile, { force: true });
    if (await this.#isVacant()) return;
    this.#log.info('another agent runs here, or another program has the health port');
    await this.#rehearse();
    if (this.#running.take()) {
      // An agent of release 0.2.0 holds no lock, and leaves only when its pod is deleted.
      this.#markStarted();
      return until(() => this.#isVacant());
    }
    await until(() => this.#asking.take());
    await until(() => this.#running.take());
    this.#asking.release();
    this.#beginTakeover();
  }

  /** Reports that the agent has started, and then has it step aside when a newer one asks. */
  async supervise(agent: ClusterAgent): Promise<void> {
    this.#agent = agent;
    await until(() => !this.isTakingOver || !agent.problem);
    this.isTakingOver = false;
    this.#markStarted();

    await until(() => !this.#asking.isFree(), POLL_MS.running);
    this.#log.info('stepping aside for a new agent');
    await Promise.race([agent.shutDown(), sleep(STEP_ASIDE_MS)]);
    process.env[RESERVE_VARIABLE] = 'true';
    execSelf();
  }

  /** The addresses that the last agent renewed outlast the deadline, with time to spare for the reserve. */
  #beginTakeover(): void {
    const seconds = this.#settings.timings.lifetimeSeconds / 2;
    this.isTakingOver = true;
    setTimeout(() => {
      if (this.isTakingOver && !this.#isReserve) {
        this.#log.error(`not ready after ${seconds} s, so the old agent takes the node back`, {
          cause: this.#agent?.problem,
        });
        process.exit(1);
      }
      this.isTakingOver = false;
    }, seconds * 1000);
  }

  async #isVacant(): Promise<boolean> {
    const { health } = this.#settings;
    return this.#running.take() && (!health || (await isPortFree(health.port)));
  }

  /** Tries the API server before the other agent is disturbed. Ends early if that agent does. */
  async #rehearse(): Promise<void> {
    const rehearsal = new Rehearsal(this.#settings, this.#log);
    let isOver = false;
    const rehearsing = rehearsal.start().then(async () => {
      // With no reserve to fall back on, a faulty release must stop at its first node.
      if (this.#running.take()) await rehearsal.awaitCalm();
    });
    await Promise.race([rehearsing, until(() => isOver || this.#isVacant())]);
    isOver = true;
    await rehearsal.shutDown();
  }

  #markStarted(): void {
    writeFileSync(this.#startedFile, '');
  }
}
