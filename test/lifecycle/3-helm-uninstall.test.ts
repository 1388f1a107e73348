import { expect } from 'chai';
import { berth } from '../lab/clients/cli.ts';
import { helm, installBerth } from '../lab/cluster/cluster.ts';
import { addressesOn, NODES } from '../lab/cluster/network.ts';
import { until } from '../lab/shell.ts';
import { lab, serve, useCluster } from '../e2e/fixture.ts';

describe('helm uninstall', () => {
  useCluster();
  after(() => installBerth(lab));

  it('leaves nothing that hangs, no address and no active rule, even when the chart goes first', async () => {
    const vips = await serve('web');
    await helm(lab, ['uninstall', 'berth']);
    const deadline = performance.now() + 60_000;
    await until('berth status to tell', async () => {
      const { code, stdout } = await berth(['status']);
      return code === 1 && /^controller +Gone/m.test(stdout);
    });
    await lab.kubectl('delete', 'service/web', 'vippools/lan', '--timeout=30s');
    await lab.kubectl('delete', '-f', 'crds/', '--timeout=30s');
    await lab.kubectl('delete', 'namespace', 'berth-system', '--timeout=60s');
    for (const node of NODES) {
      await until(
        `${node} to be clean`,
        async () => {
          expect((await addressesOn(lab, node)).filter((address) => vips.includes(address))).to.deep.equal([]);
          for (const family of ['ip', 'ip6'])
            expect(await lab.on(node, ['nft', 'list', 'set', family, 'berth', 'vips'])).not.to.contain('elements');
          return true;
        },
        deadline - performance.now(),
      );
    }
  });
});
