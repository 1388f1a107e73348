import { expect } from 'chai';
import { echoPod, exposed } from '../lab/clients/objects.ts';
import { ask } from '../lab/clients/traffic.ts';
import { inNode } from '../lab/cluster/node.ts';
import { succeeds, until } from '../lab/shell.ts';
import { keepAsking } from '../upgrade/clients.ts';
import { kill, servedBy, startBackend } from './backends.ts';
import { api, lab, serve, startEcho, stopControllers, useCluster } from './fixture.ts';

const MODES = {
  KubeProxy: { forwarding: 'KubeProxy' },
  NAT: { forwarding: 'NAT' },
  Direct: { forwarding: 'Direct' },
  Proxy: { 'stickiness-method': 'SourceBased' },
};

/** Ends a pod, and starts an unrelated one that gets its IPv4 address. */
async function replaceByStranger(name) {
  const { spec, status } = await api.get('pod', name);
  await kill(name);
  const previous = status.podIP.replace(/\d+$/, (last) => last - 1);
  const [folder, stranger] = ['/var/lib/cni/networks/*', `stranger-for-${name}`];
  await until('the address to be free', () =>
    succeeds(inNode(lab, spec.nodeName, ['sh', '-c', `cd ${folder} && test ! -e ${status.podIP}`])),
  );
  await inNode(lab, spec.nodeName, ['sh', '-c', `cd ${folder} && printf ${previous} >last_reserved_ip.0`]);
  // The node would send to the ended pod's MAC for up to 45 s, and so spare the stranger any stray traffic.
  await lab.ip(spec.nodeName, `neighbour flush to ${status.podIP}`);
  await startEcho(stranger, spec.nodeName);
  expect((await api.get('pod', stranger)).status.podIP).to.equal(status.podIP);
}

async function play(name, pool) {
  await api.create('pod', name, echoPod('n2', exposed('7777/UDP', { pools: pool })));
  const { status } = await api.claimWith(`${name}.pod`, 'Ready', 'Serving');
  const [address, port] = [status.addresses[0].address, status.listeners[0].port];
  await api.move(address, 'n1');
  await until(`an answer from ${name}`, () => ask('udp', address, port, 'up?', 300));
  return { address, port, mode: status.forwarding.mode };
}

describe('with no controller', () => {
  useCluster();

  it("a rolling update fails no connection in any mode, and a pod that inherits an address gets none of another's traffic", async () => {
    await api.create('pool', 'translated', {
      spec: { addresses: ['192.0.2.160'], autoAssign: false, podForwarding: 'NAT' },
    });
    const [games] = await Promise.all([
      Promise.all([play('game', 'lan'), play('translated-game', 'translated')]),
      startBackend('old-1', 'n1'),
      startBackend('old-2', 'n2'),
    ]);
    expect(games.map(({ mode }) => mode)).to.deep.equal(['Direct', 'NAT']);
    const vips = {};
    for (const [mode, annotations] of Object.entries(MODES)) {
      [vips[mode]] = await serve(mode.toLowerCase(), annotations, { selector: { app: 'web' } });
      expect((await api.get('claim', mode.toLowerCase())).status.forwarding.mode).to.equal(mode);
    }
    await stopControllers();
    const clients = Object.values(vips).map((address) => keepAsking({ protocol: 'tcp', address, port: 80 }));

    for (const [old, fresh, node, left] of [
      ['old-1', 'new-1', 'n3', ['new-1', 'old-2']],
      ['old-2', 'new-2', 'n1', ['new-1', 'new-2']],
    ]) {
      await startBackend(fresh, node);
      await api.delete('pod', old);
      await servedBy([vips.KubeProxy, vips.NAT, vips.Direct], left, { protocols: ['tcp'] });
      await until('HAProxy to follow', async () => left.includes((await ask('tcp', vips.Proxy, 80)).pod));
      await replaceByStranger(old);
    }
    for (const name of ['game', 'translated-game']) await replaceByStranger(name);
    for (const { address, port, mode } of games)
      expect(await succeeds(ask('udp', address, port, 'anybody?', 700)), `an answer under ${mode}`).to.equal(false);
    await servedBy([vips.KubeProxy, vips.NAT, vips.Direct], ['new-1', 'new-2'], { protocols: ['udp'] });
    for (const [index, stop] of clients.entries()) {
      const { pods, lost } = await stop();
      expect([lost, pods.filter((pod) => !/^(old|new)-/.test(pod))], Object.keys(MODES)[index]).to.deep.equal([[], []]);
    }
  });
});
