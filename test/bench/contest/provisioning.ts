// How fast Services come and go, and what they cost meanwhile.
import { setTimeout as sleep } from 'node:timers/promises';
import { lab, startEcho } from '../../e2e/fixture.ts';
import { inParallel } from '../../lab/clients/api.ts';
import { requestsTo } from '../../lab/cluster/audit.ts';
import { ipv4Of, NODES } from '../../lab/cluster/network.ts';
import { accepts } from '../../lab/clients/traffic.ts';
import { processesOf, togetherMiB } from '../../lab/clients/usage.ts';
import { until } from '../../lab/shell.ts';
import { pidsIn, profile } from '../profile.ts';
import { median } from '../report.ts';
import { ServiceBatch, measureIdle, quiet } from './service-batch.ts';

const BACKEND = { selector: { app: 'echo' } };
const SAMPLES = 15;
const COUNT = 1000;
const PATIENCE_MS = 180_000;
const TOO_LONG = `over ${PATIENCE_MS / 1000} s`;

/** The client repeats an unanswered ARP request after a second by default, which would be all that is measured. */
async function withEagerClient(work) {
  const retransmitAfter = (ms) => lab.on('client', ['sysctl', '-qw', `net.ipv4.neigh.eth0.retrans_time_ms=${ms}`]);
  await startEcho('echo', 'n3', BACKEND.selector);
  await lab.ip('client', `route replace 10.96.0.0/16 via ${ipv4Of('n1')}`);
  await retransmitAfter(50);
  return work().finally(() => retransmitAfter(1000));
}

async function firstReply(batch, name, deadline, everyMs) {
  while (performance.now() < deadline) {
    const [address, pause] = [batch.addresses.get(name)?.address, sleep(everyMs)];
    if (address && (await accepts(address, 80, everyMs))) return performance.now();
    await pause;
  }
  return Infinity;
}

export const one = (contender, record) =>
  withEagerClient(async () => {
    const batch = await new ServiceBatch(contender, 'one').follow();
    const samples = [];
    while (samples.length < SAMPLES) {
      const [name, started] = [`one-${samples.length}`, performance.now()];
      await batch.create(1, BACKEND);
      const addressed = (await batch.allAddressed(started + 30_000)) ?? Infinity;
      samples.push([addressed - started, (await firstReply(batch, name, started + 30_000, 10)) - started]);
      // kube-proxy syncs at most once a second, and a lone Service does not find it resting.
      await sleep(1500);
    }
    for (const [index, key] of ['oneAddress', 'oneReply'].entries()) {
      const value = median(samples.map((sample) => sample[index]));
      record(key, Number.isFinite(value) ? value : 'over 30 s');
    }
    await batch.delete();
    await quiet(performance.now() + PATIENCE_MS);
  });

/** Of the node that uses most. A script's `sleep` may end while it is read. */
async function memoryOnOneNode(daemonSets) {
  const all = (await Promise.all(daemonSets.map((key) => processesOf(lab, 'daemonset', key)))).flat();
  const on = (name) => togetherMiB(all.flatMap(({ node, pid }) => (node === name ? pid : [])));
  return until('a reading', () => Math.max(...NODES.map(on)), 10_000);
}

async function allAnswer(batch, deadline) {
  let answered = 0;
  await inParallel(COUNT, async (index) => {
    if (!Number.isFinite(await firstReply(batch, `many-${index}`, deadline, 250))) return;
    // All namespaces of a machine share one neighbour table, of 1,024 entries by default.
    if (++answered % 300 === 0) await lab.ip('client', 'neighbour flush all');
  });
  return answered;
}

export const thousand = (contender, record) =>
  withEagerClient(async () => {
    const batch = await new ServiceBatch(contender, 'many').follow();
    const running = async () => ({
      controller: await pidsIn('deployment', contender.controller),
      agents: await pidsIn('daemonset', contender.agent),
    });
    const printProfile = await profile(await running());
    const [requests, started] = [requestsTo(lab).length, performance.now()];
    const deadline = started + PATIENCE_MS;
    const [answered] = await Promise.all([allAnswer(batch, deadline), batch.create(COUNT, BACKEND)]);
    const only = (count) => `${count} in ${PATIENCE_MS / 1000} s`;
    record('manyReplies', answered === COUNT ? performance.now() - started : only(answered));
    const addressed = await batch.allAddressed(deadline);
    record('manyAddresses', addressed ? addressed - started : only(batch.addresses.size));
    printProfile();

    const finished = contender.agent && answered === COUNT && (await quiet(performance.now() + PATIENCE_MS));
    if (finished) {
      record('manyQuiet', finished - started);
      record('requests', (requestsTo(lab).length - requests) / COUNT);
      await sleep(20_000);
      const { controller, agents } = await running();
      const { requestsPerSecond, usage } = await measureIdle(controller, agents);
      record('idleRequests', requestsPerSecond);
      for (const [index, role] of ['controller', 'agent'].entries()) {
        if (!contender[role]) continue;
        record(`${role}Cpu`, usage[index].share);
        record(`${role}Memory`, usage[index].memory);
      }
      record('nodeMemory', await memoryOnOneNode([contender.agent, ...(contender.companions ?? [])]));
    }

    const printDeletion = await profile(await running());
    const deleting = performance.now();
    await batch.delete();
    const deleted = await quiet(deleting + PATIENCE_MS);
    record('manyDeleted', deleted ? deleted - deleting : TOO_LONG);
    printDeletion();
  });
