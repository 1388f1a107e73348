/** What Cilium's settings mean for Berth. The keys of its ConfigMap are read as releases 1.17 to 1.19 read them. */
import { parseBoolean } from '../../api/values/text.ts';

export const CILIUM_CONFIG = 'cilium-config';

export interface CiliumTraits {
  /** Cilium takes the packets for each address that a Service shows with `ipMode: VIP`, before nftables sees them. */
  replacesKubeProxy: boolean;
  /** A pod's packets may leave the node without passing netfilter. */
  bypassesNetfilter: boolean;
}

export type CiliumConfig = Partial<Record<string, string>>;

export const isOn = (config: CiliumConfig, key: string, byDefault = false): boolean =>
  parseBoolean(config[key] ?? '') ?? byDefault;

/** Without the settings, Berth assumes the worst. */
export function traitsOfCilium(config: CiliumConfig | undefined): CiliumTraits {
  if (!config) return { replacesKubeProxy: true, bypassesNetfilter: true };
  const replacement = config['kube-proxy-replacement'] ?? 'false';
  const replacesKubeProxy = parseBoolean(replacement) !== false || isOn(config, 'enable-node-port');
  const masqueradesInNetfilter = isOn(config, 'enable-ipv4-masquerade', true) && !isOn(config, 'enable-bpf-masquerade');
  const routesByItself = replacesKubeProxy && !masqueradesInNetfilter && !isOn(config, 'enable-host-legacy-routing');
  const bypassesNetfilter =
    routesByItself ||
    isOn(config, 'install-no-conntrack-iptables-rules') ||
    (config['datapath-mode'] ?? 'veth') !== 'veth';
  return { replacesKubeProxy, bypassesNetfilter };
}
