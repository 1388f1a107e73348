import { expect } from 'chai';
import { parseAddress } from '../../../operator/api/values/address.ts';
import { PoolSession } from '../../../operator/controller/ipam/pool-session.ts';
import { createLogger } from '../../../operator/lib/log.ts';

describe("a record that its pool's source does not list", () => {
  const netbox = (url) => ({ netbox: { url } });
  for (const [title, source, expected] of [
    ['follows a source that has moved', netbox('new'), netbox('new')],
    ['is not taken for a lease when the pool turns to DHCP', { dhcp: {} }, netbox('old')],
  ]) {
    it(title, () => {
      const settings = { pool: 'p', cluster: 'c', source, auditMs: 600_000 };
      const hooks = { needs: () => true, onAnswer: () => {}, onRecord: () => {} };
      const session = new PoolSession(settings, { list: async () => [] }, hooks, createLogger('test', 'error'));
      const record = session.track(parseAddress('192.0.2.100'), { id: '1', key: 'k', source: netbox('old') }, {});
      session.close();
      expect(record.source).to.deep.equal(expected);
    });
  }
});
