// What the deletion of a pod with very many UDP flows does to the other addresses of its node.
import { setTimeout as sleep } from 'node:timers/promises';
import { api, BEHIND_N3, lab, recordMoves, serve, settleOn } from '../e2e/fixture.ts';
import { afterwards } from '../lab/afterwards.ts';
import { addressesOn } from '../lab/cluster/network.ts';
import { echoPod, exposed, service } from '../lab/clients/objects.ts';
import { until } from '../lab/shell.ts';
import { accepts, countUdpFlows, openUdpFlows } from '../lab/clients/traffic.ts';
import { median, ms, table, timed } from './report.ts';

const FLOWS = 50_000;
const ROUNDS = 3;
/** New Services follow one another for longer than the deletion takes, so that one meets its worst moment. */
const SERVICES = 8;
const KUBELET = 10250;

/** The times until each of some new Services has its address on n1. */
async function timeNewAddresses(vips) {
  const times = [];
  for (const [index, vip] of vips.entries()) {
    const create = () => api.create('service', `new-${index}`, service({ addresses: vip, 'pin-node': 'n1' }));
    times.push(
      await timed(() => create().then(() => until(vip, async () => (await addressesOn(lab, 'n1')).includes(vip)))),
    );
  }
  return times;
}

async function removeServices(vips) {
  for (const index of vips.keys()) await api.delete('service', `new-${index}`);
  for (const vip of vips) await until(`${vip} to be released`, async () => !(await api.get('binding', vip)));
  await sleep(5000);
}

export async function busyUdp() {
  const lasting = await serve('web', {}, BEHIND_N3, 'n1');
  const fresh = Array.from({ length: SERVICES }, (_, index) => `192.0.2.${140 + index}`);
  const moves = await recordMoves(lasting);
  const doors = [...lasting, ...fresh];
  const knocks = [];
  const knock = () => knocks.length < 60_000 && knocks.push(accepts(doors[knocks.length % doors.length], KUBELET, 200));
  const timer = setInterval(knock, 10);
  afterwards(() => clearInterval(timer));

  const row = table(
    'UDP flows',
    'new address, quiet',
    'worst, quiet',
    'worst, as the pod is deleted',
    'delay',
    'flows left after',
  );
  for (let round = 0; round < ROUNDS; round++) {
    await api.create('pod', `busy-${round}`, echoPod('n1', exposed('7777/UDP')));
    const { addresses, listeners } = (await api.claimWith(`busy-${round}.pod`, 'Ready', 'Serving')).status;
    const [{ address }, { port }] = [addresses[0], listeners[0]];
    doors.push(address);
    await settleOn([address], 'n1');
    const quiet = await timeNewAddresses(fresh);
    await removeServices(fresh);

    await openUdpFlows(address, port, FLOWS);
    const flows = await countUdpFlows(lab, 'n1', address, port);
    await api.delete('pod', `busy-${round}`);
    const busy = await timeNewAddresses(fresh);
    const left = `${await countUdpFlows(lab, 'n1', address, port)} after ${ms(busy.reduce((sum, time) => sum + time))}`;
    row(
      flows,
      ms(median(quiet)),
      ms(Math.max(...quiet)),
      ms(Math.max(...busy)),
      ms(Math.max(...busy) - median(quiet)),
      left,
    );
    await removeServices(fresh);
  }
  clearInterval(timer);
  console.log();
  const answered = (await Promise.all(knocks)).filter(Boolean).length;
  table('moves of other addresses', 'attempts on an undeclared port', 'answered')(
    moves().length,
    knocks.length,
    answered,
  );
}
