import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { afterwards } from '../../lab/afterwards.ts';
import { killApi, restartControllerManager, startApi } from '../../lab/cluster/control-plane.ts';
import { cut, holdersOf, mend } from '../../lab/cluster/network.ts';
import { inNode } from '../../lab/cluster/node.ts';
import { succeeds, until } from '../../lab/shell.ts';
import { ports, service } from '../../lab/clients/objects.ts';
import { accepts, ask, echoCommand } from '../../lab/clients/traffic.ts';
import { api, BEHIND_N3, expectServedBy, freshPod, lab, onlyOn, recordMoves, serve, useCluster } from '../fixture.ts';
import { checksOn, kubectlAt, placeStaticPods, PLANE, startServerOn } from '../plane.ts';

const FILE = '/etc/berth/control-plane.yaml';

async function expectKubectlWorks() {
  for (let round = 0; round < 4; round++)
    expect(await kubectlAt(PLANE.vip, 'get', 'node/n3', '--output=name')).to.equal('node/n3');
}

describe("the control plane's address", () => {
  useCluster();

  it('comes up with no API server, outlives a killed one and a cut-off holder, follows its file, and is in no pool', async () => {
    await killApi(lab);
    afterwards(async () => (await succeeds(lab.kubectl('get', '--raw=/readyz'))) || startApi(lab));
    await placeStaticPods('--ports=6443,9345');
    const kill = Object.fromEntries(
      await Promise.all(PLANE.nodes.map(async (node) => [node, await startServerOn(node)])),
    );
    await expectKubectlWorks();
    await until('both checks to pass', async () =>
      expect(await checksOn('n1')).to.have.members(['L7OK,200', 'L7OK,401']),
    );
    expect(await Promise.all([9345, 10250].map((port) => accepts(PLANE.vip, port)))).to.deep.equal([true, false]);

    const [first] = await holdersOf(lab, PLANE.vip);
    const second = PLANE.nodes.find((node) => node !== first);
    await cut(lab, first);
    await expectKubectlWorks();
    // Long enough for each to count the other as away.
    await sleep(3000);
    await mend(lab, first);
    await onlyOn([PLANE.vip], second);
    await until(`${first} to be back`, () => kubectlAt(`192.0.2.1${first[1]}`, 'get', '--raw=/readyz'));
    await kill[second]();
    await expectKubectlWorks();

    const edit = (script) => inNode(lab, second, ['sed', '-i', script, FILE]);
    const readiness = () =>
      lab.on(second, [
        'node',
        '--eval',
        "fetch('http://127.0.0.1:9643/readyz').then((reply) => reply.text()).then(console.log)",
      ]);
    await edit('s/9345/9346/');
    await until('the edit', async () => (await accepts(PLANE.vip, 9346)) && !(await accepts(PLANE.vip, 9345)));
    await edit('s/healthCheck/helthCheck/');
    await until('the complaint', async () =>
      expect(await readiness()).to.match(/line \d+: spec.helthCheck: is not a field/),
    );
    await expectKubectlWorks();

    await kill[first]();
    await startApi(lab);
    restartControllerManager(lab);
    await until('the pool to skip it', async () => (await api.get('pool', 'lan')).status.ipv4.free === '49', 120_000);
    expect(await serve('web', {}, {})).to.deep.equal(['192.0.2.101']);
    await onlyOn([PLANE.vip], second);
  });

  it('gives its other ports to a Service that names it, and fails over with them', async () => {
    await placeStaticPods();
    const { vip, nodes } = PLANE;
    const servers = nodes.map((node) => lab.start(`echo-${node}`, node, echoCommand('serve')));
    afterwards(() => servers.forEach((pid) => process.kill(pid)));
    // These stand in for the API servers, which the test above runs.
    for (const node of nodes)
      await inNode(lab, node, ['sed', '-i', 's/port: 6443/&\\n      targetPort: 7777/; /healthCheck/,$d', FILE]);
    await until('the mirror pods', async () => (await api.list('pod', 'berth.dev/static')).length === nodes.length);

    await api.create('service', 'rival', service({ addresses: vip }, { ports: ports(6443) }));
    expect((await api.claimWith('rival', 'Allocated', 'PortConflict')).status.addresses).to.equal(undefined);
    expect(await serve('ingress', { addresses: vip }, { selector: BEHIND_N3.selector })).to.deep.equal([vip]);
    const expectServed = async (holder) => {
      await expectServedBy([vip], holder);
      await until('port 6443', async () => (await ask('tcp', vip, 6443)).text === 'hello');
      expect(await Promise.all([7777, 10250].map((port) => accepts(vip, port)))).to.deep.equal([false, false]);
      await api.heldBy(vip, holder);
    };
    const [first] = await holdersOf(lab, vip);
    const second = nodes.find((node) => node !== first);
    await expectServed(first);
    const moves = await recordMoves([vip]);
    await freshPod(first);
    await expectServed(first);
    expect(moves()).to.deep.equal([]);

    await cut(lab, first);
    await expectServed(second);
    await mend(lab, first);
    await api.clear(['service']);
    await until('port 80 to close', async () => !(await accepts(vip, 80)));
    await until('port 6443 to stay', async () => (await ask('tcp', vip, 6443)).text === 'hello');
  });
});
