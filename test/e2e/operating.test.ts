import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { afterwards } from '../lab/afterwards.ts';
import { berth, diagnosed, explained } from '../lab/clients/cli.ts';
import { helm } from '../lab/cluster/cluster.ts';
import { addBridge, cut, mend, plug } from '../lab/cluster/network.ts';
import { service } from '../lab/clients/objects.ts';
import { until } from '../lab/shell.ts';
import { accepts } from '../lab/clients/traffic.ts';
import { api, BEHIND_N3, lab, onlyOn, scrapeAgent, serve, useCluster } from './fixture.ts';

async function scrapeControllers() {
  const pods = await api.list('pod', 'app.kubernetes.io/component=controller');
  const texts = pods.map(async ({ status }) => (await fetch(`http://${status.podIP}:8081/metrics`)).text());
  return (await Promise.all(texts)).join('\n');
}

const valueOf = (text, series) =>
  text.split('\n').reduce((sum, line) => sum + (line.startsWith(`${series} `) ? Number(line.split(' ').at(-1)) : 0), 0);

describe('operating', () => {
  useCluster();

  it('shows a healthy path, moves an address, and names what is missing or astray', async () => {
    const [vip] = await serve('web', {}, BEHIND_N3);
    const { code, steps } = await explained('svc/web');
    expect([code, ...steps.filter(({ level }) => level !== 'ok')]).to.deep.equal([0]);
    expect(steps.at(-1).message).to.equal('echo-n3 on n3');
    expect((await berth(['doctor'])).code).to.equal(0);

    const node = (await api.get('binding', vip)).status.node === 'n2' ? 'n1' : 'n2';
    expect((await berth(['move', vip, node])).stdout).to.match(new RegExp(`^${vip} moved from n\\d to ${node}\n$`));
    await onlyOn([vip], node);
    expect((await berth(['status'])).stdout).to.match(
      new RegExp(`^${vip} +lan +${node} +n\\d,n\\d +default/web$`, 'm'),
    );

    expect((await berth(['move', 'svc/web', 'n3'])).stdout).to.match(
      /^192\.0\.2\.\d+ moved from n\d to n3\n2001:db8::\w+ .* n3/,
    );
    expect((await explained('svc/web')).steps.find(({ name }) => name === 'Moves').message).to.match(
      new RegExp(`^${vip} moved from ${node} to n3 at .*, as it was asked to$`),
    );

    await api.create('service', 'empty', service({}, { selector: { app: 'nothing' } }));
    await api.claimWith('empty', 'Ready', 'NoEndpoints');
    expect(await explained('svc/empty')).to.include({ name: 'Backends', reason: 'NoEndpoints', code: 1 });

    await api.create('pool', 'typo', {
      spec: { addresses: ['192.0.3.100/30'], nodeSelector: { matchLabels: { edge: 'true' } } },
    });
    expect((await diagnosed('Pools')).message).to.equal("pool typo: on no node's subnet: 192.0.3.100-192.0.3.103");
    await api.create('service', 'edge', service({ pools: 'typo' }));
    await api.claimWith('edge', 'Ready', 'NoEligibleNode');
    expect((await explained('svc/edge')).details).to.include("n2 does not match the pool's nodeSelector");
  });

  it('names a host firewall, whose cure works, and IPVS without strict ARP', async () => {
    const [vip] = await serve('web', { 'pin-node': 'n1' }, BEHIND_N3);
    await lab.on('n1', [
      'nft',
      'add table inet wall; add chain inet wall passing { type filter hook forward priority 0; policy drop; }',
    ]);
    afterwards(() => lab.on('n1', ['nft', 'delete table inet wall']));
    await lab.ip('n2', 'link add kube-ipvs0 type bridge');
    afterwards(() => lab.ip('n2', 'link delete kube-ipvs0'));
    expect(await accepts(vip, 80)).to.equal(false);

    const found = (name) => until(name, () => diagnosed(name).then((check) => check.level !== 'ok' && check));
    const { details, fix } = await found('Host firewall');
    expect(details).to.deep.equal(['n1: inet wall passing (forward)']);
    expect((await explained('svc/web')).steps.map(({ name }) => name)).to.include('Host firewall');
    await lab.on('n1', ['nft', `add rule inet wall passing ${/ct status.*?accept/.exec(fix)[0]}`]);
    await until('an answer', () => accepts(vip, 80), 10_000);
    expect((await found('ARP')).message).to.contain('without strict ARP on n2');
  });

  it("names strict rp_filter on a pool's interface that has no address, and its cure works", async () => {
    await addBridge(lab, 'dmz');
    afterwards(() => lab.ip('switch', 'link delete n1-eth1', 'link delete client-eth1', 'link delete dmz'));
    await plug(lab, 'n1', 'eth1', 'dmz', []);
    await plug(lab, 'client', 'eth1', 'dmz', ['198.19.5.1/24']);
    const setFilter = (mode) => lab.on('n1', ['sysctl', '-qw', `net.ipv4.conf.eth1.rp_filter=${mode}`]);
    await setFilter(1);
    await api.patch('pool', 'lan', { spec: { addresses: ['198.19.5.100/32'], interface: 'eth1' } });
    await api.create('service', 'web', service({}, { selector: BEHIND_N3.selector }));
    await api.claimWith('web', 'Ready', 'Serving');
    const { message } = await until('the check', () =>
      diagnosed('Reverse path').then((check) => check.code === 1 && check),
    );
    expect(message).to.contain('eth1 of n1');
    expect(await accepts('198.19.5.100', 80)).to.equal(false);
    await setFilter(2);
    await until('an answer', () => accepts('198.19.5.100', 80));
  });

  it('counts what happens, in the metrics that the alerts and the dashboard use', async () => {
    const [vip] = await serve('web', {}, { selector: BEHIND_N3.selector }, 'n1');
    await api.create('service', 'lost', service({ pools: 'nowhere' }));
    await api.claimWith('lost', 'Allocated', 'NoPool');
    const drops = 'berth_guard_drops_total{family="IPv4",reason="undeclared_port"}';
    const before = await Promise.all(['n1', 'n2'].map(scrapeAgent));
    expect(valueOf(before[0], 'berth_addresses_held{family="IPv4"}')).to.equal(1);
    expect(await accepts(vip, 10250, 200)).to.equal(false);
    await cut(lab, 'n1');
    await onlyOn([vip], 'n1', 'n2');
    // Until n1 has noticed that it is alone, the lower MAC would keep the address.
    await sleep(1000);
    await mend(lab, 'n1');
    await onlyOn([vip], 'n2');

    const after = await Promise.all(['n1', 'n2'].map(scrapeAgent));
    const rise = (series) => valueOf(after.join('\n'), series) - valueOf(before.join('\n'), series);
    expect([rise(drops), rise('berth_failovers_total')]).to.deep.equal([1, 1]);
    expect(rise('berth_conflicts_total')).to.be.above(0);
    const controllers = await scrapeControllers();
    for (const series of [
      'berth_leader',
      'berth_claims{ready="false",reason="NotAllocated"}',
      'berth_pool_addresses{pool="lan",family="IPv4",state="used"}',
    ])
      expect(valueOf(controllers, series), series).to.equal(1);
    expect(valueOf(controllers, 'berth_refusals_total{reason="NoPool"}')).to.be.above(0);
    expect(valueOf(controllers, 'berth_allocations_total{pool="lan"}')).to.be.above(0);

    const all = `${controllers}\n${after[0]}`;
    const namesIn = (text) => [
      ...new Set(text.match(/berth_\w+/g).map((name) => name.replace(/_(bucket|sum|count)$/, ''))),
    ];
    const [alerts, dashboard, page] = [
      'config/chart/monitoring/alerts.yaml',
      'config/chart/monitoring/dashboard.json',
      'docs/monitoring.md',
    ].map((path) => readFileSync(path, 'utf8'));
    expect(namesIn(all)).to.include.members(namesIn(alerts + dashboard));
    expect(namesIn(all)).to.have.members(namesIn(page));
  });

  it('upgrades the CRDs with the chart, and takes pools from its values', async () => {
    const crd = 'crd/vippools.berth.dev';
    const remove = [
      { op: 'remove', path: '/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/podsPerAddress' },
    ];
    await lab.kubectl('patch', crd, '--type=json', '-p', JSON.stringify(remove));
    const values = { pools: { games: { addresses: ['192.0.2.160/30'], podsPerAddress: 7 } } };
    await helm(lab, ['upgrade', 'berth', 'config/chart', '--reuse-values', '--values=-'], JSON.stringify(values));
    afterwards(() => api.delete('pool', 'games'));
    expect((await api.get('pool', 'games')).spec).to.deep.equal(values.pools.games);
  });
});
