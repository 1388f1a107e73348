import { expect } from 'chai';
import { diagnosed } from '../lab/clients/cli.ts';
import { until } from '../lab/shell.ts';
import { api, converge, restartController, serviceAt, useController } from './fixture.ts';

const FEED = 'berth-system/feed';
const HOSTS = Array.from({ length: 2500 }, (_, index) => `11.0.${index >> 8}.${index & 255}`);
const listOf = (...lines) => ({ data: { list: lines.join('\n') } });
const denied = async () => (await api.list('denyPage')).flatMap(({ spec }) => spec.ranges);
const untilDenied = (count) =>
  until(`${count} denied ranges`, async () => expect(await denied()).to.have.length(count));

describe("a pool's record of its clients", () => {
  useController();

  it('follows a ConfigMap with one write for one entry, and outlasts a bad line, a new leader and the pool', async () => {
    await api.create('configMap', FEED, listOf(...HOSTS));
    await api.patch('pool', 'lan', { spec: { deniedRangesFrom: ['feed'], sourceRanges: ['10.1.2.3/8'] } });
    await serviceAt('web', '192.0.2.10');
    await untilDenied(HOSTS.length);
    const writesSince = await converge();
    await api.patch('configMap', FEED, listOf('12.0.0.0/8', ...HOSTS));
    await untilDenied(HOSTS.length + 1);
    expect(writesSince()).to.have.length(1);

    await api.patch('configMap', FEED, listOf('13.0.0.0/8', '14.0.0/8'));
    expect(await api.eventOn(await api.get('pool', 'lan'), 'InvalidDenyList')).to.contain('list, line 2: "14.0.0/8"');
    expect(await diagnosed('Pools'))
      .to.include({ level: 'warning' })
      .and.property('message')
      .contains('line 2');
    await api.delete('configMap', FEED);
    await api.delete('pool', 'lan');
    await restartController();
    await converge();
    expect(await denied()).to.have.length(HOSTS.length + 1);
    expect((await api.get('binding', '192.0.2.10')).spec.sourceRanges).to.deep.equal(['10.0.0.0/8']);
    await api.delete('service', 'web');
    await untilDenied(0);
  });
});
