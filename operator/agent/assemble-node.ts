import { BgpAnnouncer } from './announce/bgp/bgp-announcer.ts';
import { CombinedAnnouncer } from './announce/combined.ts';
import { L2Announcer } from './announce/l2/l2-announcer.ts';
import { StaticAddresses } from './announce/static-addresses.ts';
import { NftablesDataplane } from './dataplane/nftables-dataplane.ts';
import type { LocalNode, NodeOptions } from './local-node.ts';
import { NodeSync } from './node-sync.ts';

/** Chooses the dataplane and the announcers. */
export function assembleNode(options: NodeOptions): LocalNode {
  const dataplane = new NftablesDataplane(options);
  const { guard } = dataplane;
  const announcer = new CombinedAnnouncer(
    new L2Announcer(options, guard),
    new BgpAnnouncer(options, guard),
    new StaticAddresses(options),
  );
  return new NodeSync(options, dataplane, announcer);
}
