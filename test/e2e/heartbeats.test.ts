// What heartbeats notice, and what they cost the network. test/networks has the cases that take minutes.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { afterwards } from '../lab/afterwards.ts';
import { cut, mend, setSwitchRules } from '../lab/cluster/network.ts';
import { mostFromOneNode, mostInOneSecond, onlyArpFor, probesFor, tapSwitch } from '../lab/cluster/switch.ts';
import { until } from '../lab/shell.ts';
import { ECHOES, expectIntact, openFlows, servedBy } from './backends.ts';
import {
  BOTH,
  evictedBy,
  expectOn,
  lab,
  onlyOn,
  recordMoves,
  serve,
  setForwarding,
  signalAgent,
  useCluster,
} from './fixture.ts';

const serveDirectly = async (holder) => {
  const vips = await serve('web', { forwarding: 'Direct' }, BOTH, holder);
  await servedBy(vips, ECHOES);
  return vips;
};

describe('heartbeats', () => {
  useCluster();

  it("cause little ARP when idle and in a failover, and no probe for a dead node's own address", async () => {
    const [framesSince, vips] = await Promise.all([tapSwitch(lab), serveDirectly('n1')]);
    // The announcements of the move have thinned out by then.
    await sleep(3000);
    const idleAt = Date.now();
    await sleep(10_000);
    expect(mostFromOneNode(framesSince(idleAt)) / 10).to.be.within(0.3, 2);

    const cutAt = Date.now();
    await cut(lab, 'n1');
    await onlyOn(vips, 'n1', 'n2');
    await sleep(3000);
    // One address of each family has failed over.
    for (const family of ['IPv4', 'IPv6'])
      expect(mostInOneSecond(framesSince(cutAt).filter((each) => each.family === family)), family).to.be.within(3, 10);
    expect(probesFor(framesSince(), 'n1')).to.deep.equal([]);
    await mend(lab, 'n1');
    await onlyOn(vips, 'n2');
  });

  it('find a node dead that passes ARP and no IP, or does not forward, and it lets go', async () => {
    const vips = await serveDirectly('n1');
    await setSwitchRules(lab, ...onlyArpFor('n1'));
    await onlyOn(vips, 'n2');
    await servedBy(vips, ['echo-n2', 'echo-n3']);
    await setSwitchRules(lab);
    await servedBy(vips, ECHOES);

    await setForwarding('n2', false);
    await servedBy(vips, ['echo-n1', 'echo-n3']);
    await until('n2 to let go', async () => !(await lab.on('n2', ['ip', 'address'])).includes('deprecated'));
    await setForwarding('n2', true);
    await servedBy(vips, ECHOES);
  });

  it('find a node alive whose agent is stalled, and dead once its rules are gone too', async () => {
    const vips = await serveDirectly('n1');
    const [flows, moves] = [await openFlows(vips, ['tcp'], 10), await recordMoves(vips)];
    const stalled = await signalAgent('n1', 'SIGSTOP');
    afterwards(() => process.kill(stalled, 'SIGCONT'));
    await sleep(3000);
    await expectIntact(flows);
    expect([moves(), await evictedBy('n2')]).to.deep.equal([[], 0]);

    await lab.on('n1', ['nft', 'delete table ip berth; delete table ip6 berth']);
    await onlyOn(vips, 'n1', 'n2');
    // Both answer a client that asks for the MAC.
    for (let round = 0; round < 2; round++) {
      await lab.ip('client', ...vips.map((vip) => `neighbour flush to ${vip}`));
      await servedBy(vips, ['echo-n2', 'echo-n3']);
    }
    await expectOn(vips, 'n1', 'n2');
    process.kill(stalled, 'SIGCONT');
    await onlyOn(vips, 'n2');
    await servedBy(vips, ECHOES);
  });
});
