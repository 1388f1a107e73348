import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { afterwards } from '../../lab/afterwards.ts';
import { awaitRollout } from '../../lab/cluster/cluster.ts';
import { until } from '../../lab/shell.ts';
import { BEHIND_N3, expectServedBy, lab, onlyOn, recordMoves, serve, useCluster } from '../fixture.ts';

describe('the holder of an address', () => {
  useCluster();

  it('is replaced once its agent is gone for good, and does not take the address back', async () => {
    const vips = await serve('web', {}, BEHIND_N3, 'n1');
    const affinity = (value) =>
      lab.kubectl(
        'patch',
        'daemonset/berth-agent',
        '--namespace=berth-system',
        '--type=merge',
        '--patch',
        JSON.stringify({ spec: value }),
      );
    const notN1 = {
      nodeAffinity: {
        requiredDuringSchedulingIgnoredDuringExecution: {
          nodeSelectorTerms: [{ matchFields: [{ key: 'metadata.name', operator: 'NotIn', values: ['n1'] }] }],
        },
      },
    };
    const restore = () =>
      affinity({ template: { spec: { affinity: null } }, updateStrategy: { type: 'RollingUpdate' } });
    afterwards(restore);
    await affinity({ template: { spec: { affinity: notN1 } }, updateStrategy: { type: 'OnDelete' } });
    await onlyOn(vips, 'n2');
    await expectServedBy(vips, 'n2');
    await until(
      "n1's rules to be inert",
      async () => !(await lab.on('n1', ['nft', 'list', 'set', 'ip', 'berth', 'vips'])).includes('elements'),
    );

    const moves = await recordMoves(vips);
    await restore();
    await awaitRollout(lab);
    await sleep(3000);
    expect(moves()).to.deep.equal([]);
  });
});
