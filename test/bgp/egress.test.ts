import { api, BOTH, lab, useCluster } from '../e2e/fixture.ts';
import { expectAnswers, expectEgressFrom } from '../e2e/partner.ts';
import { routedTo, routePool } from '../e2e/routing.ts';
import { service } from '../lab/clients/objects.ts';
import { cut } from '../lab/cluster/network.ts';

describe('egress by BGP', () => {
  useCluster();

  it('works through whichever node the router sends a reply to, and outlives one', async () => {
    const frr = await routePool({}, { bfd: { interval: '300ms' } });
    // It needs no ready pod.
    await api.create('service', 'calls', service({ egress: 'true' }, { ...BOTH, selector: { app: 'caller' } }));
    const vips = (await api.claimWith('calls', 'Egress', 'EgressActive')).status.addresses.map(
      ({ address }) => address,
    );
    await routedTo(frr, vips);
    const flows = await expectEgressFrom(vips);
    await cut(lab, 'n1');
    await routedTo(frr, vips, ['n2', 'n3']);
    await expectAnswers(flows.filter(({ pod }) => pod !== 'caller-n1'));
  });
});
