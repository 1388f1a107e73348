import { expect } from 'chai';
import { findCondition } from '../../operator/api/conditions.ts';
import { afterwards } from '../lab/afterwards.ts';
import { addHost, ipv4Of, macOf, NODES } from '../lab/cluster/network.ts';
import { service } from '../lab/clients/objects.ts';
import { succeeds, until } from '../lab/shell.ts';
import { askFrom } from '../lab/clients/traffic.ts';
import { api, BEHIND_N3, expectOn, expectServedBy, lab, scrapeAgent, serve, useCluster } from './fixture.ts';

async function addStranger(...addresses) {
  const remove = await addHost(lab, 'stranger', addresses);
  afterwards(() => succeeds(remove()));
  return { mac: await macOf(lab, 'stranger'), remove };
}

describe('a machine on the LAN', () => {
  useCluster();

  it('keeps an address of the pool, and still reaches Services and NodePorts', async () => {
    const { mac } = await addStranger('192.0.2.100/24', '192.0.2.140/24');
    const [vip] = await serve('web', {}, { selector: BEHIND_N3.selector, allocateLoadBalancerNodePorts: true }, 'n1');
    expect([vip, await api.vipsOf('web')]).to.deep.equal(['192.0.2.101', ['192.0.2.101']]);
    await until('the pool to list it', async () =>
      JSON.stringify((await api.get('pool', 'lan')).status.occupied).includes('192.0.2.100'),
    );

    await api.create('service', 'named', service({ addresses: '192.0.2.140' }));
    const { status } = await api.claimWith('named', 'Ready', 'ForeignMAC');
    expect(findCondition(status.conditions, 'Ready').message).to.contain(mac);
    await lab.ip('stranger', 'route replace 192.0.2.0/24 dev eth0 src 192.0.2.140');
    const { nodePort } = (await api.get('service', 'web')).spec.ports[0];
    for (const [address, port] of [[vip, 80], ...NODES.map((node) => [ipv4Of(node), nodePort])])
      expect((await askFrom(lab, 'stranger', ['tcp', address, port])).pod, address).to.equal('echo-n3');
    await expectOn(['192.0.2.100']);
    await expectOn(['192.0.2.140']);
  });

  it('that starts to answer for a held address is named in a condition, an Event and a metric, until it stops', async () => {
    const vips = await serve('web', {}, BEHIND_N3, 'n1');
    const { mac, remove } = await addStranger(`${vips[0]}/24`, `${vips[1]}/64`);
    for (const vip of vips) {
      const { message } = await until('the condition', async () =>
        findCondition((await api.get('binding', vip)).status.conditions, 'Uncontested'),
      );
      expect(message).to.contain(mac);
    }
    await api.claimWith('web', 'Uncontested', 'ForeignMAC');
    expect(await api.eventOn(await api.get('service', 'web'), 'ForeignMAC')).to.contain(mac);
    expect(await scrapeAgent('n1')).to.contain(`berth_addresses_contested{mac="${mac}"} 2`);
    await expectOn(vips, 'n1');

    await lab.ip('client', ...vips.map((vip) => `neighbour replace ${vip} lladdr ${mac} dev eth0 nud stale`));
    await remove();
    await until(
      'the condition to go',
      async () => !findCondition((await api.get('claim', 'web')).status.conditions, 'Uncontested'),
    );
    await expectServedBy(vips, 'n1');
  });
});
