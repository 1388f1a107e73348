import { expect } from 'chai';
import { egressOf } from '../../../operator/controller/plan/egress.ts';
import { adopt, GRANT, put, putBinding, report, startContext, VIP } from './fixture.ts';

const SPEC = { backend: { service: 'web' }, egress: {} };
const ADDRESSES = ['10.244.1.5', '10.244.2.5'];

/** Two pods that the Service selects, one that it does not, and one of another namespace. */
async function decide(change, before) {
  const context = startContext();
  const { cluster } = context;
  const pods = ['n1', 'n2', 'n3', 'n3'].map((nodeName, index) => ({
    key: `${index === 3 ? 'other' : 'default'}/pod-${index}`,
    metadata: { labels: { app: index === 2 ? 'db' : 'web' } },
    spec: { nodeName },
    status: { podIPs: [{ ip: `10.244.${index + 1}.5` }] },
  }));
  put(cluster.services, 'default/web', { spec: { selector: { app: 'web' } } });
  putBinding(cluster);
  const { state } = adopt(cluster, 'default/web', { spec: SPEC, status: { addresses: [GRANT] } });
  change(cluster, pods);
  cluster.namespacePods.follow = async (store, { namespace }) =>
    pods.filter(({ key }) => key.startsWith(namespace)).forEach(({ key, ...pod }) => put(store, key, pod));
  cluster.namespacePods.watch('default');
  const { rules, findings, verdicts } = egressOf(state, SPEC, before, context);
  const { nodes, inside } = findings.status ?? {};
  return { ...verdicts.Egress, pods: nodes?.flatMap((node) => node.pods), inside, rules };
}

const rival =
  (creationTimestamp, backend = { service: 'rival' }) =>
  (cluster, [pod]) => {
    pod.metadata.labels.role = 'first';
    put(cluster.services, 'default/rival', { spec: { selector: { role: 'first' } } });
    adopt(cluster, 'default/rival', {
      metadata: { creationTimestamp },
      spec: { ...SPEC, backend },
      status: { egress: { nodes: [] } },
    });
  };

function ownedElsewhere(cluster) {
  adopt(cluster, 'other/owner', { spec: {}, status: { addresses: [GRANT] } });
  putBinding(cluster, { owner: { namespace: 'other', name: 'owner', uid: 'other/owner' } });
}

describe("a claim's egress", () => {
  const exhausted = [{ address: VIP, destination: '198.51.100.1:443/TCP' }];
  for (const [title, change, reason, pods, words] of [
    ['has the pods that its Service selects, in its own namespace', () => {}, 'EgressActive', ADDRESSES, VIP],
    [
      'leaves a pod to an older claim',
      rival('2025-01-01T00:00:00Z'),
      'EgressConflict',
      [ADDRESSES[1]],
      'pod-0 leaves by rival',
    ],
    ['takes a pod from a younger claim', rival('2027-01-01T00:00:00Z'), 'EgressActive', ADDRESSES, VIP],
    [
      'leaves a pod to its own claim, however young',
      rival('2027-01-01T00:00:00Z', { pod: 'pod-0' }),
      'EgressConflict',
      [ADDRESSES[1]],
      'pod-0 leaves by rival',
    ],
    ["is refused on another namespace's address", ownedElsewhere, 'EgressUnavailable', undefined, 'another namespace'],
    [
      'is refused with no selector',
      (cluster) => put(cluster.services, 'default/web', { spec: {} }),
      'EgressUnavailable',
      undefined,
      'no selector',
    ],
    [
      "never takes a node's own traffic",
      (_, [pod]) => (pod.spec.hostNetwork = true),
      'EgressUnavailable',
      [ADDRESSES[1]],
      'hostNetwork',
    ],
    [
      'drops a finished pod, whose address may be reused',
      (_, [pod]) => (pod.status.phase = 'Failed'),
      'EgressActive',
      [ADDRESSES[1]],
      VIP,
    ],
    [
      'tells of a lack of ports',
      (cluster) => report(cluster, 'n2', { exhausted }),
      'SourcePortsExhausted',
      ADDRESSES,
      'n2 towards 198.51.100.1:443/TCP',
    ],
  ]) {
    it(title, async () => {
      const outcome = await decide(change);
      expect(outcome).to.deep.include({ reason, pods });
      expect(outcome.message).to.contain(words);
    });
  }

  it('asks for source ports before a pod has an address', async () => {
    const { rules, pods } = await decide((_, [pod]) => (pod.status = {}));
    expect([rules.nodes, pods]).to.deep.equal([['n1', 'n2'], [ADDRESSES[1]]]);
  });

  it('has the nodes drop the connections of a claim that is refused', async () => {
    expect((await decide(ownedElsewhere)).rules).to.include({ refused: true, service: 'web' });
  });

  it('names a pod that its node has not confirmed for a while', async () => {
    const before = { rules: {}, findings: { egress: { unconfirmedSince: { 'default/pod-1': -Infinity } } } };
    const { reason, message } = await decide(() => {}, before);
    expect(reason).to.equal('EgressUnavailable');
    expect(message).to.equal('some pods may leave from another address: the agent of n2 has not confirmed pod-1');
  });

  it("counts the nodes and their pods' ranges as inside", async () => {
    const { inside } = await decide((cluster) =>
      put(cluster.nodes, 'n1', { spec: { podCIDRs: ['10.244.1.0/24', 'fd00::/64'] } }),
    );
    expect(inside).to.deep.equal([
      '10.244.1.0-10.244.1.255',
      '192.0.2.11-192.0.2.13',
      'fd00::-fd00::ffff:ffff:ffff:ffff',
    ]);
  });
});
