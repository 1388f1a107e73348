import { execFileSync } from 'node:child_process';
import { expect } from 'chai';
import { client, portWithProtocol } from '../../../operator/cli/parsers.ts';
import { whySilent } from '../../../operator/cli/silence.ts';
import { berth } from '../../lab/clients/cli.ts';

describe("the command's arguments", () => {
  for (const [text, expected] of Object.entries({
    '192.0.2.50': ['192.0.2.50', undefined],
    '192.0.2.50:40000': ['192.0.2.50', 40_000],
    '2001:DB8::50': ['2001:db8::50', undefined],
    '[2001:db8::50]': ['2001:db8::50', undefined],
    '[2001:db8::50]:443': ['2001:db8::50', 443],
  }))
    it(`take ${text} for a client`, () =>
      expect([client(text).address.text, client(text).port]).to.deep.equal(expected));

  it('refuse what is no client or no port', () => {
    for (const text of ['', 'example.com', '192.0.2.0/24', '192.0.2.50:0', '192.0.2.50:http', '[::1]:70000'])
      expect(() => client(text), text).to.throw('an IP address');
    for (const text of ['', 'http', '53/icmp', '53/', '53/udp/tcp'])
      expect(() => portWithProtocol(text), text).to.throw('a port');
    expect(portWithProtocol('53/udp')).to.deep.equal({ port: 53, protocol: 'UDP' });
  });

  it('are completed in a shell', async () => {
    for (const shell of ['zsh', 'fish'])
      expect((await berth(['completion', shell])).stdout).to.contain('berth complete --');
    execFileSync('bash', ['-n'], { input: (await berth(['completion', 'bash'])).stdout });
    const offers = async (...words) => (await berth(['complete', '--', ...words])).stdout.match(/^[\w-]+/gm);
    expect(await offers('t')).to.deep.equal(['top', 'trace']);
    expect(await offers('top', '--o')).to.have.members(['--once', '--output']);
    expect(await offers('status', '--output', '')).to.deep.equal(['json', 'yaml', 'wide']);
  });
});

describe('a node whose Lease has not lapsed', () => {
  const ago = (seconds) => new Date(Date.now() - seconds * 1000).toISOString();
  const lease = (seconds) => ({ spec: { renewTime: ago(seconds), leaseDurationSeconds: 30 } });
  const move = (reason, seconds) => [{ from: 'n1', to: 'n2', reason, at: ago(seconds) }];
  for (const [title, facts, expected] of [
    ['renews it', () => [lease(9), [], []], undefined],
    ['is evicted', () => [lease(1), ['n2'], []], 'n1 answers no heartbeat of n2'],
    [
      'has lost an address since',
      () => [lease(5), [], move('Failover', 3)],
      'n1 lost an address to n2 3s ago, and has not reported since',
    ],
    ['has renewed it after a failover', () => [lease(2), [], move('Failover', 3)], undefined],
    ['has given an address away', () => [lease(5), [], move('MoveRequested', 3)], undefined],
    ['has missed two renewals', () => [lease(21), [], []], 'n1 has not renewed its Lease for 21s'],
  ])
    it(`is ${expected ? 'silent' : 'well'} if it ${title}`, () =>
      expect(whySilent('n1', ...facts())).to.equal(expected));
});
