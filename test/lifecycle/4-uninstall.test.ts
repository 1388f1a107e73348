// This file comes last, as it leaves the cluster without Berth.
import { expect } from 'chai';
import { api, BOTH, lab, serve, setUp, tearDown } from '../e2e/fixture.ts';
import { routedTo, addRoutedPool } from '../e2e/routing.ts';
import { addSecondLink, DMZ } from '../e2e/second-link.ts';
import { berth } from '../lab/clients/cli.ts';
import { BERTH_CLASS, gateway, installGatewayCrds, route } from '../lab/clients/gateways.ts';
import { echoPod, exposed, service } from '../lab/clients/objects.ts';
import { askFrom, echoCommand } from '../lab/clients/traffic.ts';
import { BERTH_IMAGE, helm, installBerth } from '../lab/cluster/cluster.ts';
import { ipv4Of, NODES } from '../lab/cluster/network.ts';
import { inNode } from '../lab/cluster/node.ts';
import { afterwards } from '../lab/afterwards.ts';
import { until } from '../lab/shell.ts';

const LISTS = [
  'ip -oneline address',
  'ip -oneline link',
  'ip -4 rule; ip -6 rule',
  'ip -4 route show table all; ip -6 route show table all',
  'nft list tables',
  'find /run -path /run/containerd -prune -o -ipath "*berth*" -print',
];
/** What users have written for Berth, and what names its namespace or image. */
const USERS_OWN =
  /berth\.dev\/(expose|listeners|pools|egress|stickiness-method|pin-node|ip-families)"|berth-system|localhost\/berth/g;

async function tracesOnNodes(vips) {
  const lists = await Promise.all(NODES.map((node) => inNode(lab, node, ['sh', '-c', LISTS.join('; ')])));
  const isTrace = (line) =>
    /berth(?!-lab)|deprecated|fwmark|table 9642|169\.254\.77/.test(line) ||
    vips.some((vip) => line.includes(`${vip} `));
  return lists.join('\n').split('\n').filter(isTrace);
}

/** Reads every object of every kind. Events expire by themselves. */
async function tracesInCluster() {
  const kinds = (await lab.kubectl('api-resources', '--verbs=list', '--output=name')).split('\n');
  const wanted = kinds.filter((kind) => !/^(events|componentstatuses)/.test(kind));
  const { items } = JSON.parse(await lab.kubectl('get', wanted.join(), '--all-namespaces', '--output=json'));
  return items.flatMap((object) => {
    const text = JSON.stringify(object).replaceAll(USERS_OWN, '');
    const trace = /"name":"berth-[\w-]+|.{0,30}berth\.dev[^"]*|helm\.release/.exec(text)?.[0];
    return trace ? `${object.kind} ${object.metadata.name}: ${trace}` : [];
  });
}

describe('berth uninstall', () => {
  afterEach(tearDown);

  it('says what loses its address, and leaves nothing on any node or object', async () => {
    await setUp({});
    await addSecondLink();
    const router = await addRoutedPool();
    const dmz = { addresses: [`${DMZ.IPv4}.100-${DMZ.IPv4}.109`], gateways: [`${DMZ.IPv4}.77`], autoAssign: false };
    await api.create('pool', 'dmz', { spec: dmz });
    await installGatewayCrds(lab);
    await api.create('gatewayClass', 'berth', BERTH_CLASS);
    await api.create('pod', 'game', echoPod('n2', exposed('7777/UDP')));
    const routed = await serve('routed', { pools: 'routed' });
    await routedTo(router, routed);
    const vips = [...routed, ...(await serve('sticky', { pools: 'lan', 'stickiness-method': 'SourceBased' }))];
    await api.create('service', 'second', service({ pools: 'dmz' }));
    await api.create(
      'service',
      'calls',
      service({ pools: 'lan', egress: 'true' }, { ...BOTH, selector: { node: 'n3' } }),
    );
    await api.claimWith('calls', 'Egress', 'EgressActive');
    await api.create('gateway', 'edge', gateway({ pools: 'lan' }));
    await api.create('tcpRoute', 'edge', route('edge', { sticky: 1 }));
    for (const name of ['edge.gateway', 'game.pod', 'second']) await api.claimWith(name, 'Ready', 'Serving');
    expect((await berth(['drain', 'n3', '--yes'])).code).to.equal(0);
    // The agent deletes a tunnel that it finds at its start, and knows nothing of this one.
    await lab.ip('n1', 'link add berth-vxlan index 2000009642 type vxlan id 1 dstport 9642');
    const server = lab.start('outside', 'client', echoCommand('serve'));
    afterwards(() => process.kill(server));
    expect((await tracesOnNodes(vips)).join()).to.match(/deprecated.*berth-vxlan.*fwmark.*table ip berth.*view\.jsonl/);

    const asked = await berth(['uninstall'], 'n\n');
    expect(asked.stdout).to.match(new RegExp(`^${routed[0]} +stops answering +default/routed`, 'm'));
    expect([asked.code, await api.vipsOf('routed')]).to.deep.equal([1, routed]);

    const { code, stderr } = await berth(['uninstall', '--yes']);
    expect(code, stderr).to.equal(0);
    expect(await tracesOnNodes(vips)).to.deep.equal([]);
    await until('the objects to go', async () => expect(await tracesInCluster()).to.deep.equal([]), 90_000);
    expect(await api.vipsOf('sticky')).to.deep.equal([]);
    await routedTo(router, routed, []);
    expect((await askFrom(lab, 'pod/echo-n3', ['tcp', ipv4Of('client'), 7777])).from).not.to.be.oneOf(vips);
    for (const kind of ['gateway', 'tcpRoute']) await api.delete(kind, 'edge');
    await lab.kubectl('delete', 'services', 'routed', 'sticky', 'second', 'calls');
    await installBerth(lab);
  });

  it('finishes what helm uninstall has begun', async () => {
    await setUp({});
    const vips = await serve('web');
    await helm(lab, ['uninstall', 'berth']);
    expect((await berth(['uninstall', '--yes'])).stderr).to.contain('--image');
    const { code, stderr } = await berth(['uninstall', '--yes', '--keep-status', `--image=${BERTH_IMAGE}`]);
    expect(code, stderr).to.equal(0);
    expect(await tracesOnNodes(vips)).to.deep.equal([]);
    await until('the objects to go', async () => expect(await tracesInCluster()).to.deep.equal([]), 90_000);
    expect(await api.vipsOf('web')).to.deep.equal(vips);
  });
});
