// A node's usual software, with the settings that Debian installs it with.
import { readFileSync } from 'node:fs';
import { expect } from 'chai';
import { ECHOES, repliesOf, servedBy } from '../e2e/backends.ts';
import { BEHIND_N3, lab, recordMoves, serve, useCluster } from '../e2e/fixture.ts';
import { afterwards } from '../lab/afterwards.ts';
import { diagnosed, liveChecks } from '../lab/clients/cli.ts';
import { accepts } from '../lab/clients/traffic.ts';
import { HostSoftware } from '../lab/cluster/host-software.ts';
import { gatewaysOf, holdersOf, ipv4Of, ipv6Of, NODES } from '../lab/cluster/network.ts';
import { succeeds, until } from '../lab/shell.ts';

async function softwareOn(node) {
  const host = new HostSoftware(lab, node);
  afterwards(() => host.stop());
  return host.start();
}

const FIREWALLS = {
  async firewalld(host) {
    await host.run('mkdir -p /run/dbus');
    host.launch('dbus-daemon --system --nofork --nopidfile');
    await until('D-Bus', () => host.run('test -S /run/dbus/system_bus_socket'));
    host.launch('firewalld --nofork --nopid');
    await until('firewalld', () => host.run('firewall-cmd --state'));
  },
  async ufw(host) {
    await host.run('ufw --force enable');
    afterwards(() => host.run('ufw disable'));
  },
};

const commandsFor = (name) =>
  new RegExp(`### ${name}[^]*?sh\n([^]*?)\`\`\``).exec(readFileSync('docs/clusters.md', 'utf8'))[1];

describe("a node's usual software", () => {
  useCluster();

  for (const [name, start] of Object.entries(FIREWALLS)) {
    it(`may include ${name}: doctor names it, and the manual's commands let every mode through`, async () => {
      await until('no firewall', async () => (await diagnosed('Host firewall')).level === 'ok');
      const [plain] = await serve('plain');
      const hosts = await Promise.all(NODES.map(softwareOn));
      await Promise.all(hosts.map(start));
      await until('doctor', async () => (await diagnosed('Host firewall')).details?.length === NODES.length);
      expect(await succeeds(repliesOf('tcp', plain, 30, { timeoutMs: 500 })), 'as it is installed').to.equal(false);

      await Promise.all(hosts.map((host) => host.run(`set -e\n${commandsFor(name)}`)));
      expect((await liveChecks('--timeout=60s')).checks.filter(({ level }) => level !== 'ok')).to.deep.equal([]);
      const vips = await serve('proxied', { hostname: 'web.example.com' });
      await servedBy(vips, ECHOES);
      for (const host of [ipv4Of('n1'), ...vips]) expect(await accepts(host, 10250), host).to.equal(false);
    });
  }

  for (const keeps of [false, true]) {
    it(`may include systemd-networkd, whose restart ${keeps ? 'with KeepConfiguration moves nothing' : 'ends with clients served'}`, async () => {
      const host = await softwareOn('n1');
      const network = [
        '[Match]\nName=eth0\n[Network]\nIPv6AcceptRA=no',
        `Address=${ipv6Of('n1')}/64`,
        ...gatewaysOf('n1').map((gateway) => `Gateway=${gateway}`),
        ...(keeps ? ['KeepConfiguration=yes'] : []),
        // As the lab has added it.
        `[Address]\nAddress=${ipv4Of('n1')}/24\nBroadcast=no`,
      ];
      await host.run(`echo '${network.join('\n')}' >/etc/systemd/network/lan.network`);
      // It waits until udev has seen the link.
      await host.run('mkdir -p /run/udev/data; echo I:1 >/run/udev/data/n$(cat /sys/class/net/eth0/ifindex)');
      // The routes to the other nodes' pods are the CNI's to defend.
      await host.run("printf '[Network]\\nManageForeignRoutes=no\\n' >/etc/systemd/networkd.conf");
      const vips = await serve('web', {}, BEHIND_N3, 'n1');
      const moves = await recordMoves(vips);
      for (let starts = 0; starts < 2; starts++) {
        await host.run('rm -rf /run/systemd; mkdir /run/systemd');
        const pid = host.launch('/lib/systemd/systemd-networkd');
        await until('its configuration', () => host.run('grep -r ^ADMIN_STATE=configured /run/systemd/netif/links'));
        await lab.ip('client', 'neighbour flush all');
        await servedBy(vips, ['echo-n3']);
        await host.end(pid);
      }
      for (const vip of vips) await until('one holder', async () => (await holdersOf(lab, vip)).length === 1);
      if (keeps) expect(moves()).to.deep.equal([]);
      else expect(moves()).to.include.members(vips.map((vip) => `n1 lost ${vip}`));
    });
  }
});
