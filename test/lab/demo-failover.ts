/** The demo's second half, on its client host: a node is cut off under a web client, a download and a player. */
import { get } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { Api } from './clients/api.ts';
import { berth } from './clients/cli.ts';
import { Lab } from './lab.ts';
import { cut, mend, NODES, setSwitchRules, switchCounters } from './cluster/network.ts';
import { echoPod, exposed, service } from './clients/objects.ts';
import { until } from './shell.ts';
import { accepts, Flow } from './clients/traffic.ts';

const lab = Lab.current();
const api = new Api(lab.kubeconfig);

async function show(...args: string[]): Promise<void> {
  const { code, stdout, stderr } = await berth(args);
  if (code !== 0) throw new Error(stdout + stderr);
  console.log(`\n$ berth ${args.join(' ')}\n${stdout.trimEnd()}`);
}

// The node to be cut off runs no pod, as a pod cannot outlive its own node.
const busy = (await api.list('pod', 'app=web')).map(({ spec }) => spec.nodeName);
const victim = NODES.find((node) => !busy.includes(node))!;
await api.create('pod', 'game', echoPod(busy[0]!, exposed('7777/TCPUDP')));
const { status } = await api.claimWith('game.pod', 'Ready', 'Serving');
const [gameVip, port] = [status!.addresses![0]!.address, status!.listeners![0]!.port];
const [webVip = ''] = await api.vipsOf('web');
await until('the game server', () => accepts(gameVip, port));

// The game server's pod also has a file to download, which never ends.
await api.patch('pod', 'game', { metadata: { labels: { app: 'files' } } });
await api.create(
  'service',
  'files',
  service({}, { selector: { app: 'files' }, ports: [{ port: 80, targetPort: 7780 }] }),
);
const filesVip = (await api.claimWith('files', 'Ready', 'Serving')).status!.addresses![0]!.address;

await show('explain', 'svc/web');
for (const vip of [webVip, filesVip, gameVip]) await show('move', vip, victim);
await sleep(2500);

const COUNTED_SECONDS = 5;
await setSwitchRules(lab, 'tcp dport 9 tcp flags syn counter', 'ether type arp counter');
await sleep(COUNTED_SECONDS * 1000);
const [heartbeats, arp] = (await switchCounters(lab)).map((packets) => Math.round(packets / COUNTED_SECONDS));
await setSwitchRules(lab);
console.log(
  `\nThe nodes watch each other. In a second, the switch passes ${heartbeats} heartbeats and ${arp} ARP frames.`,
);

console.log(
  `\nA web client connects to ${webVip} every 10 ms, another downloads from ${filesVip}, and a player keeps a TCP session with ${gameVip}:${port}.`,
);
const session = new Flow('tcp', gameVip, port).stream(10);
const download = { bytes: 0, at: 0, error: undefined as Error | undefined };
const onError = (error: Error): void => void (download.error = error);
get(`http://${filesVip}/download`, (response) =>
  response
    .on('error', onError)
    .on('data', ({ length }: Buffer) =>
      Object.assign(download, { bytes: download.bytes + length, at: performance.now() }),
    ),
).on('error', onError);
const answers: number[] = [];
const connecting = setInterval(
  () => void accepts(webVip, 80, 300).then((ok) => ok && answers.push(performance.now())),
  10,
);
await sleep(1000);
console.log(`${victim} is unplugged from the switch, and its heartbeats go unanswered.`);
await cut(lab, victim);
const [cutAt, bytesAtCut] = [performance.now(), download.bytes];
await until('the web server to answer again', () => answers.at(-1)! > cutAt + 2000, 20_000).finally(() =>
  clearInterval(connecting),
);
const lost = await session.stop();
if (download.error || download.at < cutAt + 1000)
  throw new Error(`the download did not carry on: ${download.error?.message ?? 'it has stalled'}`);
const downloaded = download.bytes - bytesAtCut;
await mend(lab, victim);
if (session.error || lost > 0)
  throw new Error(`the game session did not survive: ${session.error?.message ?? `${lost} messages lost`}`);

const gap = Math.max(...answers.slice(1).map((time, index) => time - answers[index]!));
console.log(`  The web client's longest gap: ${Math.round(gap)} ms.`);
console.log(`  The download carried on: ${Math.round(downloaded / 1000)} kB more came over the same connection.`);
console.log(`  The player's session survived: all ${session.sent} messages were answered on one connection.`);
console.log(`  The game server saw the player's own address, ${session.replies.at(-1)?.from}.`);
await until('the new holder', async () => (await api.get('binding', gameVip))?.spec.nodes[0] !== victim);
await until(`${victim} to be back`, async () => (await berth(['status'])).code === 0);
await show('status');

console.log('\nThe download goes on, the player is back, and the web client asks for a page every 20 ms.');
new Flow('udp', gameVip, port).stream(16);
setInterval(
  () => get(`http://${webVip}/`, { agent: false }, (response) => response.resume()).on('error', () => undefined),
  20,
);
await show('top', '--once');
process.exit();
