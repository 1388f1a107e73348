// The DHCP client, against real servers on the host cp.
import { expect } from 'chai';
import { acquire, release, renew } from '../../operator/agent/dhcp/client.ts';
import { identityOf } from '../../operator/core/dhcp/identity.ts';
import { afterwards } from '../lab/afterwards.ts';
import { Dnsmasq, Kea } from '../lab/cluster/dhcp.ts';
import { macOf } from '../lab/cluster/network.ts';
import { until } from '../lab/shell.ts';
import { lab, linkNamed, useHost } from './fixture.ts';

const SCOPE = { subnet: '192.0.2', first: 160, last: 160, seconds: 120 };
const ADDRESS = '192.0.2.160';
const inMs = (ms) => new Date(Date.now() + ms).toISOString();

for (const Server of [Dnsmasq, Kea]) {
  describe(`the DHCP client with ${Server.name}`, () => {
    let server, client;
    const lease = () => acquire(client, {}, () => false);
    useHost();
    beforeEach(async () => {
      server = new Server(lab, 'cp');
      afterwards(() => server.stop().then(() => server.forget()));
      await server.start(SCOPE);
      client = { spec: identityOf('key', { namespace: 'shop', name: 'web' }), link: await linkNamed('eth0') };
    });

    it('gets a lease under its name, renews it after a restart, and releases it', async () => {
      const { bound } = await lease();
      expect(server.leases()).to.deep.equal({ [ADDRESS]: 'web-shop' });
      expect(bound).to.include({ address: ADDRESS, server: '192.0.2.10' });
      expect(Date.parse(bound.expiresAt) - Date.parse(bound.renewAt)).to.equal(60_000);
      await server.stop();
      await server.start(SCOPE);
      const renewed = await renew(client, bound);
      expect(Date.parse(renewed.bound.expiresAt)).to.be.above(Date.parse(bound.expiresAt));
      release(client, renewed.bound);
      await until('the release', () => expect(server.leases()).to.deep.equal({}), 10_000);
    });

    it('keeps a lease while the server is away, gets it back from one that forgot it, and gives it up at its end or a NAK', async () => {
      const { bound } = await lease();
      await server.stop();
      const ending = { ...bound, rebindAt: inMs(0), expiresAt: inMs(5000) };
      expect(await renew(client, ending)).to.deep.include({ bound: ending, failure: 'no DHCP server on eth0 answers' });
      const ended = await renew(client, { ...ending, expiresAt: inMs(0) });
      expect([ended.bound, ended.lost.address]).to.deep.equal([undefined, ADDRESS]);

      server.forget();
      await server.start(SCOPE);
      const regained = await renew(client, { ...ending, expiresAt: inMs(20_000) });
      expect([regained.failure, server.leases()]).to.deep.equal([undefined, { [ADDRESS]: 'web-shop' }]);

      await server.stop();
      await server.start({ ...SCOPE, reserved: { mac: client.spec.mac, address: '192.0.2.161' } });
      const refused = await renew(client, regained.bound);
      expect([refused.bound, refused.lost.cause]).to.satisfy(
        ([kept, cause]) => !kept && cause.includes('192.0.2.10 refuses it'),
      );
    });

    for (const isAuthoritative of [false, true])
      it(`keeps an address that answers pings when ${isAuthoritative ? 'an authoritative' : 'the'} server loses its records`, async () => {
        const { bound } = await lease();
        await lab.ip('n3', `address add ${ADDRESS}/32 dev eth0`);
        afterwards(() => lab.ip('n3', `address delete ${ADDRESS}/32 dev eth0`));
        const renewal = () => renew(client, { ...bound, expiresAt: inMs(4000) });
        const reacquisition = () => acquire({ ...client, spec: { ...client.spec, address: ADDRESS } }, {}, () => true);
        for (const attempt of isAuthoritative ? [renewal] : [renewal, reacquisition]) {
          await server.stop();
          server.forget();
          await server.start({ ...SCOPE, last: 170, isAuthoritative });
          const status = await attempt();
          expect([status.bound?.address, status.failure, server.leases()]).to.deep.equal([
            ADDRESS,
            undefined,
            { [ADDRESS]: 'web-shop' },
          ]);
        }
      });

    it('declines an address that a machine has which answers no ping', async () => {
      await lab.on('n3', ['sysctl', '-qw', 'net.ipv4.icmp_echo_ignore_all=1']);
      await lab.ip('n3', `address add ${ADDRESS}/32 dev eth0`);
      afterwards(() => lab.on('n3', ['sysctl', '-qw', 'net.ipv4.icmp_echo_ignore_all=0']));
      afterwards(() => lab.ip('n3', `address delete ${ADDRESS}/32 dev eth0`));
      const { bound, failure } = await lease();
      expect(bound).to.equal(undefined);
      expect(failure).to.contain(`${ADDRESS}, which ${await macOf(lab, 'n3')} has already`);
      await until('the server to drop the lease', () => expect(server.leases()).to.deep.equal({}), 10_000);
    });
  });
}
