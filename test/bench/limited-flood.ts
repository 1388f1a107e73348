// One client floods a Service that has limits, while another opens connections to it.
import { setTimeout as sleep } from 'node:timers/promises';
import { lab, scrapeAgent, serve } from '../e2e/fixture.ts';
import { samplesIn, sumOf } from '../lab/clients/metrics.ts';
import { ask } from '../lab/clients/traffic.ts';
import { macOf, NODES } from '../lab/cluster/network.ts';
import { startSender } from './packet-loads.ts';
import { spread, table, timed } from './report.ts';

const [CONNECTIONS, APART_MS] = [500, 20];
/** A SYN that was lost is sent again after a second, so it counts as a failure. */
const WAIT_MS = 950;
const LIMITS = {
  'limit 100': { 'connection-limit': '100' },
  'limit 100, rate 100': { 'connection-limit': '100', 'connection-rate': '100' },
};

export async function limitedFlood() {
  const [toMac, send] = [await macOf(lab, 'n1'), await startSender()];
  const row = table('mode', 'limits', 'SYNs a second', 'let in', "another client's connections", 'median', 'worst');
  for (const forwarding of ['Direct', 'NAT', 'KubeProxy'])
    for (const [index, [title, limits]] of Object.entries(LIMITS).entries()) {
      const claim = `${forwarding.toLowerCase()}-${index}`;
      const [vip] = await serve(claim, { forwarding, ...limits }, {}, 'n1');
      const connections = async () =>
        sumOf(samplesIn((await Promise.all(NODES.map(scrapeAgent))).join('\n')), 'berth_claim_connections_total', {
          claim,
        });
      const [before, ms] = [await connections(), CONNECTIONS * APART_MS + 2000];
      const attempts = [];
      const flood = send({ kind: 'oneClient', vip, toMac, ms });
      await sleep(1000);
      for (let count = 0; count < CONNECTIONS; count++, await sleep(APART_MS))
        attempts.push(timed(() => ask('tcp', vip, 80, 'hello', WAIT_MS)).catch(() => undefined));
      const [{ packets }, times] = [await flood, (await Promise.all(attempts)).filter((time) => time !== undefined)];
      const rate = Math.round((1000 * packets) / ms).toLocaleString('en');
      row(
        forwarding,
        title,
        rate,
        (await connections()) - before - times.length,
        `${times.length} of ${CONNECTIONS}`,
        ...spread(times),
      );
    }
}
