import { expect } from 'chai';
import { findCondition } from '../../operator/api/conditions.ts';
import { api, apply, lab, restartController, useController } from './fixture.ts';

const inOwnNamespace = (kind, name, rest) => ({
  apiVersion: 'v1',
  kind,
  metadata: { name, namespace: 'berth-system' },
  ...rest,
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
    const { status } = await api.peerWith('signed', 'PasswordUnavailable');
    expect(findCondition(status.conditions, 'Ready').message).to.match(/cannot copy the password: .*quota/);

    await lab.kubectl('delete', ...quota);
    await api.peerWith('signed', 'NoNodeSelected');
  });
});
