import { expect } from 'chai';
import { findCondition } from '../../operator/api/conditions.ts';
import { until } from '../lab/shell.ts';
import { api, apply, lab, restartController, useController } from './fixture.ts';

const inOwnNamespace = (kind, name, rest) => ({
  apiVersion: 'v1',
  kind,
  metadata: { name, namespace: 'berth-system' },
  ...rest,
});
const peerWith = (reason) =>
  until(`the peer to be ${reason}`, async () => {
    const ready = findCondition((await api.get('bgpPeer', 'signed')).status?.conditions, 'Ready');
    return expect(ready).to.include({ reason }) && ready;
  });

describe('a BgpPeer with a password', () => {
  useController([]);
  afterEach(async () => {
    await api.clear(['bgpPeer']);
    await lab.kubectl('--namespace=berth-system', 'delete', 'secrets,resourcequotas', '--all');
  });

  it('says so when a new leader cannot copy the password, and recovers once it can', async () => {
    await apply(
      inOwnNamespace('Secret', 'md5', { stringData: { password: 'sesame' } }),
      inOwnNamespace('ResourceQuota', 'full', { spec: { hard: { secrets: '0' } } }),
    );
    const quota = ['--namespace=berth-system', 'resourcequota/full'];
    await lab.kubectl('wait', '--for=jsonpath={.status.hard.secrets}=0', ...quota);
    const spec = { address: '192.0.2.2', asn: 65_000, localAsn: 65_001, passwordSecret: 'md5' };
    await api.create('bgpPeer', 'signed', { spec });
    await restartController();
    expect((await peerWith('PasswordUnavailable')).message).to.match(/cannot copy the password: .*quota/);

    await lab.kubectl('delete', ...quota);
    await peerWith('NoNodeSelected');
  });
});
