// Upgrades that go wrong, under traffic.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { ECHOES, expectIntact, openFlows, servedBy } from '../e2e/backends.ts';
import { api, lab, serve, setUp, startEchoes, tearDown } from '../e2e/fixture.ts';
import { peersFor, recordRoutes, routedTo, addRoutedPool } from '../e2e/routing.ts';
import { afterwards } from '../lab/afterwards.ts';
import { diagnosed, explained } from '../lab/clients/cli.ts';
import { service } from '../lab/clients/objects.ts';
import { packImage } from '../lab/install/archives.ts';
import { awaitWorkloads } from '../lab/cluster/addon.ts';
import { awaitRollout, BERTH_WORKLOADS, helm, REPOSITORY, TAG } from '../lab/cluster/cluster.ts';
import { NODES } from '../lab/cluster/network.ts';
import { loadImage, pidsOf } from '../lab/cluster/node.ts';
import { run, until } from '../lab/shell.ts';
import { podsOf, startServing } from '../upgrade/served.ts';

const FAULT_MS = 120_000;
/** Ends the agent once it has written its rules and started its heartbeats, and before it is ready. */
const LATE_CRASH = `--import=data:text/javascript,process.on('worker',w=>w.on('online',()=>setTimeout(process.exit,20,3)))`;

const uidsOf = async (component) => (await podsOf(component)).map(({ metadata }) => metadata.uid).sort();
const restartsOf = ({ status }) => status.containerStatuses?.[0].restartCount ?? 0;
const logsOf = (pod) => lab.kubectl('logs', '--namespace=berth-system', pod.metadata.name);

const upgrade = (...flags) =>
  helm(lab, ['upgrade', 'berth', 'config/chart', `--set=image.repository=${REPOSITORY},image.tag=${TAG}`, ...flags]);

async function settle(...flags) {
  await upgrade(...flags);
  await awaitRollout(lab);
  await lab.kubectl('rollout', 'status', 'daemonset/berth-bgp', '--namespace=berth-system', '--timeout=180s');
}

describe('HAProxy', () => {
  beforeEach(() => setUp({}));
  afterEach(tearDown);
  const nodesWithProxy = async () =>
    (await Promise.all(NODES.map((node) => pidsOf(lab, node, 'haproxy', '-W')))).filter((pids) => pids[0]).length;

  it('starts with the first Service that needs it', async () => {
    await serve('plain');
    expect(await nodesWithProxy()).to.equal(0);
    expect(await diagnosed('Agents')).to.include({ level: 'ok' });
    await serve('sticky', { 'stickiness-method': 'SourceBased' });
    await until('the holder and its standbys', async () => (await nodesWithProxy()) === NODES.length);
  });

  it('can be left out, and a Service that needs it then says so', async () => {
    afterwards(() => settle());
    await upgrade('--set=proxy.enabled=false');
    await awaitWorkloads(lab, BERTH_WORKLOADS);
    await until('its pods to go', async () => (await podsOf('proxy')).length === 0);
    await serve('plain');
    expect(await diagnosed('Agents')).to.include({ level: 'ok' });
    await api.create('service', 'sticky', service({ 'stickiness-method': 'SourceBased' }));
    await api.claimWith('sticky', 'Ready', 'ProxyDown');
    expect((await explained('svc/sticky')).fix).to.contain('proxy.enabled');
  });
});

describe('an upgrade', () => {
  afterEach(tearDown);

  it('returns from --wait while a router is down', async () => {
    const { address, asn, localAsn } = peersFor()[0].spec;
    const peer = `--set-json=bgpPeers.down=${JSON.stringify({ address, asn, localAsn })}`;
    afterwards(() => upgrade());
    await upgrade(peer);
    await api.peerWith('down', 'SessionDown');
    await upgrade(peer, '--wait', '--timeout=60s');
  });

  describe('under traffic', () => {
    before(async () => {
      // Its programs end at once, as those of a broken build would.
      const archive = join(lab.folder, 'crashing.tar');
      await packImage([`${REPOSITORY}:crashing`], archive, (layer) =>
        run(['tar', '-cf', layer, '--dereference', '--transform=s|.*|bin/agent|', '-C', '/', 'bin/busybox']),
      );
      for (const node of NODES) await loadImage(lab, node, archive);
    });

    /** `fault` returns once the upgrade is applied. `expectFault` gets the new agent's pod at the end. */
    async function expectHarmless(fault, expectFault, forMs = FAULT_MS) {
      const served = await startServing({ web: {}, sticky: { 'stickiness-method': 'SourceBased' } });
      const routed = await serveEverywhere();
      const before = await uidsOf('agent');
      await served.expectUnnoticed(async () => {
        await fault();
        await sleep(forMs);
        const agents = await podsOf('agent');
        const [old, added] = [true, false].map((is) =>
          agents.filter(({ metadata }) => before.includes(metadata.uid) === is),
        );
        expect(old.map(restartsOf)).to.deep.equal([0, 0, 0]);
        expect(added).to.have.length(1);
        await expectFault(added[0], old);
        await routed.expectIntact();
        await settle();
      });
      await routed.expectIntact();
    }

    /** A direct Service by BGP with a pod on each node, so that it needs every agent and every BIRD. */
    async function serveEverywhere() {
      const router = await addRoutedPool();
      // These BgpPeers have no BFD. If FRR asks for it, it refuses a restarted BIRD until the routes have expired.
      await router.bgp('no neighbor nodes bfd');
      await startEchoes();
      const vips = await serve('everywhere', { pools: 'routed' });
      await routedTo(router, vips);
      await servedBy(vips, ECHOES);
      const [flows, changes] = [await openFlows(vips, ['tcp', 'udp'], 15), recordRoutes(vips)];
      const freshPaths = async (vip) => Object.values(await router.paths(vip)).filter(({ stale }) => !stale);
      return {
        async expectIntact() {
          // The router may still drop a route that it only keeps from the old BIRD.
          for (const vip of vips)
            await until('fresh routes', async () => (await freshPaths(vip)).length === NODES.length, 60_000);
          await expectIntact(flows);
          expect(changes()).to.deep.equal([]);
        },
      };
    }

    it('to an image that cannot be pulled breaks no connection, without hooks', () =>
      expectHarmless(
        () => upgrade('--no-hooks', '--set=image.tag=missing'),
        ({ status }) => expect(status.containerStatuses[0].state.waiting.reason).to.match(/ImagePull/),
      ));

    it('to an image that crashes breaks no connection, by install.yaml', () =>
      expectHarmless(
        async () => {
          const manifest = readFileSync('config/install.yaml', 'utf8');
          const crashing = manifest.replaceAll(/image: "berth:.*"/g, `image: ${REPOSITORY}:crashing`);
          await lab.apply(crashing, '--server-side', '--field-manager=helm', '--force-conflicts');
        },
        (pod) => expect(restartsOf(pod)).to.be.above(2),
      ));

    it('to an agent that crashes after it has taken over gives the node back to the old one', () =>
      expectHarmless(
        () => upgrade(`--set-json=agent.extraEnv=${JSON.stringify([{ name: 'NODE_OPTIONS', value: LATE_CRASH }])}`),
        async (pod, old) => {
          expect(restartsOf(pod)).to.be.above(1);
          const reserve = old.find(({ spec }) => spec.nodeName === pod.spec.nodeName);
          expect(await logsOf(reserve)).to.contain('takes the node back');
        },
        60_000,
      ));

    it('with hooks stops before it changes anything, if the image cannot be pulled', async () => {
      const before = await uidsOf('agent');
      const failure = await upgrade('--set=image.tag=missing', '--timeout=15s').catch(({ message }) => message);
      expect(failure).to.contain('pre-upgrade hooks failed');
      expect(await uidsOf('agent')).to.deep.equal(before);
      await settle();
    });

    it('that works replaces every agent and BIRD unnoticed, also with the metrics port open', async () => {
      await settle('--set=monitoring.exposeAgents=true');
      const served = await startServing({ web: {} });
      const [routed, before] = [await serveEverywhere(), [...(await uidsOf('agent')), ...(await uidsOf('bgp'))]];
      await served.expectUnnoticed(() => settle('--set=monitoring.exposeAgents=true,agent.podLabels.round=second'));
      await routed.expectIntact();
      await until('the old pods to go', async () =>
        [...(await uidsOf('agent')), ...(await uidsOf('bgp'))].every((uid) => !before.includes(uid)),
      );
    });
  });
});
