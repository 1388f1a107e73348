import {
  type Address,
  addressOf,
  contains,
  hostLength,
  parsePrefixed,
  type Prefixed,
  subnetOf,
} from '../../api/values/address.ts';
import type { Link } from '../../api/agent-report.ts';

/** A node's addresses from its Node object, and its links if its agent has reported them. */
export interface NodeNetwork {
  name: string;
  addresses: Address[];
  links: Link[];
}

/** The addresses that the network itself needs, and that no pool may hand out. */
export class ClusterNetwork {
  readonly #reserved = new Map<string, { address: Address; why: string }>();
  readonly #ofNodes = new Set<string>();
  readonly #subnets: Prefixed[];
  /** Guesses, until an agent reports the real gateways. They are never picked, but a claim may keep or name one. */
  readonly likelyGateways = new Set<bigint>();

  /** `poolEntries` help to guess the subnets while no agent has reported them. */
  constructor(
    nodes: readonly NodeNetwork[],
    poolEntries: readonly string[] = [],
    taken: { staticVips?: Address[]; routers?: Address[]; gateways?: Address[] } = {},
  ) {
    // A host-length address that Kubernetes does not list is most likely a VIP of the previous load balancer.
    const onLinks = ({ links }: NodeNetwork): Prefixed[] =>
      links.flatMap(({ addresses }) => addresses).filter((own) => own.prefixLength !== hostLength(own.address.family));
    const keyOf = (own: Prefixed): string => `${subnetOf(own).first}/${own.prefixLength}`;
    this.#subnets = [...new Map(nodes.flatMap(onLinks).map((own) => [keyOf(own), own])).values()];
    const listed = nodes.flatMap(({ addresses }) => addresses);
    const reported = nodes.some(({ links }) => links.length > 0);
    for (const subnet of this.#subnets.length > 0 ? this.#subnets : likelySubnets(listed, poolEntries)) {
      const { family, first, last } = subnetOf(subnet);
      if (last - first < 2n) continue;
      this.#reserve(addressOf(family, first), "the subnet's network address");
      if (family === 'IPv4') this.#reserve(addressOf(family, last), "the subnet's broadcast address");
      if (!reported) this.likelyGateways.add(first + 1n);
      if (!reported && family === 'IPv4') this.likelyGateways.add(last - 1n);
    }
    for (const { links } of nodes)
      for (const address of links.flatMap(({ gateways }) => gateways)) this.#reserve(address, "the nodes' gateway");
    for (const address of taken.gateways ?? []) this.#reserve(address, "a pool's gateway");
    for (const address of taken.routers ?? []) this.#reserve(address, "a BgpPeer's address");
    for (const address of taken.staticVips ?? []) this.#reserve(address, "the control plane's address");
    for (const node of nodes) {
      const own = [...node.addresses, ...onLinks(node).map(({ address }) => address)];
      for (const address of own) this.#reserve(address, `an address of node ${node.name}`);
      for (const { text } of own) this.#ofNodes.add(text);
    }
  }

  get reserved(): Address[] {
    return [...this.#reserved.values()].map(({ address }) => address);
  }

  whyReserved(address: Address): string | undefined {
    return this.#reserved.get(address.text)?.why;
  }

  isOfNode({ text }: Address): boolean {
    return this.#ofNodes.has(text);
  }

  /** The prefix length of the nodes' interfaces on the address's subnet. */
  prefixLengthAt(address: Address): number | undefined {
    return this.#subnets.find((subnet) => contains(subnetOf(subnet), address))?.prefixLength;
  }

  #reserve(address: Address, why: string): void {
    this.#reserved.set(address.text, { address, why });
  }
}

function likelySubnets(nodeAddresses: Address[], poolEntries: readonly string[]): Prefixed[] {
  const usual = nodeAddresses.map((address) => ({ address, prefixLength: address.family === 'IPv4' ? 24 : 64 }));
  const aroundNodes = poolEntries
    .flatMap((entry) => parsePrefixed(entry) ?? [])
    .filter((cidr) => {
      const range = subnetOf(cidr);
      return nodeAddresses.some((address) => contains(range, address));
    });
  return [...usual, ...aroundNodes];
}
