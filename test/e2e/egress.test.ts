import { expect } from 'chai';
import { explained } from '../lab/clients/cli.ts';
import { ports, service } from '../lab/clients/objects.ts';
import { askFrom } from '../lab/clients/traffic.ts';
import { cut, mend } from '../lab/cluster/network.ts';
import { until } from '../lab/shell.ts';
import { api, BOTH, lab, onlyOn, settleOn, useCluster } from './fixture.ts';
import { expectAnswers, expectEgressFrom } from './partner.ts';

const CALLERS = { ...BOTH, selector: { app: 'caller' } };

describe('egress', () => {
  useCluster();

  it("has every node's pods leave from the address from their first packet on, and outlives the holder", async () => {
    await api.create('service', 'calls', service({ egress: 'true' }, CALLERS));
    const vips = (await api.claimWith('calls', 'Egress', 'EgressActive')).status.addresses.map(
      ({ address }) => address,
    );
    await settleOn(vips, 'n1');
    const flows = await expectEgressFrom(vips);

    const [caller, echo] = await Promise.all(['caller-n2', 'echo-n3'].map((name) => api.podAddresses(name)));
    for (const [index, ip] of echo.entries())
      expect((await askFrom(lab, 'pod/caller-n2', ['tcp', ip, 7777])).from).to.equal(caller[index]);
    const { steps } = await explained('svc/calls');
    expect(steps.find(({ name }) => name === 'Egress').details.join()).to.match(/n1: .* ports \d+-\d+.*n2: .*n3: /);

    const second = await api.create(
      'service',
      'more-calls',
      service({ egress: 'true' }, { ...CALLERS, ports: ports(81) }),
    );
    expect(await api.eventOn(second, 'EgressConflict')).to.contain('caller-n1 leaves by calls');

    await cut(lab, 'n1');
    await onlyOn(vips, 'n1', 'n2');
    await expectAnswers(flows.filter(({ pod }) => pod !== 'caller-n1'));
    await mend(lab, 'n1');
    await expectAnswers(flows);

    await api.delete('service', 'more-calls');
    await api.annotate('service', 'calls', { 'berth.dev/egress': null });
    await until(
      'the pod to be told',
      async () => !(await api.get('pod', 'caller-n2')).metadata.annotations?.['berth.dev/egress-from'],
    );
  });
});
