// Keeps the rules of one more host of the lab, for each claim that the test sends it.
import { forwardingOf } from '../../operator/agent/dataplane/listeners.ts';
import { startDataplane, VIPS } from './fixture.ts';

const [node, ...peerMacs] = process.argv.slice(2);
let running;

async function show({ status, restart, evicted = [] }) {
  if (restart) running?.stop();
  if (!status) return process.send({});
  if (restart || !running) running = await startDataplane(node);
  const { dataplane, link } = running;
  const evictions = { livenessOf: (name) => (evicted.includes(name) ? 'evicted' : 'up') };
  const { failure } = await dataplane.apply(
    {
      claims: new Map([['web', forwardingOf('web', status, node, { evictions })]]),
      vips: new Map(VIPS.map((address) => [address.text, { address, link: link.index, isGuarded: true }])),
      host: { addresses: [], links: [link], sharedLinks: [link.index], peerMacs, resets: true },
    },
    async () => {},
  );
  await dataplane.renew();
  process.send({ failure: failure ?? dataplane.report().hazards.refusedListeners[0] });
}

process.on('message', (message) => void show(message)).on('disconnect', () => process.exit());
