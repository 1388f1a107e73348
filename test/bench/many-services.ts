// Many Services, on a second subnet of the LAN.
import { agentsReport, api, BEHIND_N3, lab } from '../e2e/fixture.ts';
import { afterwards } from '../lab/afterwards.ts';
import { inParallel } from '../lab/clients/api.ts';

import { ports, service } from '../lab/clients/objects.ts';
import { until } from '../lab/shell.ts';
import { addWideSubnet, WIDE_POOL } from './wide.ts';

export async function addWidePool() {
  afterwards(await addWideSubnet(lab));
  await agentsReport('198.18.0.');
  await api.create('pool', 'wide', { spec: { addresses: [WIDE_POOL], priority: 0 } });
}

/** Creates the Services with numbers from `from` up to `to`, and returns the addresses of all, once they are Ready. */
export async function serveMany(from, to, labels = {}) {
  const stop = new AbortController();
  const claims = await api.follow('claim', stop.signal);
  const spec = { selector: BEHIND_N3.selector, ports: ports(80).slice(0, 1) };
  await inParallel(to - from, (index) =>
    api.create('service', `many-${from + index}`, { ...service({}, spec), metadata: { labels } }),
  );
  const ready = () =>
    claims
      .values()
      .filter(({ metadata, status }) => metadata.name.startsWith('many-') && status?.conditions[1].status === 'True');
  await until('every Service to be Ready', () => ready().length === to, 900_000);
  stop.abort();
  return ready().map(({ status }) => status.addresses[0].address);
}
