import { expect } from 'chai';
import { hintedAddresses } from '../../../../operator/core/forwarding/endpoints.ts';

const named = (name) => name && [{ name }];
const pod = (number, zone, node, ready = true) => ({
  addresses: [`10.244.${number}.5`],
  conditions: { ready },
  hints: { forZones: named(zone), forNodes: named(node) },
});

describe('topology hints, for node n1 in the zone east', () => {
  for (const [title, endpoints, expected] of [
    ["choose the zone's pods", [pod(1, 'west'), pod(2, 'east')], ['10.244.2.5']],
    ["choose the node's pods before the zone's", [pod(1, 'east', 'n1'), pod(2, 'east', 'n2')], ['10.244.1.5']],
    ['fall back to the zone if none is for the node', [pod(2, 'east', 'n2'), pod(3, 'west', 'n3')], ['10.244.2.5']],
    ['do not apply if a ready pod has none', [pod(1, 'east'), pod(2)], undefined],
    ['do not apply if none is for the zone', [pod(1, 'west')], undefined],
    ['ignore pods that are not ready', [pod(1, 'east'), pod(2, undefined, undefined, false)], ['10.244.1.5']],
    ["do not apply if the zone's pods are not ready", [pod(1, 'east', undefined, false), pod(2, 'west')], undefined],
  ])
    it(title, () => expect(hintedAddresses([{ endpoints }], 'n1', 'east')).to.deep.equal(expected));
});
