import { expect } from 'chai';
import { findCondition } from '../../operator/api/conditions.ts';
import { afterwards } from '../lab/afterwards.ts';
import { ipv4Of } from '../lab/cluster/network.ts';
import { until } from '../lab/shell.ts';
import { accepts } from '../lab/clients/traffic.ts';
import { api, lab, label, useCluster } from './fixture.ts';

const NAME = 'kube-system/nodes';

/** Answers with the node's name, and fails its check after SIGUSR2 until the next one. */
function startServer(node) {
  const script = `let well = true;
    process.on('SIGUSR2', () => (well = !well));
    require('http').createServer((request, reply) => reply.writeHead(well || request.url === '/' ? 200 : 503).end('${node}')).listen(9000);`;
  const pid = lab.start(`server-${node}`, node, ['node', '--eval', script]);
  afterwards(() => process.kill(pid));
  return until('the server', async () => (await accepts(ipv4Of(node), 9000)) && (() => process.kill(pid, 'SIGUSR2')));
}

describe('node backends', () => {
  useCluster();

  it('are used while they pass their check, all when all fail, and named when they have no address', async () => {
    const [toggleN1, toggleN2] = [await startServer('n1'), await startServer('n2')];
    for (const node of ['n1', 'n2']) await label(node, { backend: 'yes' });
    const listeners = [{ name: 'web', protocol: 'TCP', port: 9000 }];
    const healthCheck = { protocol: 'HTTP', path: '/health', expectedStatuses: [200, 204], interval: '300ms' };
    await api.create('claim', NAME, {
      spec: { listeners, healthCheck, backend: { nodes: { selector: { matchLabels: { backend: 'yes' } } } } },
    });
    const [{ address }] = (await api.claimWith(NAME, 'Ready', 'Serving')).status.addresses;
    const answering = async () => {
      const nodes = new Set();
      for (let round = 0; round < 6; round++) nodes.add(await lab.wget('far', `http://${address}:9000/`));
      return [...nodes].sort();
    };
    await api.claimWith(NAME, 'BackendsHealthy', 'Healthy');
    expect(await answering()).to.deep.equal(['n1', 'n2']);

    toggleN1();
    const { status } = await api.claimWith(NAME, 'BackendsHealthy', 'SomeUnhealthy');
    expect(status.backends).to.deep.equal([
      { address: '192.0.2.11', node: 'n1', healthy: false, failure: 'an unexpected HTTP status' },
      { address: '192.0.2.12', node: 'n2', healthy: true },
    ]);
    expect(await answering()).to.deep.equal(['n2']);
    toggleN2();
    await api.claimWith(NAME, 'BackendsHealthy', 'AllUnhealthy');
    expect(await answering()).to.deep.equal(['n1', 'n2']);

    [toggleN1, toggleN2].forEach((toggle) => toggle());
    await api.create('node', 'bare', { metadata: { labels: { backend: 'yes' } } });
    afterwards(() => api.delete('node', 'bare'));
    const { conditions } = (await api.claimWith(NAME, 'BackendsHealthy', 'NodeWithoutAddress')).status;
    expect(findCondition(conditions, 'BackendsHealthy').message).to.contain('node bare has no IPv4');
  });
});
