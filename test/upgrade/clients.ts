// Clients that keep count while the upgrade goes on.
import { setTimeout as sleep } from 'node:timers/promises';
import { afterwards } from '../lab/afterwards.ts';
import { ask, Flow } from '../lab/clients/traffic.ts';

const PAUSE_MS = 100;
/** A client stops by itself after these, even if its test hangs. */
const MOST_REQUESTS = 6000;
/** A slow answer on a busy machine is not a lost one. */
const ANSWER_MS = 15_000;

/** Sends one request after another, each on a new connection or flow. The returned function stops, and tells the outcome. */
export function keepAsking({ protocol, address, port }) {
  const [pods, lost] = [new Set(), []];
  let stopped = false;
  const asking = (async () => {
    for (let sent = 0; sent < MOST_REQUESTS && !stopped; sent++, await sleep(PAUSE_MS)) {
      await ask(protocol, address, port, 'hello', ANSWER_MS).then(
        ({ pod }) => pods.add(pod),
        ({ message }) => lost.push(`${new Date().toISOString()} ${message}`),
      );
    }
  })();
  const stop = async () => {
    stopped = true;
    await asking;
    return { pods: [...pods], lost };
  };
  afterwards(stop);
  return stop;
}

/** Streams over one connection or flow. The returned function stops, and tells the outcome. */
export function keepSession({ protocol, address, port }) {
  const flow = new Flow(protocol, address, port).stream(PAUSE_MS);
  let stopping;
  const stop = async () => {
    const lost = await (stopping ??= flow.stop());
    return { pods: [...new Set(flow.replies.map(({ pod }) => pod))], lost, error: flow.error?.message };
  };
  afterwards(stop);
  return stop;
}
