import { expect } from 'chai';
import { Simulation } from './simulation.ts';

export const SEEDS = Number(process.env.SEEDS ?? 40);

/** Runs a scenario on settled LANs of 2 to 5 nodes. Times are simulated, so they are exact. */
export function onEverySeed(scenario, options = {}) {
  for (let seed = 0; seed < (options.seeds ?? SEEDS); seed++) {
    const lan = new Simulation({ seed, nodes: 2 + (seed % 4), vips: 1 + (seed % 7), ...options });
    lan.run(2000 + lan.random.below(100));
    try {
      expectOneHolder(lan);
      lan.takes = [];
      const binding = lan.random.pick(lan.bindings);
      scenario(lan, binding, lan.holdersOf(binding)[0]);
    } catch (error) {
      error.message = `seed ${seed}: ${error.message}`;
      throw error;
    }
  }
}

/** The heartbeats that a node has sent for the VIPs since `record`. */
export const heartbeatsOf = (lan, { sent }) =>
  sent.filter(({ kind, asksFor }) => kind === 'heartbeat' && lan.bindings.some(({ address }) => address === asksFor));

export const arpOf = ({ sent }) => sent.filter(({ isArp }) => isArp);

export const mostInOneSecond = (frames) =>
  Math.max(0, ...frames.map((first) => frames.filter(({ at }) => at >= first.at && at < first.at + 1000).length));

export const names = (nodes) => nodes.map(({ name }) => name);
export const holders = (lan) => lan.bindings.map((binding) => names(lan.holdersOf(binding)));

export function expectOneHolder(lan) {
  for (const binding of lan.bindings) expect(names(lan.holdersOf(binding)), binding.address.text).to.have.length(1);
}

export function expectClientsRight(lan) {
  for (const binding of lan.bindings)
    expect(lan.client.get(binding.address.text).name).to.equal(lan.holdersOf(binding)[0].name);
}

export function expectClientsStay(lan, serving) {
  lan.bindings.forEach(({ address }, index) => {
    if (lan.client.get(address.text).name !== serving[index][0])
      throw new Error(`clients of ${address.text} were drawn away`);
  });
}
