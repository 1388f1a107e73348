// What Kubernetes promises of a Service. Each situation runs in every mode, so kube-proxy's result is the least that passes.
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { isIPv6 } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import {
  ECHOES,
  expectIntact,
  fatesOf,
  kill,
  openFlows,
  podsIn,
  repliesOf,
  servedBy,
  startBackend,
} from '../e2e/backends.ts';
import { api, BOTH, lab, label, recordMoves, serve, settleOn, useCluster } from '../e2e/fixture.ts';
import { afterwards } from '../lab/afterwards.ts';
import { ask, askFrom, Flow } from '../lab/clients/traffic.ts';
import { fillConntrack } from '../lab/cluster/conntrack.ts';
import { addBridge, addHost, ipv4Of, ipv6Of, NODES, plug } from '../lab/cluster/network.ts';
import { until } from '../lab/shell.ts';
import { NO_SELECTOR, plugIntoLan, publish, READY, STOPPING, TERMINATING, UNREADY } from './endpoints.ts';

/** kube-proxy refuses by ICMP, of which the kernel limits the rate, so a client may have to repeat its SYN. */
const REFUSAL_MS = { KubeProxy: 4000, NAT: 900, Direct: 900 };
const ALL = { n1: READY, n2: READY, n3: READY };
const inZone = (name) => ({ ...READY, hints: { forZones: [{ name }] } });

/** Only a connected UDP socket hears of an ICMP error. */
async function udpErrorOf(vip) {
  const socket = createSocket(isIPv6(vip) ? 'udp6' : 'udp4');
  afterwards(() => socket.close());
  socket.connect(80, vip, () => socket.send('hello'));
  return (await once(socket, 'error', { signal: AbortSignal.timeout(1000) }))[0].code;
}

async function expectRefused(vips, mode) {
  for (const vip of vips) {
    await until(`${vip} to refuse TCP`, () =>
      ask('tcp', vip, 80, 'hello', REFUSAL_MS[mode]).then(
        () => false,
        ({ code }) => code === 'ECONNREFUSED',
      ),
    );
    await until(`${vip} to refuse UDP`, async () => (await udpErrorOf(vip)) === 'ECONNREFUSED');
  }
}

/** The pods that a client inside the cluster reaches. */
async function reachedFrom(where, vips) {
  const questions = vips.flatMap((vip) => ['tcp', 'udp', 'tcp'].map((protocol) => [protocol, vip, 80]));
  return podsIn(await Promise.all(questions.map((question) => askFrom(lab, where, question))));
}

/** Gives the client 50 more addresses in each family. The returned function lists the pod that each reaches. */
async function manyClients(vips) {
  const clients = vips.flatMap((vip) =>
    Array.from({ length: 50 }, (_, index) => [vip, isIPv6(vip) ? `2001:db8::1:${index}` : `192.0.2.${200 + index}`]),
  );
  await lab.ip('client', ...clients.map(([, address]) => `address add ${address} dev eth0 preferred_lft 0`));
  afterwards(() => lab.ip('client', 'address flush dev eth0 deprecated'));
  const podOf = ([vip, address]) => {
    const flow = new Flow('tcp', vip, 80, address);
    return flow.ask('hello', 10_000).then(({ pod }) => (flow.close(), pod));
  };
  return () => Promise.all(clients.map(podOf));
}

const holdersIn = async (vip) =>
  (await api.get('binding', vip)).spec.claims[0].service.table.holders.map(({ node }) => node);

/** Each starts with a ready pod on every node, and with n1 as the holder. `spec` adds to the Service's. */
const SITUATIONS = {
  'refuses new connections at once while it has no endpoint, and serves a waiting UDP sender afterwards': {
    async run(vips, mode) {
      await publish({});
      await expectRefused(vips, mode);
      for (const where of ['n1', 'n2', 'pod/echo-n1', 'pod/echo-n2']) {
        for (const vip of vips) {
          const failure = await askFrom(lab, where, ['tcp', vip, 80]).catch(({ message }) => message);
          expect(failure, `from ${where}`).to.contain('ECONNREFUSED');
        }
      }
      const senders = vips.map((vip) => new Flow('udp', vip, 80).stream(100));
      afterwards(() => senders.forEach((flow) => flow.close()));
      await publish({ n2: READY });
      expect(await fatesOf(senders)).to.deep.equal(['echo-n2', 'echo-n2']);
    },
  },

  'keeps open connections while no pod is ready, and refuses new ones': {
    async run(vips, mode) {
      const flows = await openFlows(vips, ['tcp'], 15);
      await publish({ n1: UNREADY, n2: UNREADY, n3: UNREADY });
      await expectRefused(vips, mode);
      await expectIntact(flows);
      await publish(ALL);
      await servedBy(vips, ECHOES);
      await expectIntact(flows);
    },
  },

  'admits no client outside its source ranges while it has no endpoint': {
    async run(vips) {
      const loadBalancerSourceRanges = [`${ipv4Of('cp')}/32`, `${ipv6Of('cp')}/128`];
      await api.patch('service', 'web', { spec: { loadBalancerSourceRanges } });
      await publish({});
      for (const vip of vips) {
        const failureOf = (where) =>
          askFrom(lab, where, ['tcp', vip, 80], REFUSAL_MS.KubeProxy).catch(({ message }) => message);
        await until('a refusal', async () => (await failureOf('cp')).includes('ECONNREFUSED'));
        expect(await ask('tcp', vip, 80, 'hello', 500).catch(({ message }) => message)).to.equal('no reply in 500 ms');
      }
    },
  },

  'sends a terminating pod no new flow, and lets it keep its TCP connections and UDP flows': {
    async run(vips) {
      const flows = await openFlows(vips, ['tcp', 'udp'], 15);
      await publish({ n1: TERMINATING, n2: TERMINATING, n3: READY });
      await servedBy(vips, ['echo-n3']);
      await expectIntact(flows);
    },
  },

  'falls back to the terminating pods that still serve': {
    async run(vips) {
      await publish({ n1: UNREADY, n2: TERMINATING, n3: STOPPING });
      await servedBy(vips, ['echo-n2']);
    },
  },

  'moves the UDP flows of a pod that is not ready, and keeps its TCP connections': {
    async run(vips) {
      const [tcp, udp] = [await openFlows(vips, ['tcp'], 15), await openFlows(vips, ['udp'], 15)];
      await publish({ n1: UNREADY, n2: STOPPING, n3: READY });
      await until('the flows to move', async () => (await fatesOf(udp)).every((pod) => pod === 'echo-n3'));
      await expectIntact(tcp);
    },
  },

  'takes an endpoint with no conditions as ready, and joins slices that overlap or differ in their ports': {
    async run(vips) {
      await publish({ n1: {}, n2: READY });
      await publish({ n2: READY }, { slice: 'again' });
      await publish({ n3: READY }, { slice: 'other-port', port: 7778 });
      await servedBy(vips, ECHOES);
    },
  },

  'gives clients inside the cluster the ready pods of all nodes under the policy Local': {
    spec: { externalTrafficPolicy: 'Local' },
    async run(vips) {
      await publish({ n1: READY, n2: TERMINATING });
      for (const where of ['n2', 'pod/echo-n2', 'n3', 'pod/echo-n3'])
        await until(`${where} to reach the ready pod`, async () =>
          expect(await reachedFrom(where, vips)).to.deep.equal(['echo-n1']),
        );
    },
  },

  'follows topology hints, unless some ready endpoint has none': {
    async run(vips, mode) {
      await label('n1', { 'topology.kubernetes.io/zone': 'east' });
      await publish({ n1: inZone('west'), n2: inZone('east'), n3: inZone('west') });
      await until('a client in the zone to stay there', async () =>
        expect(await reachedFrom('n1', vips)).to.deep.equal(['echo-n2']),
      );
      // Intended: a direct flow gets the same pod by whichever node it enters, so the holder's zone cannot count.
      await servedBy(vips, mode === 'Direct' ? ECHOES : ['echo-n2']);
      await publish({ n1: inZone('west'), n2: inZone('east'), n3: READY });
      await servedBy(vips, ECHOES);
    },
  },

  'keeps each client on its pod under sessionAffinity when pods are added, until that pod is not ready': {
    spec: { sessionAffinity: 'ClientIP' },
    async run(vips) {
      const podsNow = await manyClients(vips);
      await publish({ n2: READY });
      const first = await podsNow();
      await publish(ALL);
      expect(await podsNow()).to.deep.equal(first);
      await publish({ n1: READY, n2: UNREADY, n3: READY });
      const second = await podsNow();
      expect([...new Set(second)]).to.have.members(['echo-n1', 'echo-n3']);
      await publish(ALL);
      expect(await podsNow()).to.deep.equal(second);
    },
  },

  "forgets a client's pod after the Service's timeout": {
    spec: { sessionAffinity: 'ClientIP', sessionAffinityConfig: { clientIP: { timeoutSeconds: 6 } } },
    async run(vips) {
      const podsNow = await manyClients(vips);
      await publish({ n2: READY });
      await podsNow();
      await publish(ALL);
      expect([...new Set(await podsNow())]).to.deep.equal(['echo-n2']);
      await sleep(7000);
      expect([...new Set(await podsNow())]).to.have.members(ECHOES);
    },
  },

  'keeps the connections of pods that leave its selector and go on running': {
    async run(_, mode) {
      await startBackend('blue', 'n2');
      const vips = await serve('colours', { forwarding: mode }, { ...BOTH, selector: { app: 'web' } }, 'n1');
      const flows = await openFlows(vips, ['tcp'], 15);
      await api.patch('service', 'colours', { spec: { selector: { app: 'echo', node: 'n3' } } });
      await servedBy(vips, ['echo-n3']);
      // By then the controller has asked whether the pod still runs.
      await sleep(3000);
      await expectIntact(flows);
      if (mode !== 'Direct') return;
      await kill('blue');
      await until('its node to be forgotten', async () => expect(await holdersIn(vips[0])).to.deep.equal(['n3']));
    },
  },

  'keeps its UDP flows on their pods when pods are added, and when the address moves': {
    // Intended: in the other modes the holder alone knows a flow's pod.
    modes: ['Direct'],
    async run(vips) {
      await publish({ n2: READY });
      const flows = await openFlows(vips, ['udp'], 45);
      await publish(ALL);
      flows.push(...(await openFlows(vips, ['udp'], 45)));
      await settleOn(vips, 'n3');
      await expectIntact(flows);
    },
  },

  "keeps its open connections while the holder's conntrack table is full": {
    async run(vips, mode) {
      const flows = await openFlows(vips, ['tcp'], 15);
      const moves = await recordMoves(vips);
      await fillConntrack(lab, 'n1', 3000);
      expect(moves()).to.deep.equal([]);
      await expectIntact(flows);
      if (mode !== 'Direct') return;
      // Intended: the other modes need an entry in that table for every new connection.
      await publish({ n1: UNREADY, n2: READY, n3: READY });
      for (const vip of vips) expect(podsIn(await repliesOf('tcp', vip, 40))).to.deep.equal(['echo-n2', 'echo-n3']);
    },
  },

  'serves a client on a network that only one node is on': {
    async run(vips) {
      const [gateways, own] = [1, 2].map((host) => [`198.51.101.${host}`, `2001:db8:7::${host}`]);
      const withMasks = ([ipv4, ipv6]) => [`${ipv4}/24`, `${ipv6}/64`];
      await addBridge(lab, 'side');
      afterwards(() => lab.ip('switch', 'link delete n2-side', 'link delete side'));
      await plug(lab, 'n2', 'side', 'side', withMasks(gateways));
      afterwards(await addHost(lab, 'side', withMasks(own), 'side'));
      await lab.ip('side', ...gateways.map((gateway) => `route add default via ${gateway}`));
      await publish({ n1: READY, n3: READY });
      await until(
        'every pod to answer',
        async () => expect(await reachedFrom('side', vips)).to.deep.equal(['echo-n1', 'echo-n3']),
        30_000,
      );
    },
  },

  ...Object.fromEntries(
    ['tcp_loose=0', 'tcp_be_liberal=1'].map((setting) => [
      `keeps its connections through a change of pods, with nf_conntrack_${setting}`,
      {
        async run(vips, mode) {
          const set = (text) =>
            Promise.all(NODES.map((node) => lab.on(node, ['sysctl', '-qw', `net.netfilter.nf_conntrack_${text}`])));
          afterwards(() => set(setting.replace(/\d/, (value) => 1 - value)));
          await set(setting);
          await publish({ n2: READY });
          const flows = await openFlows(vips, ['tcp'], 15);
          await publish(ALL);
          await servedBy(vips, ECHOES);
          await expectIntact(flows);
          expect((await api.get('claim', 'web')).status.forwarding.mode).to.equal(mode);
        },
      },
    ]),
  ),

  "answers from a pod on the holder that has a second interface on its clients' LAN": {
    // A pod that sees its client answers by that interface, past the node that has to translate the reply.
    modes: ['KubeProxy', 'NAT'],
    async run(vips) {
      // The pod is also behind a Service that shows it its clients.
      await serve('direct', { forwarding: 'Direct' }, BOTH, 'n1');
      await plugIntoLan('n1');
      await servedBy(vips, ECHOES);
    },
  },
};

const MODES = ['KubeProxy', 'NAT', 'Direct'];

for (const mode of MODES) {
  describe(`a Service in the mode ${mode}`, () => {
    useCluster();
    for (const [title, situation] of Object.entries(SITUATIONS)) {
      const { spec, modes = MODES } = situation;
      if (!modes.includes(mode)) continue;
      it(title, async () => {
        await publish(ALL);
        const vips = await serve('web', { forwarding: mode }, { ...NO_SELECTOR, ...spec }, 'n1');
        expect((await api.get('claim', 'web')).status.forwarding.mode).to.equal(mode);
        await situation.run(vips, mode);
      });
    }
  });
}
