import { setTimeout as sleep } from 'node:timers/promises';
import { api, BEHIND_N3, lab, serve, settleOn } from '../e2e/fixture.ts';
import { afterwards } from '../lab/afterwards.ts';
import { inParallel } from '../lab/clients/api.ts';
import { killApi, startApi } from '../lab/cluster/control-plane.ts';
import { cut, macOf, mend } from '../lab/cluster/network.ts';
import { service } from '../lab/clients/objects.ts';
import { until } from '../lab/shell.ts';
import { accepts } from '../lab/clients/traffic.ts';
import { addWidePool, serveMany } from './many-services.ts';
import { connecting, cutRepeatedly } from './gaps.ts';
import { idleCost } from './idle.ts';
import { withKeepalived } from './keepalived.ts';
import { monitor } from './monitor.ts';
import { median, spread, table } from './report.ts';

const CUTS = 10;

export async function failover() {
  const row = table(
    `gap over ${CUTS} cuts`,
    'IPv4 median',
    'worst',
    'IPv6 median',
    'worst',
    "to the faster keepalived's",
  );
  let fastest;
  const report = (title, gaps) => {
    fastest ??= gaps.map(median);
    row(
      title,
      ...gaps.flatMap(spread),
      gaps.map((each, index) => (median(each) / fastest[index]).toFixed(2)).join(', '),
    );
  };

  // kube-proxy serves keepalived's addresses too, so the path behind the address is the same.
  const theirs = ['192.0.2.200', '2001:db8::200'];
  const plain = { ...BEHIND_N3, type: 'ClusterIP', allocateLoadBalancerNodePorts: undefined, externalIPs: theirs };
  await api.create('service', 'theirs', service({}, plain));
  for (const [title, advertSeconds] of [['keepalived, 100 ms adverts', 0.1], ['keepalived, defaults']]) {
    report(title, await withKeepalived(theirs, advertSeconds, () => cutRepeatedly(CUTS, theirs, connecting(theirs))));
  }

  const vips = await serve('web', {}, BEHIND_N3);
  report('Berth', await cutRepeatedly(CUTS, vips, connecting(vips), { prepare: () => settleOn(vips, 'n1') }));
  await settleOn(vips, 'n1');
  await killApi(lab);
  afterwards(() => startApi(lab));
  report('Berth, API server stopped', await cutRepeatedly(CUTS, vips, connecting(vips)));
}

export async function failoverFast() {
  const columns = [
    'IPv4 median',
    'worst',
    'IPv6 median',
    'worst',
    'frames a second',
    "busiest agent's share of a core",
  ];
  const row = table(`failoverAfter; gap over ${CUTS} cuts`, ...columns);
  const vips = await serve('web', {}, BEHIND_N3);
  for (const failoverAfter of ['100ms', '30ms']) {
    await api.patch('pool', 'lan', { spec: { failoverAfter } });
    await settleOn(vips, 'n1');
    const { frames, share } = await idleCost(20);
    const gaps = await cutRepeatedly(CUTS, vips, connecting(vips), { prepare: () => settleOn(vips, 'n1'), everyMs: 3 });
    row(failoverAfter, ...gaps.flatMap(spread), frames, share);
  }
}

export async function failoverMany() {
  const count = 250;
  await addWidePool();
  const vips = await serveMany(0, count);
  const allAnswer = () => inParallel(count, (index) => until('an answer', () => accepts(vips[index], 80)));
  const times = [];
  for (let round = 0; round < 5; round++) {
    await inParallel(count, (index) => api.move(vips[index], 'n1'));
    await sleep(5000);
    await allAnswer();
    const [links, neighbours, mac] = [monitor('switch', 'link'), monitor('client', 'neigh'), await macOf(lab, 'n2')];
    await sleep(300);
    await cut(lab, 'n1');
    await sleep(2000);
    const [cutAt] = links().find(([, line]) => line.includes('n1-eth0'));
    const heard = neighbours().filter(([, line]) => line.includes(mac));
    times.push(
      Math.max(...vips.map((vip) => heard.find(([, line]) => line.startsWith(`${vip} `))?.[0] ?? Infinity)) - cutAt,
    );
    await allAnswer();
    await mend(lab, 'n1');
    await inParallel(count, (index) => api.heldBy(vips[index], 'n2'));
  }
  table(
    `${count} VIPs on one node, ${times.length} cuts`,
    'median',
    'worst',
  )('until the client has the new MAC for the last', ...spread(times));
}
