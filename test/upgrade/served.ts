// What a cluster serves while it is upgraded, and the checks that its clients notice nothing.
import { expect } from 'chai';
import { api, BEHIND_N3, lab, POOL, recordMoves, serve, settleOn, startEcho } from '../e2e/fixture.ts';
import { echoPod, exposed } from '../lab/clients/objects.ts';
import { ask } from '../lab/clients/traffic.ts';
import { helm } from '../lab/cluster/cluster.ts';
import { until } from '../lab/shell.ts';
import { keepAsking, keepSession } from './clients.ts';

export const upgrade = (...args) =>
  helm(lab, ['upgrade', 'berth', 'config/chart', '--reuse-values', '--timeout=240s', ...args]);
export const podsOf = (component) => api.list('pod', `app.kubernetes.io/component=${component}`);
const nameOf = ({ protocol, address, port }) => `${protocol} ${address} port ${port}`;

export async function imagesOf(component) {
  const pods = (await podsOf(component)).filter(({ metadata }) => !metadata.deletionTimestamp);
  return [...new Set(pods.map(({ spec }) => spec.containers[0].image))].sort((a, b) => a.localeCompare(b));
}

/** What users have been told: each address and port, with the pod behind it. */
async function published(services) {
  const ofService = async (name) =>
    (await api.vipsOf(name)).flatMap((address) =>
      ['tcp', 'udp'].map((protocol) => ({ protocol, address, port: 80, pod: 'echo-n3' })),
    );
  const game = JSON.parse((await api.get('pod', 'game')).metadata.annotations['berth.dev/endpoints']);
  return [
    ...(await Promise.all(services.map(ofService))).flat(),
    ...game.map(({ protocol, address, port }) => ({ protocol: protocol.toLowerCase(), address, port, pod: 'game' })),
  ];
}

/** Serves a game server, and Services with these annotations by name. All their addresses are on n1. */
export async function startServing(services) {
  await api.create('pool', 'lan', { spec: { addresses: POOL } });
  await api.create('pod', 'game', echoPod('n2', exposed('7777/TCPUDP')));
  await startEcho('echo-n3', 'n3', { app: 'echo', node: 'n3' });
  for (const [name, annotations] of Object.entries(services)) await serve(name, annotations, BEHIND_N3);
  const names = Object.keys(services);
  const listeners = await until('the endpoints of the pod', () => published(names));
  expect(listeners).to.have.length(4 * (names.length + 1));
  const vips = [...new Set(listeners.map(({ address }) => address))];
  await settleOn(vips, 'n1');

  /** Every address and port is what it was, and answers. */
  async function expectKept() {
    for (const each of listeners)
      await until(
        nameOf(each),
        async () => (await ask(each.protocol, each.address, each.port, 'up?', 500)).pod === each.pod,
      );
    expect(await published(names)).to.deep.equal(listeners);
  }

  /** Runs the work under traffic, which must not notice. */
  async function expectUnnoticed(work) {
    const moves = await recordMoves(vips);
    const lasting = listeners.filter(({ protocol, pod }) => protocol === 'tcp' || pod === 'game');
    const [clients, sessions] = [listeners.map(keepAsking), lasting.map(keepSession)];
    await work();
    const [asked, streamed] = await Promise.all(
      [clients, sessions].map((all) => Promise.all(all.map((stop) => stop()))),
    );
    for (const [index, each] of listeners.entries())
      expect(asked[index], `requests to ${nameOf(each)}`).to.deep.equal({ pods: [each.pod], lost: [] });
    for (const [index, each] of lasting.entries())
      expect(streamed[index], `the session with ${nameOf(each)}`).to.deep.equal({
        pods: [each.pod],
        lost: 0,
        error: undefined,
      });
    expect(moves()).to.deep.equal([]);
    await expectKept();
  }

  await expectKept();
  return { expectKept, expectUnnoticed };
}
