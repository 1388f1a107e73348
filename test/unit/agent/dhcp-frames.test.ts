import { expect } from 'chai';
import fc from 'fast-check';
import { boundBy } from '../../../operator/agent/dhcp/client.ts';
import { questionFrame, readReply } from '../../../operator/agent/dhcp/frames.ts';

const MAC = '02:00:00:00:00:01';

describe("a DHCP server's reply", () => {
  it('never throws, whatever its options are and wherever it is cut off', () => {
    const head = questionFrame({ type: 'discover', id: 7, client: { mac: MAC, hostname: 'web' } }, MAC).subarray(
      0,
      282,
    );
    head[42] = 2;
    const valid = [53, 1, 5, 54, 4, 192, 0, 2, 1];
    expect(readReply(Buffer.concat([head, Buffer.from(valid)]))).to.include({ id: 7, type: 5, mac: MAC });
    const bytes = fc.array(fc.oneof(fc.nat(255), fc.constantFrom(0, 1, 4, 51, 52, 53, 54, 56, 58)));
    fc.assert(
      fc.property(bytes, fc.nat(400), (options, length) => {
        const reply = readReply(Buffer.concat([head, Buffer.from([...valid, ...options])]).subarray(0, length));
        return !reply || reply.server.family === 'IPv4';
      }),
    );
  });

  for (const [title, renewSeconds, rebindSeconds, expected] of [
    ['has the times of the RFC if it names none', undefined, undefined, [400, 700]],
    ['has those that it names', 10, 20, [10, 20]],
    ['cannot put the renewal after the end', 900, 1000, [400, 700]],
  ]) {
    it(title, () => {
      const { renewAt, rebindAt } = boundBy(
        { address: {}, server: {}, leaseSeconds: 800, renewSeconds, rebindSeconds },
        0,
      );
      expect([renewAt, rebindAt].map((time) => Date.parse(time) / 1000)).to.deep.equal(expected);
    });
  }
});
