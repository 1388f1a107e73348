// A scrape of one agent that has counted traffic on 10,000 listeners, and that agent's heartbeats meanwhile.
import { setTimeout as sleep } from 'node:timers/promises';
import { api, BEHIND_N3, lab, scrapeAgent, serve } from '../e2e/fixture.ts';
import { inParallel } from '../lab/clients/api.ts';
import { samplesIn } from '../lab/clients/metrics.ts';
import { service } from '../lab/clients/objects.ts';
import { accepts } from '../lab/clients/traffic.ts';
import { residentMiB } from '../lab/clients/usage.ts';
import { agentPid } from '../lab/cluster/node.ts';
import { NOT_FOR_KUBE_PROXY } from './contest/service-batch.ts';
import { GAPS_MS, watchHeartbeats } from './heartbeat-gaps.ts';
import { spread, table, timed } from './report.ts';

const [SERVICES, PORTS, ROUNDS] = [20, 500, 10];

export async function scrape() {
  const ports = Array.from({ length: PORTS }, (_, index) => ({
    name: `p${index}`,
    port: 1000 + index,
    targetPort: 7777,
  }));
  const [spec, vips] = [{ selector: BEHIND_N3.selector, ports }, []];
  // With pods on several nodes, each node sends the others heartbeats.
  await serve('spread', { forwarding: 'Auto' }, {});
  for (let index = 0; index < SERVICES; index++) {
    const { metadata, ...rest } = service({ forwarding: 'Auto' }, spec);
    await api.create('service', `wide-${index}`, { ...rest, metadata: { ...metadata, labels: NOT_FOR_KUBE_PROXY } });
    vips.push((await api.claimWith(`wide-${index}`, 'Ready', 'Serving')).status.addresses[0].address);
  }
  const counting = await watchHeartbeats();
  await sleep(10_000);

  const row = table(
    '10,000 listeners',
    'series',
    'median',
    'worst',
    'heartbeats',
    ...GAPS_MS.map((ms) => `over ${ms} ms apart`),
    'agent',
  );
  const memory = async () => `${Math.round(residentMiB(await agentPid(lab, 'n3')))} MiB`;
  for (const isBusy of [false, true]) {
    const [times, scraping, resting] = [[], [], []];
    let text;
    for (let round = 0; round < ROUNDS; round++) {
      if (isBusy)
        await inParallel(SERVICES * PORTS, (index) =>
          accepts(vips[index % SERVICES], 1000 + Math.floor(index / SERVICES), 5000),
        );
      const once = () => timed(async () => (text = await scrapeAgent('n3')));
      times.push(await counting(async () => (await Promise.all([once(), sleep(1500)]))[0], scraping));
      await counting(() => sleep(1500), resting);
    }
    const series = samplesIn(text).length.toLocaleString('en');
    row(
      isBusy ? 'a scrape after a new connection to each' : 'a scrape with no traffic',
      series,
      ...spread(times),
      ...scraping,
      await memory(),
    );
    row('as long again with no scrape', '', '', '', ...resting, '');
  }
}
