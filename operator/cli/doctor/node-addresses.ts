/** Finds software that autodetects a node's address and has picked a VIP by mistake. */
import type { Node } from '../../api/kubernetes.ts';
import { parsePrefixed } from '../../api/values/address.ts';
import { someOf, tidy } from '../../api/values/text.ts';
import type { Check } from '../output.ts';
import type { Snapshot } from '../snapshot.ts';

interface Picker {
  name: string;
  picks: (node: Node) => string[];
  fix: string;
}

const annotated =
  (...keys: string[]): Picker['picks'] =>
  ({ metadata }) =>
    keys.flatMap((key) => metadata.annotations?.[key] ?? []);

const PICKERS: Picker[] = [
  {
    name: 'the kubelet',
    picks: ({ status }) => status?.addresses?.map(({ address }) => address) ?? [],
    fix: "start that node's kubelet, k3s or RKE2 with --node-ip, or on Talos set machine.kubelet.nodeIP.validSubnets",
  },
  {
    name: 'Calico',
    picks: annotated('projectcalico.org/IPv4Address', 'projectcalico.org/IPv6Address'),
    fix: "set Calico's IP_AUTODETECTION_METHOD and IP6_AUTODETECTION_METHOD to kubernetes-internal-ip",
  },
  {
    name: 'flannel',
    picks: annotated('flannel.alpha.coreos.com/public-ip', 'flannel.alpha.coreos.com/public-ipv6'),
    fix: "give flannel the node's own address by the annotation flannel.alpha.coreos.com/node-public-ip or node-public-ipv6",
  },
];

export function checkNodeAddresses(snapshot: Snapshot): Check {
  const name = 'Node addresses';
  const found = snapshot.nodes.flatMap((node) =>
    PICKERS.flatMap(({ name: picker, picks, fix }) =>
      picks(node)
        .flatMap((text) => parsePrefixed(text)?.address ?? [])
        .filter((address) => snapshot.bindingOf(address))
        .map(({ text }) => ({
          fix,
          what: `${picker} on ${node.metadata.name} takes the VIP ${text} for the node's own`,
        })),
    ),
  );
  if (found.length === 0) return { name, level: 'ok', message: 'none is a VIP' };
  const fix = tidy(found.map((each) => each.fix)).join('; ');
  return { name, level: 'problem', message: someOf(found.map(({ what }) => what)), fix };
}
