// kubeadm has made the cluster through the control plane's address, which the tests' kubeconfig names too.
import { expect } from 'chai';
import { ECHOES, expectIntact, openFlows, servedBy } from '../e2e/backends.ts';
import { api, lab, serve, setUp } from '../e2e/fixture.ts';
import { liveChecks } from '../lab/clients/cli.ts';
import { PLANE_ADDRESS } from '../lab/cluster/kubeadm.ts';
import { cut, holdersOf, ipv4Of, mend, NODES } from '../lab/cluster/network.ts';
import { inNode } from '../lab/cluster/node.ts';
import { accepts } from '../lab/clients/traffic.ts';
import { until } from '../lab/shell.ts';

describe('a cluster that kubeadm has made', () => {
  before(() => setUp());
  afterEach(() => api.clear(['service']));

  it("has nodes that joined through the control plane's address, and that keep their own", async () => {
    for (const node of NODES) {
      const { addresses } = (await api.get('node', node)).status;
      expect(addresses.find(({ type }) => type === 'InternalIP').address).to.equal(ipv4Of(node));
      expect(await inNode(lab, node, ['cat', '/etc/kubernetes/admin.conf'])).to.contain(
        `https://${PLANE_ADDRESS}:6443`,
      );
    }
    expect(await accepts(PLANE_ADDRESS, 2379), 'etcd on the shared address').to.equal(false);
  });

  it('passes berth doctor --live', async () => {
    const { code, checks } = await liveChecks();
    expect(checks.filter(({ level }) => level !== 'ok')).to.deep.equal([]);
    expect(code).to.equal(0);
  });

  it('serves a Service and the API, and keeps connections, when the node with both addresses is cut off', async () => {
    await until('the static pods', async () => (await api.list('pod', 'berth.dev/static')).length === NODES.length);
    const [holder] = await holdersOf(lab, PLANE_ADDRESS);
    const vips = await serve('web', { forwarding: 'Auto' }, {}, holder);
    await servedBy(vips, ECHOES);
    const flows = (await openFlows(vips, ['tcp'])).filter(({ pod }) => pod !== `echo-${holder}`);
    await cut(lab, holder);
    await servedBy(
      vips,
      ECHOES.filter((pod) => pod !== `echo-${holder}`),
    );
    await expectIntact(flows);
    await until('a write through the shared address', () =>
      lab.kubectl('annotate', 'service/web', '--overwrite', 'seen=true', '--request-timeout=5s'),
    );
    await mend(lab, holder);
    await until('one holder', async () => (await holdersOf(lab, PLANE_ADDRESS)).length === 1);
    await servedBy(vips, ECHOES);
  });
});
