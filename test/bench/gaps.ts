// How long a client goes without an answer.
import { setTimeout as sleep } from 'node:timers/promises';
import { lab } from '../e2e/fixture.ts';
import { cut, holdersOf, mend } from '../lab/cluster/network.ts';
import { succeeds, until } from '../lab/shell.ts';
import { accepts } from '../lab/clients/traffic.ts';

const LONGEST_MS = 120_000;
/** A gap that is longer than this is infinite. */
export const LONGEST_GAP_MS = 40_000;

/**
 * Makes a new attempt every `everyMs`, since the kernel repeats a lost SYN only after a second. Returns, for each kind of
 * attempt, the longest time between two successes from just before the fault until `afterMs` after it. With
 * `untilLastFailure` it is the time from the first failure to the last, for faults that some attempts get past.
 */
export async function gapsAround(attempts, fault, { afterMs = 1000, everyMs = 10, untilLastFailure } = {}) {
  const failures = attempts.map(() => []);
  const successes = attempts.map(() => []);
  const started = performance.now();
  const timer = setInterval(() => {
    if (performance.now() - started > LONGEST_MS) return clearInterval(timer);
    const at = performance.now();
    attempts.forEach((attempt, index) =>
      attempt().then((ok) => (ok ? successes[index].push(performance.now()) : failures[index].push(at))),
    );
  }, everyMs);
  const allSince = (time) => until('an answer', () => successes.every((times) => times.at(-1) > time), LONGEST_GAP_MS);
  try {
    // At a random phase of the heartbeats and adverts.
    await allSince(started + 200 + Math.random() * 1000);
    for (const times of successes) times.splice(0, times.length - 1);
    await fault();
    if (!(await succeeds(allSince(performance.now() + afterMs)))) return attempts.map(() => Infinity);
  } finally {
    clearInterval(timer);
  }
  if (untilLastFailure)
    return failures.map((times) => (times[0] ? Math.max(...times) - Math.min(...times) + everyMs : 0));
  return successes.map((times) => Math.max(...times.slice(1).map((time, index) => time - times[index])));
}

export const connecting = (vips, port = 80) => vips.map((vip) => () => accepts(vip, port, 300));

const soleHolder = (vips) =>
  until('one holder', async () => {
    const nodes = new Set((await Promise.all(vips.map((vip) => holdersOf(lab, vip)))).flat());
    return nodes.size === 1 && [...nodes][0];
  });

async function cutOff(node) {
  await cut(lab, node);
  return () => mend(lab, node);
}

/** Gives the holder a `fault`, which returns its remedy, again and again. Returns the gaps, for each kind of attempt. */
export async function cutRepeatedly(
  times,
  vips,
  attempts,
  { prepare = async () => {}, fault = cutOff, ...options } = {},
) {
  const rounds = [];
  while (rounds.length < times) {
    await prepare();
    const holder = await soleHolder(vips);
    // With the last holder's MAC, the client would be served by that node's kube-proxy and see no gap.
    await lab.ip('client', 'neighbour flush all');
    let remedy;
    rounds.push(await gapsAround(attempts, async () => (remedy = await fault(holder)), options));
    await remedy();
    await soleHolder(vips);
    await sleep(1500);
  }
  return attempts.map((_, index) => rounds.map((gaps) => gaps[index]));
}
