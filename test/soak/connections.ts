// Long connections to a direct Service with a pod on each node.
import { ECHOES, fatesOf, openFlows, servedBy } from '../e2e/backends.ts';
import { serve } from '../e2e/fixture.ts';

const EACH = 12;
/** A stream ends after 15 minutes, so each connection is replaced before that. */
const LIFE_MS = 10 * 60_000;

const secondsSince = ({ at }) => ((performance.now() - at) / 1000).toFixed(1);
const describe = ({ vip, pod, replies }) =>
  `a connection from ${replies[0].from} through ${vip} to ${pod}, ` +
  `first answered ${secondsSince(replies[0])} s ago and last ${secondsSince(replies.at(-1))} s ago,`;

export class Connections {
  /** How often a connection has outlived a fault. */
  survived = 0;
  #flows = [];

  async start() {
    this.vips = await serve('direct', { forwarding: 'Direct' });
    await servedBy(this.vips, ECHOES);
    await this.#refill();
    return this;
  }

  /** The promises that a fault has broken. `mayEnd` tells whether it may end the connections to a node's pod. */
  async check(mayEnd) {
    const fates = await fatesOf(this.#flows);
    const broken = [];
    this.#flows = this.#flows.filter((flow, index) => {
      const isIntact = fates[index] === flow.pod;
      this.survived += Number(isIntact);
      if (!isIntact && !mayEnd(flow.pod.slice('echo-'.length))) broken.push(`${describe(flow)} got ${fates[index]}`);
      const stays = isIntact && performance.now() - flow.replies[0].at < LIFE_MS;
      if (!stays) flow.close();
      return stays;
    });
    await this.#refill();
    return broken;
  }

  async #refill() {
    const lacking = Math.ceil(EACH - this.#flows.length / this.vips.length);
    for (const flow of await openFlows(this.vips, ['tcp'], Math.max(0, lacking))) this.#flows.push(flow.stream(200));
  }
}
