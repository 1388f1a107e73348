// Clusters that are broken in ways which no object shows, and which berth doctor --live has to name.
import { spawn } from 'node:child_process';
import { expect } from 'chai';
import { api, lab, useCluster } from '../e2e/fixture.ts';
import { afterwards } from '../lab/afterwards.ts';
import { diagnosed, liveChecks } from '../lab/clients/cli.ts';
import { ipv4Of, NODES, setSwitchRules } from '../lab/cluster/network.ts';
import { pidsOf } from '../lab/cluster/node.ts';
import { until } from '../lab/shell.ts';

/** The message of each check that has found a problem. */
async function problems(...flags) {
  const { code, checks } = await liveChecks('--timeout=8s', ...flags);
  const found = checks.filter(({ level }) => level === 'problem');
  expect(code).to.equal(1);
  return Object.fromEntries(found.map(({ name, message }) => [name.slice(6), message]));
}

describe('berth doctor --live on a broken cluster', () => {
  useCluster();
  beforeEach(() => api.patch('pool', 'lan', { spec: { addresses: ['192.0.2.100-192.0.2.149'] } }));

  it('names a kube-proxy that hangs', async () => {
    for (const node of NODES) {
      const [pid] = await pidsOf(lab, node, 'kube-proxy', '--kubeconfig');
      process.kill(pid, 'SIGSTOP');
      afterwards(() => process.kill(pid, 'SIGCONT'));
    }
    const found = await problems();
    expect(found).to.have.keys('KubeProxy');
    expect(found.KubeProxy).to.match(/^kube-proxy on n1, n2, n3 does not forward the Service/);
  });

  it("names a switch that admits from a node only that node's addresses", async () => {
    await api.patch('pool', 'lan', {
      spec: {
        nodeSelector: { matchExpressions: [{ key: 'kubernetes.io/hostname', operator: 'NotIn', values: ['n3'] }] },
      },
    });
    await setSwitchRules(lab, `iifname n3-eth0 ip saddr != { ${ipv4Of('n3')}, 10.244.3.0/24 } drop`);
    const found = await problems();
    expect(found).to.have.keys('Direct');
    expect(found.Direct).to.match(/^something filters packets .* to or from n3, although NAT works$/);
  });

  it('names a router that never hears the announcements', async () => {
    await setSwitchRules(lab, 'oifname client-eth0 arp operation request arp saddr ip 192.0.2.100-192.0.2.149 drop');
    const found = await problems();
    expect(found).to.have.keys('move');
    expect(found.move).to.contain('ignores the announcements');
  });

  it("names a node's firewall", async () => {
    const chain = 'add chain inet wall passing { type filter hook forward priority 0; policy drop; }';
    const rule = 'add rule inet wall passing tcp dport != 8081-8084 accept';
    await lab.on('n3', [
      'nft',
      `add table inet wall; ${chain}; ${rule}; add rule inet wall passing meta l4proto != tcp accept`,
    ]);
    afterwards(() => lab.on('n3', ['nft', 'delete table inet wall']));
    await until('its report', async () => (await diagnosed('Host firewall')).level === 'warning');
    expect((await problems()).NAT).to.match(/^a firewall drops by default on n3,/);
  });

  it('names a pool that does not exist', async () =>
    expect(await problems('--pool=nowhere'))
      .to.have.keys('address')
      .and.property('address')
      .that.contains('nowhere'));

  it('leaves the rest to Kubernetes when it is killed', async () => {
    const doctor = spawn(process.execPath, ['dist/berth.cjs', 'doctor', '--live', '--timeout=1s']);
    await until('a pod', async () => (await api.list('pod', 'berth.dev/trial')).length > 0);
    doctor.kill('SIGKILL');
    expect(await api.list('job')).to.have.length(1);
    await until(
      'all to go',
      async () => !(await lab.kubectl('get', 'jobs,services,pods', '--all-namespaces')).includes('berth-doctor'),
    );
  });
});
