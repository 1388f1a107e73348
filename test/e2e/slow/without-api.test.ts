// This file sorts last, as the kubelets and kube-proxy back off for over a minute after so long an outage.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { afterwards } from '../../lab/afterwards.ts';
import { awaitRollout } from '../../lab/cluster/cluster.ts';
import { killApi, restartControllerManager, startApi } from '../../lab/cluster/control-plane.ts';
import { cut, mend } from '../../lab/cluster/network.ts';
import { succeeds, until } from '../../lab/shell.ts';
import { ask, Flow, keepProbing } from '../../lab/clients/traffic.ts';
import {
  api,
  BEHIND_N3,
  freshPod,
  lab,
  onlyOn,
  recordMoves,
  restarts,
  serve,
  signalAgent,
  useCluster,
} from '../fixture.ts';

describe('without the API server', () => {
  useCluster();

  async function stopApi() {
    await killApi(lab);
    afterwards(async () => (await succeeds(lab.kubectl('get', '--raw=/readyz'))) || startApi(lab));
  }

  it("nothing is withdrawn, even across an agent's restart; failover works; and nothing moves afterwards", async () => {
    await freshPod('n2');
    const steady = await serve('steady', {}, BEHIND_N3, 'n2');
    const moving = await serve('moving', {}, BEHIND_N3, 'n1');
    const others = async () => (await restarts()).filter((line) => !/agent.* on n2/.test(line));
    const before = await others();
    afterwards(await keepProbing(lab, steady));
    const flows = steady.map((vip) => new Flow('udp', vip, 80).stream());

    // A slow server first: it accepts connections and answers none.
    process.kill(lab.pidOf('api'), 'SIGSTOP');
    await sleep(6000);
    await stopApi();
    const killed = await signalAgent('n2', 'SIGKILL');
    await until('the kubelet to restart the agent', async () => (await signalAgent('n2', 0)) !== killed);
    await sleep(3000);
    await cut(lab, 'n1');
    await onlyOn(moving, 'n1', 'n2');
    for (const vip of moving) await until('an answer', () => ask('tcp', vip, 80, 'up?', 300));
    await sleep(1500);
    await mend(lab, 'n1');
    await onlyOn([...moving, ...steady], 'n2');

    const moves = await recordMoves([...steady, ...moving]);
    // Past the lifetime of an address and of a Lease.
    await sleep(33_000);
    await startApi(lab);
    restartControllerManager(lab);
    for (const vip of moving) await api.heldBy(vip, 'n2');
    await serve('new', { forwarding: 'Direct' });
    await sleep(5000);
    expect(await Promise.all(flows.map((flow) => flow.stop())), 'lost packets').to.deep.equal([0, 0]);
    expect([moves(), await others()]).to.deep.equal([[], before]);
    await awaitRollout(lab);
  });
});
