import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { connect } from 'node:net';
import { createSocket } from 'node:dgram';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { ECHOES, servedBy, startBackend } from '../e2e/backends.ts';
import { api, BOTH, lab, serve, useCluster } from '../e2e/fixture.ts';
import { routedTo, routePool } from '../e2e/routing.ts';
import { afterwards } from '../lab/afterwards.ts';
import { asData, berth, explained } from '../lab/clients/cli.ts';
import { echoPod, exposed, IN_A_SET } from '../lab/clients/objects.ts';
import { accepts, ask } from '../lab/clients/traffic.ts';
import { cut, ipv4Of, ownAddress } from '../lab/cluster/network.ts';
import { until } from '../lab/shell.ts';
import { keepConnecting } from './faults.ts';

/** A command that goes on. With `inTerminal`, it has a terminal of 120 columns. */
function start(args, inTerminal) {
  const command = [process.execPath, 'dist/berth.cjs', ...args];
  const [program, ...rest] = inTerminal
    ? ['script', '-qec', `stty cols 120 rows 30; exec ${command.join(' ')}`, '/dev/null']
    : command;
  const child = spawn(program, rest, { env: { ...process.env, TERM: 'xterm' } });
  const output = { stdout: '', stderr: '', child, ended: once(child, 'close') };
  for (const name of ['stdout', 'stderr']) child[name].setEncoding('utf8').on('data', (text) => (output[name] += text));
  afterwards(() => child.kill());
  return output;
}

let nextPort = 21_000;

/** The pod that answers a flow from a port of its own. */
async function podFor(protocol, vip, sourcePort) {
  const socket =
    protocol === 'UDP'
      ? createSocket(vip.includes(':') ? 'udp6' : 'udp4').bind(sourcePort)
      : connect({ host: vip, port: 80, localPort: sourcePort });
  if (protocol === 'UDP') socket.send('hello', 80, vip);
  else socket.write('hello\n');
  afterwards(() => (protocol === 'UDP' ? socket.close() : socket.destroy()));
  return JSON.parse((await once(socket, protocol === 'UDP' ? 'message' : 'data'))[0]).pod;
}

const from = (vip, port) => {
  const address = ownAddress('client', vip);
  return `--from=${port ? `${vip.includes(':') ? `[${address}]` : address}:${port}` : address}`;
};

describe('berth top', () => {
  useCluster({});

  it('shows the rate of each Service, and of each pod and node of one', async () => {
    const [vip] = await serve('busy', {}, {});
    await serve('quiet', { forwarding: 'KubeProxy' }, {});
    await sleep(1000);
    const { attempts } = keepConnecting([vip], { everyMs: 20 });
    const { services, missing } = await asData(['top', '--once', '--interval=4s']);
    const perSecond = attempts.length / ((performance.now() - attempts[0].at) / 1000);
    expect([services.map(({ name }) => name), missing]).to.deep.equal([['default/busy', 'default/quiet'], []]);
    expect(services[0].connections).to.be.closeTo(perSecond, perSecond / 4);
    expect(services[1]).to.include({ connections: 0, bytesIn: 0 });

    const { pods, nodes } = await asData(['top', 'svc/busy', '--once']);
    expect(pods.map(({ name, node }) => `${name} ${node}`)).to.have.members(
      ECHOES.map((pod) => `${pod} ${pod.slice(-2)}`),
    );
    for (const line of [...pods, ...nodes]) expect(line.connections, line.name).to.be.above(0);
    expect((await berth(['top', '--once', '-n', 'kube-public'])).stdout).to.contain('-A shows all');
    expect((await berth(['top', 'svc/absent'])).stderr).to.contain('"svc/absent" has no address');
  });

  it('redraws in a terminal, prints lines or JSON elsewhere, and goes on without a node', async () => {
    const [vip] = await serve('web', {}, {}, 'n1');
    keepConnecting([vip]);
    const [screen, lines, json] = [
      start(['top', '--interval=1s'], true),
      start(['top', '--interval=1s']),
      start(['top', '--interval=1s', '-o', 'json']),
    ];
    await until('a trend', () => /default\/web .*[▁-█]{3}/.test(screen.stdout));
    expect(screen.stdout).to.contain('\u001b[1;1H');
    await until('three tables', () => lines.stdout.split('SERVICE').length > 3);
    expect(lines.stdout).to.match(/^[ -~\n]+$/);
    await cut(lab, 'n3');
    const last = () => JSON.parse(json.stdout.trimEnd().split('\n').at(-1));
    await until('n3 to be missed', () => last().missing[0]?.node === 'n3' && last().services[0].connections > 0);
    json.child.kill('SIGINT');
    expect((await json.ended)[0]).to.equal(0);
  });

  it('shows a set as one line, and its pods on request', async () => {
    await api.create('pod', 'game-0', echoPod('n2', { ...exposed('7777/TCP'), ...IN_A_SET }));
    const { status } = await api.claimWith('game-0.pod', 'Ready', 'Serving');
    const [vip, { port }] = [status.addresses[0].address, status.listeners[0]];
    await until('the pod', () => accepts(vip, port));
    keepConnecting([vip], { port });
    expect((await asData(['top', '--once'])).services.map(({ name }) => name)).to.deep.equal(['default/game.set']);
    expect((await asData(['top', 'set/game', '--once'])).pods.map(({ name }) => name)).to.deep.equal(['game-0']);
    const { steps } = await asData(['trace', 'pod/game-0', from(vip)]);
    expect(steps.find(({ name }) => name === 'Pod').message).to.match(/^n2 sends it to game-0 at .*:7777/);
  });

  it('says which right it lacks, as trace and explain do, and needs no more than the Role berth-inspect', async () => {
    const [vip] = await serve('web', {}, {});
    const create = async (...args) => {
      await lab.kubectl('create', ...args);
      afterwards(() => lab.kubectl('delete', ...args.slice(0, 3)));
    };
    const commands = [
      ['top', '--once'],
      ['trace', 'svc/web', from(vip), '--live', '--timeout=1s'],
    ].map((args) => [...args, '--as=visitor']);
    const refusals = () => Promise.all(commands.map(async (args) => (await berth(args)).stderr));
    await create('rolebinding', 'visitor', '--namespace=default', '--clusterrole=view', '--user=visitor');
    for (const text of await refusals()) expect(text).to.contain('you may not list pods in namespace berth-system');
    await create('rolebinding', 'visitor', '--namespace=berth-system', '--clusterrole=view', '--user=visitor');
    for (const text of await refusals())
      expect(text).to.contain('pods/portforward in namespace berth-system').and.contain('berth-inspect');
    const { code, steps } = await explained('svc/web', '--as=visitor');
    expect([code, steps.find(({ name }) => name === 'Traffic').level]).to.deep.equal([0, 'skipped']);
    await create('rolebinding', 'inspector', '--namespace=berth-system', '--role=berth-inspect', '--group=on-call');
    expect(await berth([...commands[0], '--as-group=on-call'])).to.include({ code: 0, stderr: '' });
  });
});

describe('berth trace', () => {
  useCluster({});

  for (const [title, annotations, spec] of [
    ['Direct', {}, {}],
    ['NAT', { forwarding: 'NAT' }, {}],
    ['Direct with affinity', {}, { sessionAffinity: 'ClientIP' }],
  ]) {
    it(`names the pod that a flow then really gets, under ${title}`, async () => {
      const pods = { 'web-a': 'n1', 'web-b': 'n2', 'web-c': 'n2', 'web-d': 'n3' };
      await Promise.all(Object.entries(pods).map((entry) => startBackend(...entry)));
      const vips = await serve('web', annotations, { ...BOTH, ...spec, selector: { app: 'web' } }, 'n1');
      for (const vip of vips) {
        for (const protocol of spec.sessionAffinity ? ['TCP', 'UDP'] : ['TCP', 'TCP', 'TCP', 'UDP', 'UDP']) {
          const port = nextPort++;
          const { code, steps } = await asData(['trace', 'svc/web', from(vip, port), `--port=80/${protocol}`]);
          const pod = await podFor(protocol, vip, port);
          expect([code, steps[1].message]).to.deep.equal([0, `n1 holds ${vip}, on eth0`]);
          expect(steps.at(-1).message).to.match(
            new RegExp(`^${annotations.forwarding ? 'n1' : pods[pod]} sends it to ${pod} at `),
          );
        }
      }
    });
  }

  it("lists a client's open flows, whoever has picked the pod, also by BGP", async () => {
    const router = await routePool();
    for (const forwarding of ['KubeProxy', 'Auto']) {
      const [[vip], port] = [await serve(forwarding.toLowerCase(), { forwarding }, {}), nextPort++];
      await routedTo(router, [vip]);
      const pod = await podFor('TCP', vip, port);
      const { steps } = await asData(['trace', `svc/${forwarding.toLowerCase()}`, from(vip, port)]);
      expect(steps[1].message).to.contain('the router picks one of n1, n2, n3');
      expect(steps.at(-1).details.join()).to.match(
        new RegExp(`^from port ${port}, through n\\d, to ${pod} at [\\d.]+:7777$`),
      );
    }
    expect((await berth(['status'])).stdout).to.match(/^rack1-ipv4 +n1 +Established +- +\d+[sm] +0 +IPv4/m);
  });

  it('names the rule that drops a client', async () => {
    const [vip] = await serve('web', { 'source-ranges': `${ipv4Of('client')}/32` }, {});
    const last = async (...args) =>
      asData(['trace', 'svc/web', ...args]).then(({ code, steps }) => ({
        code,
        ...steps.find(({ level }) => level === 'problem'),
      }));
    expect(await last('--from=198.51.100.2')).to.deep.include({
      code: 1,
      reason: 'ClientsDropped',
      details: ['they admit 192.0.2.2/32'],
    });
    expect((await last(from(vip), '--port=22')).message).to.contain('the port is not declared');
    expect((await berth(['trace', 'svc/web', '--from=2001:db8::2'])).stderr).to.contain('has no IPv6 address');
    await api.patch('service', 'web', { spec: { selector: { app: 'none' } } });
    await until('a refusal', async () => (await last(from(vip))).reason === 'NoEndpoints');
  });

  it('shows with --live what really arrives, and says so if nothing does', async () => {
    const vips = await serve('web', {}, { ...BOTH, selector: { app: 'echo', node: 'n3' } }, 'n1');
    await servedBy(vips, ['echo-n3']);
    for (const vip of vips) {
      const live = start(['trace', 'svc/web', from(vip), '--live']);
      await until('the nodes to listen', () => live.stderr.includes('Listening on 3 nodes'));
      await ask('tcp', vip, 80);
      for (const line of [
        /n1 {2}SYN .* on eth0; n1 hands it to n3/,
        /n1 {2}SYN .* to n3 on eth0/,
        /n3 {2}SYN .* from n1 on eth0; n3 sends it to echo-n3/,
        /n3 {2}SYN-ACK /,
      ])
        await until(`${line} in the trace`, () => expect(live.stdout).to.match(line));
      live.child.kill('SIGINT');
      expect((await live.ended)[0]).to.equal(0);
    }
    const { code, stderr } = await berth(['trace', 'svc/web', '--from=198.51.100.2', '--live', '--timeout=1s']);
    expect(stderr).to.contain('No packet of 198.51.100.2');
    expect(code).to.equal(1);
  });
});
