import { expect } from 'chai';
import { afterwards } from '../lab/afterwards.ts';
import { explained } from '../lab/clients/cli.ts';
import { service } from '../lab/clients/objects.ts';
import { askFrom } from '../lab/clients/traffic.ts';
import { FAR, NODES } from '../lab/cluster/network.ts';
import { until } from '../lab/shell.ts';
import { api, BEHIND_N3, BOTH, lab, onlyOn, serve, settleOn, useCluster } from './fixture.ts';
import { expectEgressFrom } from './partner.ts';
import { addSecondLink, DMZ } from './second-link.ts';

const MODES = {
  proxy: { 'stickiness-method': 'SourceBased' },
  ...Object.fromEntries(['KubeProxy', 'NAT', 'Direct'].map((forwarding) => [forwarding.toLowerCase(), { forwarding }])),
};

const rulesOn = async (node) =>
  (await Promise.all(['-4', '-6'].map((family) => lab.on(node, ['ip', family, 'rule'])))).join();

describe('a pool on a second link', () => {
  useCluster();
  beforeEach(async () => {
    await addSecondLink();
    const filter =
      'chain sources { type filter hook prerouting priority 0; iifname eth0 fib saddr . iif oif missing drop; }';
    await lab.on('client', ['nft', `table inet router { ${filter}; }`]);
    afterwards(() => lab.on('client', ['nft', 'delete table inet router']));
    await api.patch('pool', 'lan', { spec: { addresses: [`${DMZ.IPv4}.100-${DMZ.IPv4}.109`, `${DMZ.IPv6}:100/124`] } });
  });

  it('serves a client behind a filtering router in every mode, before and after a failover, and leaves no rule', async () => {
    // The holder must learn of the router although it only hands packets on.
    const { direct, ...others } = MODES;
    const handedOn = await serve('direct', { ...direct, 'pin-node': 'n1' }, BEHIND_N3);
    for (const vip of handedOn) expect((await askFrom(lab, 'far', ['tcp', vip, 80], 20_000)).pod).to.equal('echo-n3');
    await api.annotate('service', 'direct', { 'berth.dev/pin-node': null });
    const rest = await Promise.all(Object.entries(others).map(([name, settings]) => serve(name, settings, BEHIND_N3)));
    const vips = [...rest.flat(), ...handedOn];
    await settleOn(vips, 'n1');

    const expectServed = async () => {
      const replies = await Promise.all(vips.map((vip) => askFrom(lab, 'far', ['tcp', vip, 80], 20_000)));
      expect(replies.map(({ pod }) => pod)).to.deep.equal(vips.map(() => 'echo-n3'));
      expect(replies.slice(-2).map(({ from }) => from)).to.deep.equal(Object.values(FAR));
    };
    await expectServed();
    expect((await askFrom(lab, 'pod/echo-n2', ['tcp', vips[0], 80])).pod).to.equal('echo-n3');
    expect((await explained('svc/direct')).steps.find(({ name }) => name === 'Replies').message).to.contain(
      `through ${DMZ.IPv4}.77`,
    );

    await lab.ip('switch', `link set n1-${DMZ.link} nomaster`);
    await onlyOn(vips, 'n1', 'n2');
    await expectServed();

    await api.clear(['service']);
    for (const node of NODES)
      await until('the rules to go', async () => expect(await rulesOn(node)).not.to.contain('fwmark'));
  });

  it('is where egress leaves, through the router that the pool names', async () => {
    await api.patch('pool', 'lan', { spec: { gateways: [`${DMZ.IPv4}.77`, `${DMZ.IPv6}:77`] } });
    await api.create('service', 'calls', service({ egress: 'true' }, { ...BOTH, selector: { app: 'caller' } }));
    const { status } = await api.claimWith('calls', 'Egress', 'EgressActive');
    await expectEgressFrom(status.addresses.map(({ address }) => address));
  });
});
