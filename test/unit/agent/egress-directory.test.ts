import { expect } from 'chai';
import { Caches } from '../../../operator/agent/sources/caches.ts';
import { EgressDirectory } from '../../../operator/agent/sources/egress-directory.ts';
import { put } from '../controller/fixture.ts';

const [VIP, OTHER_VIP] = ['192.0.2.100', '192.0.2.101'];
const SIP = { protocol: 'UDP', port: 5060, targetPort: 15_060 };
const ASKS = { 'berth.dev/egress': 'true' };

const putService = ({ services }, name, annotations, ingress) =>
  put(services, `default/${name}`, {
    metadata: { annotations },
    spec: { type: 'LoadBalancer', selector: { app: 'web' }, ports: [{ name: 'sip', ...SIP }] },
    status: { loadBalancer: { ingress } },
  });

const putEntry = ({ bindings }, address, entry) => put(bindings, address, { spec: { claims: [entry] } });

function grant(caches, name, address, egress, mode = 'NAT') {
  putService(caches, name);
  putEntry(caches, address, {
    claim: `default/${name}`,
    listeners: [{ name: 'sip', protocol: 'UDP', port: 5060 }],
    forwarding: { mode },
    service: { name, uid: name, portNames: { sip: 'sip' } },
    egress: { service: name, since: '2026', families: ['IPv4'], nodes: [], ...egress },
  });
}

/** A direct Service with these endpoints, each a pod's name and whether it is ready. */
const withEndpoints =
  (...endpoints) =>
  (caches) => {
    grant(caches, 'web', VIP, {}, 'Direct');
    put(caches.slices, 'default/web-1', {
      metadata: { labels: { 'kubernetes.io/service-name': 'web' } },
      addressType: 'IPv4',
      ports: [{ name: 'sip', port: SIP.targetPort }],
      endpoints: endpoints.map(([pod, ready], index) => ({
        addresses: [`10.244.1.${index + 1}`],
        conditions: { ready },
        targetRef: { uid: `default/${pod}` },
      })),
    });
  };

describe("a pod of an agent's node", () => {
  const exposed = {
    labels: { app: 'web', 'berth.dev/expose': 'true' },
    annotations: { 'berth.dev/listeners': '7777', ...ASKS },
  };
  for (const [title, change, from, { metadata = { labels: { app: 'web' } }, spec = {} } = {}] of [
    ['is left alone by a Service with no egress', (caches) => putService(caches, 'web'), undefined],
    ['leaves from the address of the Service that selects it', (caches) => grant(caches, 'web', VIP), [[VIP]]],
    ['is held back by a Service that has no address yet', (caches) => putService(caches, 'web', ASKS), []],
    [
      "is left alone by another load balancer's Service",
      (caches) => putService(caches, 'web', ASKS, [{ ip: VIP }]),
      undefined,
    ],
    [
      "is not held back by kube-vip's annotation alone",
      (caches) => putService(caches, 'web', { 'kube-vip.io/egress': 'true' }),
      undefined,
    ],
    ['is held back by a claim that is refused', (caches) => grant(caches, 'web', VIP, { refused: true }), []],
    [
      'leaves by the older of two Services',
      (caches) => (grant(caches, 'a', VIP), grant(caches, 'b', OTHER_VIP, { since: '2025' })),
      [[OTHER_VIP]],
    ],
    [
      'leaves by the younger if the older is refused',
      (caches) => (grant(caches, 'a', VIP), grant(caches, 'b', OTHER_VIP, { since: '2025', refused: true })),
      [[VIP]],
    ],
    [
      'is left alone with hostNetwork',
      (caches) => grant(caches, 'web', VIP),
      undefined,
      { spec: { hostNetwork: true } },
    ],
    [
      'waits for a claim of its own, whatever Service selects it',
      (caches) => grant(caches, 'web', VIP),
      [],
      { metadata: exposed },
    ],
    ["sends from the Service's port before it is an endpoint", withEndpoints(), [[VIP, SIP]]],
    [
      "sends from the Service's port as the one that serves it",
      withEndpoints(['pod', true], ['other', false]),
      [[VIP, SIP]],
    ],
    ["keeps off the Service's port beside another pod", withEndpoints(['pod', true], ['other', true]), [[VIP]]],
    ["keeps off the Service's port while no answer would reach it", withEndpoints(['pod', false]), [[VIP]]],
  ])
    it(title, () => {
      const caches = new Caches();
      let latest;
      const directory = new EgressDirectory(caches, () => (latest = directory.read()));
      put(caches.ownPods, 'default/pod', { metadata, spec });
      change(caches);
      expect(latest?.selected[0]?.from.map(({ address, sockets = [] }) => [address, ...sockets])).to.deep.equal(from);
    });

  it('is listed as a bystander for as long as the cluster has egress', () => {
    const caches = new Caches();
    let latest;
    const directory = new EgressDirectory(caches, () => (latest = directory.read()));
    put(caches.ownPods, 'elsewhere/pod', { spec: {} });
    expect(latest).to.equal(undefined);
    grant(caches, 'web', VIP);
    expect(latest.others.map(({ uid }) => uid)).to.deep.equal(['elsewhere/pod']);
    putEntry(caches, VIP, { claim: 'default/web' });
    expect(latest).to.equal(undefined);
  });
});
