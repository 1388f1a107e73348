import { expect } from 'chai';
import { traitsOfCilium } from '../../../../operator/core/forwarding/cilium.ts';

const REPLACING = { 'kube-proxy-replacement': 'true' };
const ROUTING = { ...REPLACING, 'enable-bpf-masquerade': 'true' };

describe("Cilium's settings", () => {
  for (const [title, config, replacesKubeProxy, bypassesNetfilter] of [
    ['the defaults', { 'kube-proxy-replacement': 'false', 'enable-ipv4-masquerade': 'true' }, false, false],
    ['no keys', {}, false, false],
    ['no ConfigMap', undefined, true, true],
    ['the replacement alone', REPLACING, true, false],
    ["an earlier release's word for it", { 'kube-proxy-replacement': 'strict' }, true, false],
    ['NodePorts in eBPF', { 'enable-node-port': 'true' }, true, false],
    ['eBPF masquerading', ROUTING, true, true],
    ['no masquerading', { ...REPLACING, 'enable-ipv4-masquerade': 'false' }, true, true],
    ["the kernel's routing", { ...ROUTING, 'enable-host-legacy-routing': 'true' }, true, false],
    ['no tracking of pods', { 'install-no-conntrack-iptables-rules': 'true' }, false, true],
    ['netkit', { 'datapath-mode': 'netkit' }, false, true],
  ])
    it(`are read right with ${title}`, () =>
      expect(traitsOfCilium(config)).to.deep.equal({ replacesKubeProxy, bypassesNetfilter }));
});
