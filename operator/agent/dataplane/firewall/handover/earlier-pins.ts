/**
 * Migrates the UDP pins of release 0.2.0, which keeps them in each family's table, with the same keys and a node's
 * address as the value.
 */
import { markOf } from './hop-marks.ts';
import { addressFrom } from '../../../linux/addresses.ts';
import type { NetlinkSocket } from '../../../linux/netlink-socket.ts';
import { readDynamic } from '../../../linux/nftables/dynamic-sets.ts';
import { type Element, Type } from '../../../linux/nftables/sets.ts';
import type { Schema } from '../../../linux/nftables/table.ts';

export async function readEarlierPins(socket: NetlinkSocket, familyTable: Schema): Promise<Element[]> {
  const pins = await readDynamic(socket, familyTable, 'pins', () => true);
  return pins.map(([key, via, left]) => [key, Type.mark.encode(markOf(addressFrom(Buffer.from(via, 'latin1')))), left]);
}
