// Direct forwarding beside kube-proxy, to the same pods.
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { BEHIND_WEB, repliesOf, startBackend } from '../e2e/backends.ts';
import { serve } from '../e2e/fixture.ts';
import { inParallel } from '../lab/clients/api.ts';
import { ports } from '../lab/clients/objects.ts';
import { median, table } from './report.ts';

const PODS = { n1: 1, n2: 2, n3: 5 };
const [ROUNDS, ROUND_MS, AT_ONCE] = [41, 400, 32];
const PORTS = { sink: 7782, source: 7783 };
const BLOCK = Buffer.alloc(1 << 18);

/** Megabits a second, over several connections. */
async function transfer(host, port) {
  let bytes = 0;
  const onread = { buffer: Buffer.alloc(BLOCK.length), callback: (length) => void (bytes += length) };
  const sockets = Array.from({ length: AT_ONCE }, () => connect({ host, port, onread }).on('error', () => undefined));
  const send = (socket) => socket.write(BLOCK, (error) => error || ((bytes += BLOCK.length), send(socket)));
  if (port === PORTS.sink) sockets.forEach(send);
  // Until the buffers are full, a sender counts what has not arrived.
  await sleep(300);
  const [before, started] = [bytes, performance.now()];
  await sleep(ROUND_MS);
  const rate = ((bytes - before) * 8) / 1000 / (performance.now() - started);
  for (const socket of sockets) socket.resetAndDestroy();
  await sleep(100);
  return rate;
}

async function connections(host) {
  let count = 0;
  const started = performance.now();
  const one = () =>
    new Promise((done, fail) => {
      const socket = connect({ host, port: 80 }, () => done(socket.resetAndDestroy())).on('error', fail);
    });
  const client = async () => {
    for (; performance.now() - started < ROUND_MS; count++) await one();
  };
  await inParallel(AT_ONCE, client, AT_ONCE);
  return (count * 1000) / (performance.now() - started);
}

export async function direct() {
  const pods = Object.entries(PODS).flatMap(([node, length]) =>
    Array.from({ length }, (_, index) => [`${node}-${index}`, node]),
  );
  await Promise.all(pods.map((each) => startBackend(...each)));
  const bulk = Object.entries(PORTS).map(([name, port]) => ({ name, port }));
  const spec = { selector: BEHIND_WEB.selector, ports: [...ports(80), ...bulk] };
  const vips = [
    ...(await serve('proxy', {}, spec, 'n1')),
    ...(await serve('direct', { forwarding: 'Direct' }, spec, 'n1')),
  ];

  const row = table('', 'kube-proxy', 'Direct', 'median ratio');
  for (const [title, measure] of Object.entries({
    'download, Mbit/s': (vip) => transfer(vip, PORTS.source),
    'upload, Mbit/s': (vip) => transfer(vip, PORTS.sink),
    'new connections a second': connections,
  })) {
    const rounds = Array.from({ length: ROUNDS }, () => []);
    for (const [number, round] of rounds.entries())
      for (const side of number % 2 ? [0, 1] : [1, 0]) round[side] = await measure(vips[side]);
    const [proxy, own] = [0, 1].map((side) =>
      Math.round(median(rounds.map((round) => round[side]))).toLocaleString('en'),
    );
    row(title, proxy, own, median(rounds.map(([theirs, ours]) => ours / theirs)).toFixed(2));
  }

  const replies = await repliesOf('tcp', vips[1], 10_000);
  const shares = pods.map(
    ([name]) => (replies.filter(({ pod }) => pod === name).length * pods.length) / replies.length,
  );
  console.log();
  table('pod', ...pods.map(([name]) => name))(
    'share of 10,000, where 1 is equal',
    ...shares.map((share) => share.toFixed(2)),
  );
}
