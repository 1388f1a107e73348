import { setTimeout as sleep } from 'node:timers/promises';
import { api, lab, serve, settleOn } from '../e2e/fixture.ts';
import { inParallel } from '../lab/clients/api.ts';
import { BUSYBOX_IMAGE } from '../lab/install/archives.ts';
import { writesOfBerth } from '../lab/cluster/audit.ts';
import { BERTH_WORKLOADS } from '../lab/cluster/cluster.ts';
import { echoPod, exposed } from '../lab/clients/objects.ts';
import { until } from '../lab/shell.ts';
import { measurePaths } from './packets.ts';
import { pidsIn, profile } from './profile.ts';
import { seconds, table, timed } from './report.ts';

const COUNT = 10_000;
/** The kinds that agents watch and Berth writes. Each write of one is an event for every agent, unless it was refused. */
const WATCHED = / (vipbindings|listenerpages|berthnodes|bgppeers|dhcpleases)\b/;

/** Creates pods on a node that has no kubelet, and gives each an address as a kubelet would. */
const createPods = (prefix, count, metadata) =>
  inParallel(count, async (index) => {
    const containers = [{ name: 'game', image: BUSYBOX_IMAGE }];
    await api.create('pod', `${prefix}-${index}`, echoPod('phantom', metadata, { containers }));
    const ip = `10.245.${index >> 8}.${index & 255}`;
    await api.patch(
      'pod',
      `${prefix}-${index}`,
      { status: { phase: 'Running', podIP: ip, podIPs: [{ ip }] } },
      'status',
    );
  });

/** A watch or a list of them all would take its share of the cores, so the last pod is waited for first. */
async function allReady(last) {
  const path = '/api/v1/pods?limit=1&labelSelector=berth.dev/expose,berth.dev/ready!=true';
  const isReady = async () => (await api.get('pod', last)).metadata.labels['berth.dev/ready'] === 'true';
  for (let round = 0; round < 1800; round++, await sleep(2000)) {
    if ((await isReady()) && (await api.client.json({ method: 'GET', path })).items.length === 0) return;
  }
  throw new Error('the pods did not turn Ready');
}

export async function listeners() {
  await api.create('node', 'phantom');
  const game = exposed('7777/UDP');
  await api.create('pod', 'game', echoPod('n3', { ...game, labels: { ...game.labels, app: 'game' } }));
  await createPods('few', 9, game);
  await allReady('few-8');
  const [own] = JSON.parse((await api.get('pod', 'game')).metadata.annotations['berth.dev/endpoints']);
  const [vip] = await serve('game', {}, { selector: { app: 'game' } });
  await settleOn([own.address, vip], 'n1');

  const paths = [];
  const measure = async (count) => {
    for (const flows of [1, 1000])
      paths.push([count, flows, ...(await measurePaths([own, { address: vip, port: 80 }], flows))]);
  };
  await measure(10);

  const berth = {
    controller: await pidsIn('deployment', BERTH_WORKLOADS.controller),
    agents: await pidsIn('daemonset', BERTH_WORKLOADS.agent),
  };
  const profiled = async (work) => {
    const print = await profile(berth);
    return timed(work).finally(print);
  };
  const alone = await profiled(() => createPods('plain', COUNT, {}));
  const before = writesOfBerth(lab).length;
  const served = await profiled(() => createPods('many', COUNT, game).then(() => allReady(`many-${COUNT - 1}`)));
  const writes = writesOfBerth(lab).slice(before);
  const row = table(
    `${COUNT} pods`,
    'created alone',
    'until all are Ready',
    'ratio',
    'API writes for each',
    'events for an agent',
  );
  const counts = [(writes.length / COUNT).toFixed(2), writes.filter((write) => WATCHED.test(write)).length];
  row('one listener each', seconds(alone), seconds(served), (served / alone).toFixed(1), ...counts);

  await until(
    'every listener on the holder',
    async () => (await lab.on('n1', ['nft', 'list', 'set', 'ip', 'berth', 'listeners'])).split('udp').length > COUNT,
  );
  await sleep(20_000);
  await measure(COUNT);
  console.log();
  const line = table('listeners', 'flows', 'round trip', "to kube-proxy's", 'packets a second', "to kube-proxy's");
  for (const [count, flows, ours, theirs] of paths) {
    const ratio = (key) => (ours[key] / theirs[key]).toFixed(2);
    line(
      count,
      flows,
      `${Math.round(ours.microseconds)} µs`,
      ratio('microseconds'),
      Math.round(ours.perSecond),
      ratio('perSecond'),
    );
  }
}
