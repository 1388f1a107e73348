// A node that boots asks whether its address is free. Nothing that the other nodes send may make it think otherwise.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { ECHOES, servedBy } from '../e2e/backends.ts';
import { BOTH, evictedBy, lab, serve, signalAgent, useCluster } from '../e2e/fixture.ts';
import { afterwards } from '../lab/afterwards.ts';
import { Dnsmasq } from '../lab/cluster/dhcp.ts';
import { HostSoftware } from '../lab/cluster/host-software.ts';
import { addressesOn, cut, gatewaysOf, ipv4Of, ipv6Of, macOf, mend, podSubnetsOf } from '../lab/cluster/network.ts';
import { kubeletPid } from '../lab/cluster/node.ts';
import { succeeds, until } from '../lab/shell.ts';

const [NODE, OWN, BOOTS] = ['n3', ipv4Of('n3'), 10];

/** Each prepares the software, and returns the command that configures the node's link. */
const CLIENTS = {
  async NetworkManager(host) {
    const profile = [
      '[connection]\nid=lan\ntype=ethernet\ninterface-name=eth0',
      `[ipv4]\nmethod=manual\naddress1=${OWN}/24\nmay-fail=false`,
      `[ipv6]\nmethod=manual\naddress1=${ipv6Of(NODE)}/64`,
    ];
    const file = '/etc/NetworkManager/system-connections/lan.nmconnection';
    await host.run(`echo '${profile.join('\n')}' >${file}; chmod 600 ${file}`);
    // The lab's link is a veth, which it would leave alone, and the others are the CNI's.
    const only =
      '[keyfile]\nunmanaged-devices=*,except:interface-name:eth0\n[device]\nmatch-device=interface-name:eth0\nmanaged=1\nkeep-configuration=no';
    await host.run(`echo '${only}' >/etc/NetworkManager/conf.d/lab.conf`);
    await host.run('mkdir -p /run/dbus /run/udev/data; echo I:1 >/run/udev/data/n$(cat /sys/class/net/eth0/ifindex)');
    host.launch('dbus-daemon --system --nofork --nopidfile');
    await until('D-Bus', () => host.run('test -S /run/dbus/system_bus_socket'));
    return 'NetworkManager --debug';
  },
  async dhcpcd() {
    const reserved = { mac: await macOf(lab, NODE), address: OWN };
    const server = new Dnsmasq(lab, 'client');
    afterwards(() => server.stop());
    await server.start({ subnet: '192.0.2', first: 240, last: 250, seconds: 3600, reserved });
    return 'dhcpcd --nobackground --ipv4only eth0';
  },
};

/** Gives the link the addresses and routes that the lab had given it. */
async function restoreLink() {
  const routes = [ipv4Of, ipv6Of].flatMap((addressOf, family) => [
    `route replace default via ${gatewaysOf(NODE)[family]}`,
    ...['n1', 'n2'].map((node) => `route replace ${podSubnetsOf(node)[family]} via ${addressOf(node)}`),
  ]);
  await lab.on(NODE, ['ip', '-4', 'address', 'flush', 'dev', 'eth0']);
  const ipv6 = [ipv6Of(NODE), 'fe80::13'].map((address) => `address replace ${address}/64 dev eth0 nodad`);
  await lab.ip(NODE, `address add ${OWN}/24 dev eth0`, ...ipv6, ...routes);
}

describe('a backend node that is switched off and on', () => {
  useCluster();

  for (const [name, prepare] of Object.entries(CLIENTS)) {
    it(`gets its own address from ${name}, ${BOOTS} times of ${BOOTS}`, async function () {
      this.timeout(900_000);
      const vips = await serve('web', { forwarding: 'Direct' }, BOTH, 'n1');
      const host = await new HostSoftware(lab, NODE, 'trixie').start();
      afterwards(() => host.stop());
      const command = await prepare(host);
      const kubelet = await kubeletPid(lab, NODE);
      afterwards(() => process.kill(kubelet, 'SIGCONT'));

      /** Returns whether the node has got its address. */
      async function boot() {
        // A running kubelet would restart the stopped agent, which fails its liveness probe.
        process.kill(kubelet, 'SIGSTOP');
        const agent = await signalAgent(NODE, 'SIGSTOP');
        await cut(lab, NODE);
        await lab.on(NODE, ['ip', '-4', 'address', 'flush', 'dev', 'eth0']);
        await host.run('rm -rf /run/NetworkManager /run/dhcpcd');
        await until('the eviction', async () => (await evictedBy('n1')) === 1);
        await sleep(Math.random() * 1000);
        await mend(lab, NODE);
        const pid = host.launch(command);
        const hasAddress = await succeeds(
          until('the address', async () => (await addressesOn(lab, NODE)).includes(OWN), 20_000),
        );
        await host.end(pid);
        await restoreLink();
        for (const stopped of [agent, kubelet]) process.kill(stopped, 'SIGCONT');
        await servedBy(vips, ECHOES);
        return hasAddress;
      }

      for (let count = 1; count <= BOOTS; count++) expect(await boot(), `boot ${count}`).to.equal(true);

      // The same software refuses an address that another machine does have.
      await lab.ip('cp', `address add ${OWN}/32 dev eth0`);
      const takeAway = () => succeeds(lab.ip('cp', `address delete ${OWN}/32 dev eth0`));
      afterwards(takeAway);
      setTimeout(() => void takeAway(), 20_000).unref();
      expect(await boot(), 'with a real conflict').to.equal(false);
    });
  }
});
