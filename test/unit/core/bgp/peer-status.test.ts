import { expect } from 'chai';
import { ignoredAttributes } from '../../../../operator/core/bgp/ignored-attributes.ts';
import { newOutages, statusOf } from '../../../../operator/core/bgp/peer-status.ts';

const peerWith = (spec) => ({ metadata: { name: 'router' }, spec: { asn: 65_000, localAsn: 65_001, ...spec } });
const statusWith = (spec, session) =>
  statusOf(peerWith(spec), {
    nodes: [{ name: 'n1', labels: {}, agent: 'live' }],
    sessionsOn: () => [{ peer: 'router', state: 'Established', ...session }],
  });

describe("a BgpPeer's status", () => {
  const cause = 'the router takes no IPv4';
  for (const [title, spec, families, reason] of [
    [
      'fails for a family that it lists and cannot send',
      { address: '2001:db8::1', families: ['IPv4', 'IPv6'] },
      ['IPv6'],
      'FamilyNotSent',
    ],
    ['fails for a session that carries nothing', { interface: 'up0' }, [], 'FamilyNotSent'],
    ['only names the family that an unnumbered router lacks', { interface: 'up0' }, ['IPv6'], 'Established'],
  ])
    it(title, () => {
      const [ready] = statusWith(spec, { families, cause }).conditions;
      expect(ready.reason).to.equal(reason);
      expect(ready.message).to.contain(cause);
    });

  it('tells of each outage once', () => {
    const [before, after] = [undefined, { seconds: 11, endedAt: '2026-01-01T00:00:00Z' }].map((outage) =>
      statusWith({ address: '192.0.2.1' }, { families: ['IPv4'], outage }),
    );
    expect([newOutages(after, before), newOutages(after, after)]).to.deep.equal([
      'the session of n1 was down for 11 s',
      undefined,
    ]);
  });

  for (const [advertisement, asn, word] of [
    [{ prepend: 1 }, 65_001, 'prepending'],
    [{ standbys: 'Prepend' }, 65_001, 'prepending'],
    [{ localPref: 0 }, 65_000, 'localPref'],
    [{ prepend: 1 }, 65_000],
    [{ prepend: 1, peers: ['other'] }, 65_001],
  ])
    it(`has ${word ? 'a' : 'no'} note for ${JSON.stringify(advertisement)} towards AS ${asn}`, () => {
      const notes = ignoredAttributes(peerWith({ asn }), [
        { name: 'lan', spec: { announce: ['BGP'], bgp: [advertisement] } },
      ]);
      expect(notes.map((note) => note.includes(word))).to.deep.equal(word ? [true] : []);
    });
});
