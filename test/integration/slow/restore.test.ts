import { expect } from 'chai';
import { keyOf } from '../../../operator/api/kubernetes.ts';
import { echoPod, exposed, IN_A_SET, ports, service } from '../../lab/clients/objects.ts';
import { until } from '../../lab/shell.ts';
import { api, converge, restartController, stopControllers, useController } from '../fixture.ts';

const POOL = { addresses: ['192.0.2.10-192.0.2.19'] };
/** The order in which Velero goes. */
const KINDS = ['pod', 'service', 'claim', 'binding', 'pool'];

/** Each claim's addresses and ports. */
async function granted() {
  const claims = await api.list('claim');
  return Object.fromEntries(
    claims.map(({ metadata, status }) => [metadata.name, `${status.summary.addresses} ${status.summary.ports}`]),
  );
}

/** Made against the order of their names, so that a restore in that order gives none its own by chance. */
async function populate() {
  for (const [name, annotations, spec] of [
    ['d', { 'sharing-key': 'k' }],
    ['c'],
    ['b'],
    ['a', { 'sharing-key': 'k' }, { ports: ports(81) }],
  ]) {
    await api.create('service', name, service(annotations, spec));
    await api.claimWith(name, 'Allocated', 'Allocated');
  }
  for (const name of ['game-2', 'game-1', 'game-0']) {
    // With its traffic cut, a pod is told its ports although no agent runs.
    await api.create(
      'pod',
      name,
      echoPod('', { ...exposed('7777/UDP', { fixed: 'true', disabled: 'true' }), ...IN_A_SET }),
    );
    await api.patch('pod', name, { status: { podIPs: [{ ip: '10.244.1.5' }] } }, 'status');
    await until('the endpoints', async () => (await api.get('pod', name)).metadata.annotations['berth.dev/endpoints']);
  }
}

/** Deletes everything, and returns it as a backup has it: with no UID and no status, and a claim with no owner. */
async function backUpAndLose() {
  const backup = {};
  await stopControllers();
  for (const kind of KINDS) {
    const objects = await api.list(kind, ['pod', 'service'].includes(kind) ? 'test=true' : '');
    backup[kind] = objects.map(({ metadata: { name, labels, annotations, ownerReferences }, spec }) => [
      kind === 'binding' ? spec.address : name,
      {
        metadata: { labels, annotations, ownerReferences: kind === 'pod' ? ownerReferences : undefined },
        spec: { ...spec, clusterIP: undefined, clusterIPs: undefined },
      },
    ]);
  }
  for (const kind of KINDS.toReversed()) for (const [name] of backup[kind]) await api.delete(kind, name);
  return backup;
}

describe('a restore from a backup', () => {
  // A set's claims outlive its pods.
  afterEach(async () => {
    for (const { metadata } of await api.list('pod', 'test=true')) await api.delete('pod', keyOf(metadata));
    await converge();
    for (const { metadata } of await api.list('claim', 'berth.dev/source=pod'))
      await api.delete('claim', keyOf(metadata));
  });
  useController([]);

  for (const [order, pool] of [
    ['start pod service claim binding pool'],
    ['start pool binding claim service pod'],
    ['claim service pod pool binding start'],
    ['start pool service pod', { podsPerAddress: 1, trustPodEndpoints: true }],
  ]) {
    it(`gives everything what it had, in the order ${order}${pool ? ', with pods on several addresses' : ''}`, async () => {
      await api.create('pool', 'lan', { spec: { ...POOL, ...pool } });
      await populate();
      const before = await granted();
      const backup = await backUpAndLose();
      for (const step of order.split(' ')) {
        if (step === 'start') await restartController();
        for (const [name, object] of backup[step] ?? [])
          if (!(await api.get(step, name))) await api.create(step, name, object);
        if (order.startsWith('start')) await converge();
      }
      await until('the same addresses and ports', async () => expect(await granted()).to.deep.equal(before));
    });
  }

  it("keeps a newcomer off a Service's former address, and gives a copy of a living Service another", async () => {
    await stopControllers();
    await api.create('pool', 'lan', { spec: POOL });
    await api.create('service', 'a-new', service());
    await api.create('service', 'restored', service({ vip: '192.0.2.10/32' }));
    await restartController();
    await converge();
    await api.create('service', 'copy', service({ vip: '192.0.2.10/32' }));
    await converge();
    expect(await Promise.all(['a-new', 'restored', 'copy'].map((name) => api.vipsOf(name)))).to.deep.equal([
      ['192.0.2.11'],
      ['192.0.2.10'],
      ['192.0.2.12'],
    ]);
  });
});
