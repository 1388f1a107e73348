/** Checks Cilium's release and settings for what is known to clash with Berth. */
import { usesL2 } from '../../api/bgp.ts';
import { Kinds } from '../../api/kinds.ts';
import type { Workload } from '../../api/kubernetes.ts';
import { SYSTEM_NAMESPACE } from '../../api/names.ts';
import { parseRange } from '../../api/values/address.ts';
import { someOf } from '../../api/values/text.ts';
import { isOlder, numbersOf, OLDEST } from '../../api/versions.ts';
import { CILIUM_CONFIG, isOn, traitsOfCilium } from '../../core/forwarding/cilium.ts';
import type { Connection } from '../connection.ts';
import { flagOf } from '../installation.ts';
import type { Check } from '../output.ts';
import type { Snapshot } from '../snapshot.ts';

const IMAGE = /(?:^|[/-])cilium[:@](.*)/;
/** The Cilium release that lacks support for `ipMode`, although 1.17 has it. */
const WITHOUT_IP_MODE = '1.18.0';
const PRIVATE = ['10.0.0.0/8', '100.64.0.0/10', '172.16.0.0/12', '192.168.0.0/16'].map((text) => parseRange(text)!);

const imageOf = ({ spec }: Workload): string | undefined =>
  spec.template.spec.containers.find(({ image }) => IMAGE.test(image))?.image;

/** The pools that put a public IPv4 address on an interface. */
const publicPools = ({ inventory }: Snapshot): string[] =>
  inventory.pools.all.flatMap(({ name, spec, ranges }) =>
    usesL2(spec) && ranges.IPv4.some(({ first }) => !PRIVATE.some((each) => each.first <= first && first <= each.last))
      ? name
      : [],
  );

export async function checkCilium(
  connection: Connection,
  snapshot: Snapshot,
  daemonSets: Workload[],
  agents: Workload | undefined,
): Promise<Check[]> {
  const [name, cilium] = ['Cilium', daemonSets.find(imageOf)];
  if (!cilium) return [];
  const { namespace } = cilium.metadata;
  const config = (await connection.get(Kinds.configMap, { namespace, name: CILIUM_CONFIG }))?.data;
  const version = numbersOf(IMAGE.exec(imageOf(cilium)!)![1]!);
  const { replacesKubeProxy } = traitsOfCilium(config);
  const pools = publicPools(snapshot);
  const findings: [holds: unknown, message: string, fix: string][] = [
    [
      namespace !== (flagOf(agents, 'cilium-namespace') ?? SYSTEM_NAMESPACE),
      'the agents cannot read its settings, and so refuse direct forwarding and egress',
      `set agent.ciliumNamespace=${namespace} in Berth's chart`,
    ],
    [
      replacesKubeProxy && version && (isOlder(version, OLDEST.cilium) || version === WITHOUT_IP_MODE),
      `${version} ignores ipMode: Proxy, so it takes packets past HAProxy and the rules for clients`,
      `upgrade Cilium to ${OLDEST.cilium} or later, other than ${WITHOUT_IP_MODE}`,
    ],
    [
      config &&
        replacesKubeProxy &&
        !isOlder(version ?? '1.19', '1.19') &&
        config['default-lb-service-ipam'] !== 'none' &&
        isOn(config, 'bpf-lb-enable-wildcard-entries', true),
      "it drops the other ports of an address that it forwards, which hits shared addresses, egress and Berth's heartbeats",
      "set defaultLBServiceIPAM=none in Cilium's chart",
    ],
    [
      config && isOn(config, 'enable-bpf-masquerade') && pools[0],
      `it may pick a public address of pool ${someOf(pools)} as the source of the pods' connections`,
      "set bpf.masquerade=false in Cilium's chart, or announce that pool by BGP alone",
    ],
  ];
  const warnings = findings.flatMap(([holds, message, fix]): Check[] =>
    holds ? [{ name, level: 'warning', message, fix }] : [],
  );
  if (!config) warnings.push({ name, level: 'skipped', message: `${namespace}/${CILIUM_CONFIG} cannot be read` });
  return warnings.length > 0 ? warnings : [{ name, level: 'ok', message: 'no setting is known to clash' }];
}
