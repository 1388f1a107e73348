import { expect } from 'chai';
import { bootBareApi } from '../lab/cluster/cluster.ts';
import { Lab } from '../lab/lab.ts';
import { installOldServers } from '../lab/install/tools.ts';
import { api, lab, useController } from './fixture.ts';

const messageOf = (attempt) =>
  attempt.then(
    () => 'accepted',
    ({ message }) => message,
  );

const PEER = { address: '192.0.2.1', asn: 4_200_000_000, localAsn: 65_001 };

describe('the CRDs', () => {
  it('apply to bare API servers of the oldest supported release and of the current one', async () => {
    const bare = new Lab('bare');
    try {
      for (const [version, program] of [...(await installOldServers()), ['1.', 'kube-apiserver']]) {
        await bootBareApi(bare, [], program);
        expect(JSON.parse(await bare.kubectl('get', '--raw=/version')).gitVersion).to.contain(version);
        const access = `--kubeconfig=${bare.kubeconfig}`;
        const berth = (...args) => bare.on('client', ['node', 'dist/berth.cjs', ...args, access]);
        expect(await messageOf(berth('doctor'))).to.match(
          /FAIL +CRDs +missing: vippools, loadbalancerclaims, vipbindings/,
        );
        await bare.kubectl('apply', '-f', 'crds/');
        await berth('apply-crds');
        // As Helm 4 installs them. It fails if the server has stored anything other than the files' schemas.
        await bare.kubectl('apply', '--server-side', '--field-manager=helm', '-f', 'crds/');
        await bare.kubectl('wait', '--for=condition=Established', 'crds', '--all');
        // Before 1.30 the admission policies are unknown, and all else is installed.
        const refusals = await bare.kubectl('apply', '-f', 'config/install.yaml').then(
          () => [],
          ({ message }) => message.match(/no matches for kind "\w+"|^Error.*/gm),
        );
        expect(refusals).to.have.length(program === 'kube-apiserver' ? 0 : 4);
        for (const refusal of refusals) expect(refusal).to.contain('ValidatingAdmissionPolicy');
        await bare.kubectl('get', 'daemonset/berth-agent', 'deployment/berth-controller', '--namespace=berth-system');
        await bare.kubectl('apply', '-f', 'config/samples/pool.yaml', '-f', 'config/samples/bgp.yaml');
        expect(await bare.kubectl('get', 'berth')).to.contain('lan');
        expect(
          await messageOf(bare.kubectl('patch', 'vippool/lan', '--type=merge', '-p', '{"spec":{"prefixLength":"x"}}')),
        ).to.contain('or Interface');
      }
    } finally {
      await bare.down();
    }
  });

  describe('on the current server', () => {
    useController([]);

    for (const [kind, spec, message] of [
      ['pool', {}, 'exactly one of addresses, netbox, provisioner and dhcp'],
      ['pool', { provisioner: { url: 'https://me:secret@ipam.example.com' } }, 'url in body should match'],
      ['pool', { netbox: { url: 'https://ipam.example.com', secretName: 'a' } }, 'exactly one of prefixes and tag'],
      ['claim', { backend: { service: 'a' }, healthCheck: {} }, 'healthCheck is for backend.nodes'],
      ['pool', { addresses: ['a'], prefixLength: 200 }, 'from 1 to 128'],
      ['pool', { addresses: ['a'], interface: 'eth0; reboot' }, 'should match'],
      ['pool', { addresses: ['a'], listenerPorts: { min: 2, max: 1 } }, 'min must not exceed max'],
      ['claim', { backend: { service: 'a', pod: 'b' } }, 'exactly one'],
      ['claim', { backend: { pod: 'b' }, nodeName: 'n1' }, 'pods share addresses'],
      ['claim', { listeners: [1, 2].map((port) => ({ name: 'a', protocol: 'TCP', port })) }, 'Duplicate'],
      ['claim', { pools: Array.from({ length: 65 }, () => 'a') }, 'at most 64'],
      ['pool', { addresses: ['a'], bgp: [{}] }, 'bgp has no effect unless announce has BGP'],
      ['bgpPeer', { asn: 1, localAsn: 2 }, 'set address, or interface'],
      ['bgpPeer', { ...PEER, address: 'router' }, 'must be of type ipv4'],
      ['bgpPeer', { ...PEER, dynamicAsn: 'External' }, 'exactly one of asn and dynamicAsn'],
      ['bgpPeer', { ...PEER, holdTime: '2s' }, 'must be 0s, or from 3s'],
      ['bgpPeer', { ...PEER, bfd: { interval: '5ms' } }, 'must be from 10ms to 60s'],
      ['bgpPeer', { ...PEER, bfd: { echoMode: true } }, 'echoMode is not supported'],
      ['bgpPeer', { ...PEER, bfd: { minimumTtl: 254 } }, 'minimumTtl is not supported'],
    ]) {
      it(`refuse a ${kind} with "${message}"`, async () =>
        expect(await messageOf(api.create(kind, 'bad', { spec }))).to.contain(message));
    }

    it("record one owner for the whole of a claim's status", async () => {
      await api.create('claim', 'reserved', { spec: {} });
      await api.claimWith('reserved', 'Allocated', 'NoPool');
      const { managedFields } = (await api.get('claim', 'reserved')).metadata;
      expect(managedFields.find(({ subresource }) => subresource === 'status').fieldsV1).to.deep.equal({
        'f:status': {},
      });
    });

    it('describe their fields', async () => {
      expect(await lab.kubectl('explain', 'vippool.spec.failoverAfter')).to.contain('How much silence');
    });

    it("give Berth's accounts no more than they need", async () => {
      const may = async ([role, ...request]) =>
        (await messageOf(
          lab.kubectl('auth', 'can-i', ...request, `--as=system:serviceaccount:berth-system:berth-${role}`),
        )) === 'accepted';
      const denied = [
        ['controller', 'patch', 'services'],
        ['controller', 'update', 'pods'],
        ['controller', 'get', 'secrets'],
        ['controller', 'update', 'leases/kube-scheduler', '--namespace=kube-system'],
        ['agent', 'update', 'vipbindings'],
        ['agent', 'delete', 'berthnodes'],
        ['agent', 'list', 'secrets', '--namespace=berth-system'],
        ['controller', 'patch', 'secrets/other', '--namespace=berth-system'],
        ['controller', 'update', 'berthnodes', '--subresource=status'],
        ['agent', 'update', 'loadbalancerclaims', '--subresource=status'],
        ['agent', 'get', 'leases/berth-controller', '--namespace=kube-system'],
      ];
      expect(await may(['controller', 'patch', 'services', '--subresource=status'])).to.equal(true);
      expect(await may(['agent', 'update', 'vipbindings', '--subresource=status'])).to.equal(true);
      for (const request of denied) expect(await may(request), request.join(' ')).to.equal(false);
    });
  });
});
