/** Release 0.2.0 has the pins of UDP flows in each family's table, with a node's address as the value. The keys are the same. */
import { markOf } from '../agent/dataplane/firewall/handover/hop-marks.ts';
import { addressFrom } from '../agent/linux/addresses.ts';
import type { NetlinkSocket } from '../agent/linux/netlink-socket.ts';
import { readDynamic } from '../agent/linux/nftables/dynamic-sets.ts';
import { type Element, Type } from '../agent/linux/nftables/sets.ts';
import type { Schema } from '../agent/linux/nftables/table.ts';

export async function readEarlierPins(socket: NetlinkSocket, familyTable: Schema): Promise<Element[]> {
  const pins = await readDynamic(socket, familyTable, 'pins', () => true);
  return pins.map(([key, via, left]) => [key, Type.mark.encode(markOf(addressFrom(Buffer.from(via, 'latin1')))), left]);
}
