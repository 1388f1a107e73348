import { readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect } from 'chai';
import { afterwards } from '../lab/afterwards.ts';
import { until } from '../lab/shell.ts';
import { api, expectOn, lab, serve, useCluster } from './fixture.ts';

describe('an address from a provisioner', () => {
  useCluster();

  it('goes on the node and with the prefix that it names, and an edit of the source ranges reaches it', async () => {
    const file = join(lab.folder, 'records.json');
    const example = ['node', resolve('config/provisioner/example.mjs'), '192.0.2.10:8090', file, '192.0.2.120/24@n2'];
    const pid = lab.start('provisioner', 'cp', ['env', 'TOKEN=correct-horse', ...example]);
    await lab.kubectl(
      'create',
      'secret',
      'generic',
      'ipam',
      '--from-literal=token=correct-horse',
      '--namespace=berth-system',
    );
    afterwards(() => lab.kubectl('delete', 'secret', 'ipam', '--namespace=berth-system'));
    afterwards(() => api.clear().finally(() => process.kill(pid)));
    await api.delete('pool', 'lan');
    await api.create('pool', 'outside', {
      spec: { provisioner: { url: 'http://192.0.2.10:8090', secretName: 'ipam' } },
    });

    await serve('web', {}, {});
    expect(await api.vipsOf('web')).to.deep.equal(['192.0.2.120']);
    await expectOn(['192.0.2.120'], 'n2');
    expect(await lab.on('n2', ['ip', 'address', 'show', 'eth0'])).to.contain('192.0.2.120/24');
    await api.patch('service', 'web', { spec: { loadBalancerSourceRanges: ['198.51.100.0/24'] } });
    await until('the edit', () =>
      expect(JSON.parse(readFileSync(file, 'utf8'))[0].sourceRanges).to.deep.equal(['198.51.100.0/24']),
    );
  });
});
