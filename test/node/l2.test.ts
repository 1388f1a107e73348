// The layer 2 thread by itself, as when the rest of the agent is too busy to tell it anything.
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { expect } from 'chai';
import { connect } from '../../operator/agent/announce/l2/messages.ts';
import { GuardExpiry } from '../../operator/agent/dataplane/guard.ts';
import { hostLength } from '../../operator/api/values/address.ts';
import { DEFAULT_TIMINGS } from '../../operator/core/l2/timings.ts';
import { afterwards } from '../lab/afterwards.ts';
import { macOf } from '../lab/cluster/network.ts';
import { until } from '../lab/shell.ts';
import { lab, linkNamed, useHost, VIPS } from './fixture.ts';

const LINK = 'standby0';

/** Watches the VIPs that n1 holds. Returns the addresses that it has taken so far. */
async function startStandby() {
  const expiry = new GuardExpiry();
  for (const { family } of VIPS) expiry.set(family, 600);
  const workerData = { nodeName: 'here', timings: DEFAULT_TIMINGS, epochs: new Map(), expiry: expiry.memory };
  const worker = new Worker('./dist/l2-thread.cjs', { workerData, execArgv: [] });
  afterwards(() => worker.terminate());
  const [seen, taken] = [new Set(), []];
  const tell = ({ address }, { is }) => (is === 'added' ? taken.push(address.text) : seen.add(address.text));
  const thread = connect(worker, { tell, hold() {}, release() {}, saveEpochs() {}, warn() {} }, []);

  const [{ index, mac }, holder] = [await linkNamed(LINK), await macOf(lab, 'n1')];
  const neighbours = { mac, nodeByMac: new Map([[holder, 'n1']]), macByNode: new Map([['n1', holder]]) };
  const terms = { link: index, nodes: ['n1', 'here'], epoch: 0, reportedEpoch: 0, isGuarded: true };
  await thread.update({
    vips: new Map(
      VIPS.map((address) => [
        address.text,
        { ...terms, address, id: address.text, prefixLength: hostLength(address.family) },
      ]),
    ),
    network: {
      links: [{ index, mac, gateways: [] }],
      ownMacs: [mac],
      aliases: new Map(),
      neighbours: new Map([[index, neighbours]]),
    },
  });
  await until('the holder to be found', () => seen.size === VIPS.length);
  return taken;
}

describe('a standby whose link gets a new MAC', () => {
  useHost();

  it('goes on hearing the holder, and takes over once that has gone', async () => {
    await lab.ip('client', `link add ${LINK} link eth0 up type macvlan`);
    afterwards(() => lab.ip('client', `link delete ${LINK}`));
    await lab.ip('n1', ...VIPS.map(({ text }) => `address add ${text} dev eth0 preferred_lft 0 nodad`));
    const withdraw = () => lab.ip('n1', 'address flush dev eth0 deprecated');
    afterwards(withdraw);
    const taken = await startStandby();

    await lab.ip('client', `link set ${LINK} address 02:00:00:00:77:77`);
    await sleep(1500);
    expect(taken).to.deep.equal([]);

    await withdraw();
    await until('the takeover', () => taken.length === VIPS.length);
  });
});
