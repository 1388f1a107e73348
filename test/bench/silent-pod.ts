// For how long new connections still go to a pod that has begun to drop everything.
import { setTimeout as sleep } from 'node:timers/promises';
import { startBackend } from '../e2e/backends.ts';
import { BOTH, freshPod, serve } from '../e2e/fixture.ts';
import { until } from '../lab/shell.ts';
import { filterIn, keepConnecting, silentPorts } from '../traffic/faults.ts';
import { spread, table } from './report.ts';

const FAULTS = 6;

export async function silentPod() {
  await Promise.all(['n1', 'n2', 'n3'].map((node) => startBackend(`web-${node}`, node)));
  const row = table(`over ${FAULTS} faults`, 'its last new connection, median', 'worst', 'its return, median', 'worst');
  for (const forwarding of ['Direct', 'NAT']) {
    const vips = await serve(forwarding.toLowerCase(), { forwarding }, { ...BOTH, selector: { app: 'web' } }, 'n1');
    const [client, failing, returning] = [keepConnecting(vips, { everyMs: 10 }), [], []];
    for (let fault = 0; fault < FAULTS; fault++) {
      // An agent lets a pod that has been silent before wait longer.
      await freshPod('n2');
      await sleep(3000 + Math.random() * 500);
      const mend = await filterIn('web-n2');
      const since = performance.now();
      await client.next(4000);
      failing.push(Math.max(...client.attempts.flatMap(({ at, ok }) => (ok ? [] : at))) - since);
      await mend();
      const mendedAt = performance.now();
      await until('its return', async () => (await silentPorts()).length === 0);
      returning.push(performance.now() - mendedAt);
    }
    client.stop();
    row(forwarding, ...spread(failing), ...spread(returning));
  }
}
