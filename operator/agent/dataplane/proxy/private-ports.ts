import type { Address } from '../../../api/values/address.ts';
import type { Frontend } from './frontends.ts';

/** HAProxy's private ports lie above Linux's ephemeral ports. */
const RANGE = { min: 61_000, max: 65_535 };

/** HAProxy listens on the VIP at `to`, since the listener's own port may be taken on the host. */
export interface Redirect {
  vip: Address;
  port: number;
  to: number;
}

/** HAProxy's private port for each listener, by `address port`. */
export type PrivatePorts = Record<string, number>;

export const listenerKey = (vip: Address, port: number): string => `${vip.text} ${port}`;

export const redirectsOf = (frontends: Frontend[], ports: PrivatePorts): Redirect[] =>
  frontends.flatMap(({ vip, listeners }) =>
    listeners.flatMap(({ port }) => {
      const to = ports[listenerKey(vip, port)];
      return to ? { vip, port, to } : [];
    }),
  );

/**
 * Assigns private ports. A listener keeps its port, and a new one never gets a port that the rules in force lead to, as
 * HAProxy and nftables do not change at the same moment. `busy` are the host's ports with a wildcard listener.
 */
export function assignPorts(frontends: Frontend[], before: PrivatePorts, busy: ReadonlySet<number>): PrivatePorts {
  const taken = new Set(Object.entries(before).map(([key, port]) => `${key.split(' ')[0]} ${port}`));
  const ports: PrivatePorts = {};
  for (const { vip, listeners } of frontends) {
    let next = RANGE.min;
    for (const { port } of listeners) {
      while (busy.has(next) || taken.has(listenerKey(vip, next))) next++;
      const chosen = before[listenerKey(vip, port)] ?? next;
      if (chosen > RANGE.max) continue;
      ports[listenerKey(vip, port)] = chosen;
      taken.add(listenerKey(vip, chosen));
    }
  }
  return ports;
}
