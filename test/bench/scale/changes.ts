// What one change costs an agent, at 100 Services and at 10,000.
import { api, lab } from '../../e2e/fixture.ts';
import { ports } from '../../lab/clients/objects.ts';
import { peakMiB, residentMiB } from '../../lab/clients/usage.ts';
import { NODES } from '../../lab/cluster/network.ts';
import { agentPid } from '../../lab/cluster/node.ts';
import { until } from '../../lab/shell.ts';
import { ServiceBatch, measureIdle, NOT_FOR_KUBE_PROXY, quiet } from '../contest/service-batch.ts';
import { addWidePool } from '../many-services.ts';
import { table } from '../report.ts';
import { costsOf } from './costs.ts';

const PATIENCE_MS = 1_800_000;
const STEPS = 60;
/** A change has reached the agents, and they are done with it, well within this time. */
const WINDOW_MS = 600;

/** The mean over the agents. */
async function costOf(pids, step) {
  const costs = await costsOf(pids, step, { steps: STEPS, windowMs: WINDOW_MS });
  return costs.reduce((sum, ms) => sum + ms) / pids.length;
}

export async function changes() {
  await addWidePool();
  const pids = await Promise.all(NODES.map((node) => agentPid(lab, node)));
  const batch = await new ServiceBatch({ agent: true }, 'many').follow();
  const row = table(
    'Services',
    'a changed port',
    'a Service added or deleted',
    'idle share of a core',
    'memory',
    'at its peak',
  );
  const costs = [];
  let port = 80;
  const changePort = (index) => api.patch('service', `many-${index}`, { spec: { ports: ports(++port).slice(0, 1) } });
  const extra = {
    metadata: { labels: NOT_FOR_KUBE_PROXY },
    spec: { type: 'LoadBalancer', ports: ports(80).slice(0, 1) },
  };
  const addOrDelete = (index) =>
    index % 2 ? api.delete('service', `extra-${index - 1}`) : api.create('service', `extra-${index}`, extra);

  for (const count of [100, 10_000]) {
    await batch.create(count - batch.addresses.size, {}, NOT_FOR_KUBE_PROXY);
    if (!(await batch.allAddressed(performance.now() + PATIENCE_MS))) throw new Error('some Services got no address');
    await until('the last claim', async () => (await api.get('claim', `many-${count - 1}`)).status.node, PATIENCE_MS);
    await quiet(performance.now() + PATIENCE_MS);
    // Code that has hardly run yet is slow, which would flatter the ratio.
    if (count === 100) for (let index = 0; index < 300; index++) await changePort(index % count);
    await quiet(performance.now() + PATIENCE_MS);
    costs.push([await costOf(pids, changePort), await costOf(pids, addOrDelete)]);
    const [idle] = (await measureIdle(pids)).usage;
    row(
      count.toLocaleString('en'),
      ...costs.at(-1).map((ms) => `${ms.toFixed(1)} ms`),
      `${idle.share.toFixed(1)}%`,
      ...[residentMiB, peakMiB].map((read) => `${Math.max(...pids.map(read)).toFixed(0)} MiB`),
    );
  }
  row('ratio', ...costs[1].map((ms, index) => (ms / costs[0][index]).toFixed(2)));
}
