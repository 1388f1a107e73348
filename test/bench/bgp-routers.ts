// How long each router that has BFD goes on sending to a dead node, with a BgpPeer's defaults.
import { setTimeout as sleep } from 'node:timers/promises';
import { api, lab, serve, setUp, tearDown } from '../e2e/fixture.ts';
import { peersFor, routedTo, routePool } from '../e2e/routing.ts';
import { cut, ipv4Of, mend } from '../lab/cluster/network.ts';
import { installRouters } from '../lab/install/routers.ts';
import { spread, table, timed } from './report.ts';

const CUTS = 5;
const LONGEST_MS = 40_000;

export async function bgpRouters() {
  await installRouters();
  const row = table('router', 'until the route goes, median', 'worst');
  for (const kind of ['FRR', 'BIRD']) {
    const router = await routePool({}, { bfd: {} }, kind);
    const [vip] = await serve('web', {}, {});
    const times = [];
    for (let count = 0; count < CUTS; count++) {
      await routedTo(router, [vip]);
      await sleep(5000);
      await api.peerWith(peersFor()[0].name, 'Established');
      const deadline = performance.now() + LONGEST_MS;
      const routeGone = async () => {
        await cut(lab, 'n2');
        while (performance.now() < deadline && ipv4Of('n2') in (await router.nextHops(vip))) await sleep(10);
      };
      times.push(await timed(routeGone));
      await mend(lab, 'n2');
    }
    row(kind, ...spread(times));
    await tearDown();
    await setUp();
  }
}
