import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { expect } from 'chai';
import { StaleFlows } from '../../operator/agent/dataplane/stale-flows.ts';
import { afterwards } from '../lab/afterwards.ts';
import { ipv4Of, ipv6Of } from '../lab/cluster/network.ts';
import { run, until } from '../lab/shell.ts';
import { log, startHost, statusOf, useHost, VIPS } from './fixture.ts';

describe('stale UDP flows', () => {
  useHost();
  const on = (host) => [ipv4Of(host), ipv6Of(host)].map((address) => ({ address }));

  for (const vip of VIPS) {
    it(`of ${vip.family} are deleted when their backend goes, and no others`, async () => {
      const host = await startHost({ onListener: (now, before) => flows.noteListener(now, before) });
      const flows = new StaleFlows(
        { isGuarded: () => true, keepPins: (...args) => host.firewall.keepPins(...args) },
        log,
      );
      const stop = new AbortController();
      afterwards(() => stop.abort());
      flows.start(stop.signal);
      const serve = async (...statuses) => {
        await host.serve(statuses);
        flows.follow();
      };
      const backendsOf = async (port) => {
        const filter = ['-f', vip.family.toLowerCase(), '-p', 'udp', '-d', vip.text, '--dport', `${port}`];
        return [...(await run(['conntrack', '-L', ...filter])).matchAll(/ src=\S+ .* src=(\S+)/g)].map(
          ([, backend]) => backend,
        );
      };
      await serve(statusOf(80, [...on('n1'), ...on('n2')]), statusOf(81, on('n1')));
      await host.hold(vip);
      for (let source = 20_000; source < 22_500; source++) {
        const socket = createSocket(vip.family === 'IPv4' ? 'udp4' : 'udp6').bind(source);
        await once(socket, 'listening');
        for (const port of [80, 81]) await new Promise((sent) => socket.send('hello', port, vip.text, sent));
        socket.close();
      }
      const lasting = (await backendsOf(80)).filter((backend) => backend.endsWith('12'));
      expect(lasting.length).to.be.within(1000, 1500);

      await serve(statusOf(80, on('n2')), statusOf(81, on('n1')));
      await until('the deletion', async () => expect(await backendsOf(80)).to.deep.equal(lasting), 20_000);
      expect(await backendsOf(81)).to.have.length(2500);
    });
  }
});

describe('a TCP connection that began before a direct listener', () => {
  useHost();

  it('is forgotten if nothing has translated it, and only then', async () => {
    const host = await startHost({ onListener: (now, before) => flows.noteListener(now, before) });
    const flows = new StaleFlows({ isGuarded: () => true, keepPins: async () => {} }, log);
    const stop = new AbortController();
    afterwards(() => stop.abort());
    flows.start(stop.signal);
    const [client, vip] = [ipv4Of('cp'), VIPS[0].text];
    for (const [from, port, backend] of [
      [3001, 70, vip],
      [3002, 70, ipv4Of('n1')],
      [3003, 71, vip],
    ]) {
      const tuples = `-s ${client} -d ${vip} --sport ${from} --dport ${port} -r ${backend} -q ${client} --reply-port-src ${port} --reply-port-dst ${from}`;
      await run(['conntrack', ...`-I -p tcp -t 100 --state SYN_SENT ${tuples}`.split(' ')]);
    }
    await host.serve([
      statusOf(70, [{ address: ipv4Of('n1'), via: ipv4Of('n1'), node: 'n1' }], {
        forwarding: { mode: 'Direct', seed: 7 },
      }),
    ]);
    flows.follow();
    const left = async () => (await run(['conntrack', '-L', '-p', 'tcp', '-s', client])).match(/(?<=sport=)300\d/g);
    await until('the deletion', async () => expect(await left()).to.have.members(['3002', '3003']), 10_000);
  });
});
