/** The control plane's address, which static pods hold. Services may have its other ports. */
import type { Pod } from '../../api/kubernetes.ts';
import { Annotation } from '../../api/names.ts';
import { type Address, parseAddresses } from '../../api/values/address.ts';
import { parseList, parsePort } from '../../api/values/text.ts';

export interface StaticAddress {
  address: Address;
  /** The control plane's ports. Absent if some pod does not list them, as it is of an earlier release or uses BGP. */
  ports?: number[];
  nodes: string[];
}

/** The control plane's addresses by their text, read from the static pods' mirror pods. */
export function staticAddressesOf(pods: Pod[]): Map<string, StaticAddress> {
  const found = new Map<string, StaticAddress>();
  for (const { metadata, spec } of pods) {
    const own = parseList(metadata.annotations?.[Annotation.staticPorts]).flatMap((text) => parsePort(text) ?? []);
    for (const address of parseAddresses(parseList(metadata.annotations?.[Annotation.staticAddresses]))) {
      const { ports, nodes } = found.get(address.text) ?? { ports: [], nodes: [] };
      found.set(address.text, {
        address,
        ports: ports && own.length > 0 ? [...new Set([...ports, ...own])].sort((a, b) => a - b) : undefined,
        nodes: [...nodes, spec.nodeName ?? ''].sort(),
      });
    }
  }
  return found;
}
