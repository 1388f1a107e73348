// The scenarios about new Services once more, with the pool set up in another way.
import { api } from '../../e2e/fixture.ts';
import { peersFor, startRouter } from '../../e2e/routing.ts';
import { one, thousand } from './provisioning.ts';

async function bothUnder(variant, contender, record) {
  for (const scenario of [one, thousand]) await scenario(contender, (key, value) => record(`${key}${variant}`, value));
}

export async function servicesKubeProxy(contender, record) {
  await api.patch('pool', 'wide', { spec: { serviceForwarding: 'KubeProxy' } });
  await bothUnder('KubeProxy', contender, record);
}

/** A peer's add-on file has the same: its usual pool, announced over these sessions alone. */
export async function servicesBgp(contender, record) {
  await startRouter();
  if (contender.name === 'Berth') {
    await api.patch('pool', 'wide', { spec: { announce: ['BGP'] } });
    for (const { name, spec } of peersFor().filter((peer) => peer.name.endsWith('4'))) {
      await api.create('bgpPeer', name, { spec });
      await api.peerWith(name, 'Established');
    }
  }
  await bothUnder('Bgp', contender, record);
}
