// What one agent receives from the API server, among 20 and among 200. It runs on the client host of a lab with no nodes.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { ClusterAgent } from '../../../operator/agent/cluster-agent.ts';
import { DEFAULT_TIMINGS } from '../../../operator/core/l2/timings.ts';
import { createLogger } from '../../../operator/lib/log.ts';
import { Api, inParallel } from '../../lab/clients/api.ts';
import { service } from '../../lab/clients/objects.ts';
import { Lab } from '../../lab/lab.ts';
import { until } from '../../lab/shell.ts';
import { table } from '../report.ts';
import { withoutDataplane } from './without-dataplane.ts';

const IDLE_SECONDS = 60;
const SERVICES = 10;

const lab = Lab.current();
const api = new Api(lab.kubeconfig);
const received = { events: 0, bytes: 0 };

/** Stands between one agent and the API server, and counts its watch events, bookmarks included. */
async function startCounter() {
  const relay = async (request, response) => {
    const { method, url: path, headers } = request;
    const body = await text(request);
    const sent = { method, path, contentType: headers['content-type'], body: body ? JSON.parse(body) : undefined };
    const reply = await api.transport.send({ ...sent, timeoutMs: 60_000 });
    response.writeHead(reply.statusCode).flushHeaders();
    reply.pipe(response);
    if (!path.includes('watch=true')) return;
    for await (const line of createInterface({ input: reply })) {
      received.events++;
      received.bytes += Buffer.byteLength(line) + 1;
    }
  };
  const server = createServer((request, response) => void relay(request, response).catch(() => response.destroy()));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const cluster = { server: `http://127.0.0.1:${server.address().port}`, 'insecure-skip-tls-verify': true };
  const config = {
    clusters: [{ name: 'lab', cluster }],
    users: [{ name: 'lab', user: {} }],
    contexts: [{ name: 'lab', context: { cluster: 'lab', user: 'lab' } }],
    'current-context': 'lab',
  };
  const file = join(lab.folder, 'counted.kubeconfig');
  writeFileSync(file, JSON.stringify(config));
  return file;
}

async function addNode(index, kubeconfig) {
  const nodeName = `n${String(index).padStart(3, '0')}`;
  await api.create('node', nodeName);
  process.env.KUBECONFIG = kubeconfig;
  const settings = {
    nodeName,
    namespace: 'berth-system',
    timings: DEFAULT_TIMINGS,
    stateDir: join(lab.folder, nodeName),
  };
  await new ClusterAgent(settings, withoutDataplane(index), createLogger(nodeName, 'error')).start();
}

async function receivedDuring(work) {
  const before = { ...received };
  await work();
  return [received.events - before.events, received.bytes - before.bytes];
}

async function measure(nodes) {
  await until('every report', async () => (await api.list('berthNode')).length === nodes);
  await sleep(5000);
  const idle = await receivedDuring(() => sleep(IDLE_SECONDS * 1000));
  const started = performance.now();
  const busy = await receivedDuring(async () => {
    for (let index = 0; index < SERVICES; index++) {
      await api.create('service', `among-${nodes}-${index}`, service());
      await api.claimWith(`among-${nodes}-${index}`, 'Ready', 'NoEndpoints');
      await sleep(500);
    }
  });
  const share = (performance.now() - started) / (IDLE_SECONDS * 1000);
  return [...idle, ...busy.map((total, index) => (total - idle[index] * share) / SERVICES)];
}

await api.create('namespace', 'berth-system');
await api.create('pool', 'lan', { spec: { addresses: ['198.18.128.0/24'] } });
lab.start('controller', 'client', ['node', resolve('dist/berth.cjs'), 'controller', '--kubeconfig=kubeconfig']);
await addNode(0, await startCounter());
const row = table('nodes', 'idle: events a minute', 'bytes', 'one new Service: events', 'bytes');
const results = [];
for (const [from, to] of [
  [1, 20],
  [20, 200],
]) {
  await inParallel(to - from, (index) => addNode(from + index, lab.kubeconfig), 2);
  results.push(await measure(to));
  row(to, ...results.at(-1).map((value) => value.toFixed(value < 100 ? 1 : 0)));
}
row('ratio', ...results[1].map((value, index) => (value / results[0][index]).toFixed(2)));
process.exit();
