// Keeps the rules of one more host of the lab, for each list of claims that the test sends it.
import { startHost, VIPS } from './fixture.ts';

const [node, ...peerMacs] = process.argv.slice(2);
let host;

async function show({ statuses, restart }) {
  const isNew = restart || !host;
  if (isNew) host = await startHost({ node, peerMacs, guardSeconds: 600 });
  await host.serve(statuses, { guarded: isNew ? VIPS : [] });
  process.send({ failure: host.firewall.failure });
}

process.on('message', (message) => void show(message)).on('disconnect', () => process.exit());
