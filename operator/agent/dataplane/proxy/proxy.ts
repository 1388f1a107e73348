import pLimit from 'p-limit';
import type { Address } from '../../../api/values/address.ts';
import type { Refusal } from '../../../api/agent-report.ts';
import type { BackendHealth } from '../../../api/binding.ts';
import { type Logger, messageOf } from '../../../lib/log.ts';
import { same } from '../../../lib/same.ts';
import { SetMap } from '../../../lib/set-map.ts';
import { sleep } from '../../../lib/waiting.ts';
import { busyPorts, HAProxy } from './haproxy.ts';
import type { NodeOptions } from '../../local-node.ts';
import type { SavedState } from '../../state/saved-state.ts';
import { checkOf, type HaproxyConfig, configOf, sectionsOf } from './config.ts';
import type { Frontend } from './frontends.ts';
import { assignPorts, listenerKey, type PrivatePorts, type Redirect, redirectsOf } from './private-ports.ts';
import { type FrontendPolicy, PolicyCheck } from './policy-check.ts';

/** How often HAProxy is asked whether it runs, while it has something to serve and while it has not. */
const POLL_MS = { serving: 250, idle: 10_000 };
/** HAProxy counts as down after this many missed polls, as a single miss may be a reload. */
const MISSES = 2;
/** How often to retry deleting the old servers that still had connections. */
const TIDY_MS = 30_000;

export interface ProxyHooks {
  /** HAProxy has gone down, has come up, or has been given new frontends. */
  onStateChange: () => void;
  onHealthChange: (vip: Address) => void;
}

export interface ProxyState {
  /** Where nftables should send the listeners that HAProxy has so far. */
  redirects: Redirect[];
  isCurrent: boolean;
  /** The addresses on which HAProxy has no listener yet. */
  awaited: Set<string>;
}

/** Keeps the node's HAProxy configured, and watches it. Nothing here throws: a fault counts as HAProxy being down. */
export class Proxy {
  /** An HAProxy that no Service has needed yet counts as up. */
  up = false;
  readonly #haproxy: HAProxy;
  readonly #isDisabled: boolean;
  readonly #policyCheck = new PolicyCheck();
  readonly #state: SavedState;
  readonly #hooks: ProxyHooks;
  readonly #log: Logger;
  #ports: PrivatePorts;
  /** The ports of the last finished load, whether or not it worked. `#tried` has its frontends. */
  #served: PrivatePorts;
  #tried?: Frontend[];
  #loading = false;
  #frontends: Frontend[] = [];
  #byVip = new SetMap<string, Frontend>();
  #loaded?: { config: HaproxyConfig; frontends: Frontend[]; at: number };
  #failures = new Map<string, string>();
  #misses = 0;
  #lastError?: string;
  /** Ends the wait for the next poll. */
  #wake = new AbortController();
  /** A reload and a poll never overlap. */
  readonly #serial = pLimit(1);

  constructor({ settings, saved: state, log }: Omit<NodeOptions, 'state'>, hooks: ProxyHooks) {
    this.#isDisabled = !!settings.lacksProxy;
    this.#haproxy = new HAProxy(state.proxyFolder);
    this.#ports = this.#served = state.load<PrivatePorts>('ports') ?? {};
    this.#state = state;
    this.#hooks = hooks;
    this.#log = log;
  }

  get refusals(): Refusal[] {
    return this.#policyCheck.refusals;
  }

  /** The addresses that HAProxy has frontends on. */
  get addresses(): string[] {
    return this.#byVip.keys();
  }

  async start(signal: AbortSignal): Promise<void> {
    if (this.#isDisabled) return;
    this.up = !this.#haproxy.isConfigured || !!(await this.#haproxy.version());
    signal.addEventListener('abort', () => this.#wake.abort());
    void (async () => {
      while (!signal.aborted) {
        const isIdle = this.#frontends.length === 0 && this.up && this.#misses === 0;
        await sleep(isIdle ? POLL_MS.idle : POLL_MS.serving, (this.#wake = new AbortController()).signal);
        await this.#runSerially(() => this.#poll());
      }
    })();
  }

  /** Starts loading the frontends, and never waits for HAProxy. If `isCurrent` is false, `onStateChange` follows. */
  apply(frontends: Frontend[]): ProxyState {
    if (!same(frontends, this.#frontends)) {
      if (this.#frontends.length === 0) this.#wake.abort();
      [this.#frontends, this.#byVip] = [frontends, new SetMap()];
      for (const frontend of frontends) this.#byVip.add(frontend.vip.text, frontend);
    }
    const isCurrent = this.#tried === this.#frontends;
    if (!isCurrent && !this.#loading) {
      this.#loading = true;
      void this.#runSerially(() => this.#load()).then(() => {
        this.#loading = false;
        this.#hooks.onStateChange();
      });
    }
    const redirects = redirectsOf(frontends, this.#served);
    const awaited = new Set(
      frontends.flatMap(({ vip, listeners }) => (!isCurrent && listeners.length > 0 ? vip.text : [])),
    );
    for (const { vip } of redirects) awaited.delete(vip.text);
    return { redirects, isCurrent, awaited };
  }

  serves(vip: Address): boolean {
    return this.#byVip.get(vip.text).some(({ listeners }) => listeners.length > 0);
  }

  healthOn(vip: Address): BackendHealth[] {
    const frontends = this.#byVip.get(vip.text);
    return frontends.flatMap((frontend) =>
      frontend.checked.flatMap((target) => {
        const failure = this.#failures.get(checkOf(frontend, target));
        return failure === undefined
          ? []
          : { claim: frontend.claim, address: target.address.text, healthy: !failure, failure: failure || undefined };
      }),
    );
  }

  #runSerially(work: () => Promise<void>): Promise<void> {
    return this.#serial(() => work().catch((error: unknown) => this.#fail(messageOf(error))));
  }

  #fail(error: string): void {
    if (this.#lastError !== error) this.#log.error('could not configure HAProxy', { error });
    this.#lastError = error;
    this.#recordResult(false);
  }

  async #load(): Promise<void> {
    const frontends = this.#frontends;
    await this.#configure(frontends).finally(() => ([this.#tried, this.#served] = [frontends, this.#ports]));
  }

  async #configure(frontends: Frontend[]): Promise<void> {
    if (this.#isDisabled || (frontends.length === 0 && !this.#haproxy.isConfigured)) return;
    const isNew = frontends.some(({ vip, listeners }) =>
      listeners.some(({ port }) => !this.#ports[listenerKey(vip, port)]),
    );
    const ports = assignPorts(frontends, this.#ports, isNew ? await busyPorts() : new Set());
    if (!same(ports, this.#ports)) await this.#state.save('ports', ports);
    this.#ports = ports;

    const render = (choices: FrontendPolicy[]): HaproxyConfig =>
      configOf(
        choices.flatMap(([frontend, policy]) => sectionsOf(frontend, policy, ports)),
        this.#haproxy.statsSocket,
      );
    let config = render(this.#policyCheck.choose(frontends));
    if (config.version !== this.#loaded?.config.version && frontends.length > 0) {
      config = render(
        await this.#policyCheck.verify(frontends, (choices) => this.#haproxy.objection(render(choices).text)),
      );
    }
    this.#loaded = { config, frontends, at: -Infinity };
    const answers = await this.#haproxy.load(config);
    if (answers) this.#loaded.at = performance.now();
    this.#recordResult(answers);
  }

  async #poll(): Promise<void> {
    if (!this.#loaded && !this.#haproxy.isConfigured) return;
    const version = await this.#haproxy.version();
    const current =
      !this.#loaded || (version === this.#loaded.config.version && this.#loaded.frontends === this.#frontends);
    const isDue = this.#frontends.length > 0 && performance.now() - (this.#loaded?.at ?? Infinity) > TIDY_MS;
    if (version && (!current || isDue)) return this.#load().then(this.#hooks.onStateChange);
    this.#recordResult(!!version);

    const checked = this.#frontends.filter(({ policies }) => policies[0]?.healthCheck);
    const before = checked.map(({ vip }) => this.healthOn(vip));
    const fresh = version && checked.length > 0 ? await this.#haproxy.failures() : new Map<string, string>();
    // A health check's result is kept through a reload, until the new process has run that check too.
    const names = checked.flatMap((frontend) => frontend.checked.map((target) => checkOf(frontend, target)));
    const known = names.map((name) => [name, fresh.get(name) ?? this.#failures.get(name)]);
    this.#failures = new Map(known.filter((pair): pair is [string, string] => pair[1] !== undefined));
    checked.forEach(({ vip }, index) => !same(before[index], this.healthOn(vip)) && this.#hooks.onHealthChange(vip));
  }

  #recordResult(works: boolean): void {
    this.#misses = works ? 0 : this.#misses + 1;
    const up = works || (this.up && this.#misses < MISSES);
    if (up === this.up) return;
    this.up = up;
    this.#log.log(up ? 'info' : 'warn', up ? 'HAProxy is up' : 'HAProxy is down');
    this.#hooks.onStateChange();
  }
}
