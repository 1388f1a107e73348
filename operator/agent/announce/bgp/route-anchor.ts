import { type Address, addressOf, type Family, parseAddress } from '../../../api/values/address.ts';
import { ANCHOR_SLACK_SECONDS } from '../../../core/bgp/timings.ts';
import type { GuardExpiry } from '../../dataplane/guard.ts';
import { changeAddresses, LOOPBACK } from '../../linux/addresses.ts';
import { NETLINK_ROUTE } from '../../linux/netlink.ts';
import { NetlinkSocket } from '../../linux/netlink-socket.ts';
import type { NodeSettings } from '../../local-node.ts';

export const anchorAddressOf = ({ isStatic }: Pick<NodeSettings, 'isStatic'>): Address =>
  parseAddress(isStatic ? '169.254.77.2' : '169.254.77.0')!;

/**
 * An address on `lo` that every route of BIRD depends on. It never lasts longer than the guard, so when the agent dies,
 * the kernel removes it and BIRD withdraws the routes.
 */
export class RouteAnchor {
  /** The first address of a /31. The second is `nextHop`, through which BIRD resolves every route. */
  readonly address: Address;
  readonly nextHop: Address;
  readonly #lifetimeSeconds: number;
  readonly #expiry: GuardExpiry;
  readonly #socket = new NetlinkSocket(NETLINK_ROUTE);
  #mayExist = true;

  constructor({ timings, isStatic }: NodeSettings, expiry: GuardExpiry) {
    this.address = anchorAddressOf({ isStatic });
    this.nextHop = addressOf('IPv4', this.address.value + 1n);
    this.#lifetimeSeconds = timings.lifetimeSeconds;
    this.#expiry = expiry;
  }

  /**
   * Renews the address, or removes it if `families`, the families that have routes, is empty. Returns the kernel's
   * error if a renewal fails.
   */
  async renew(families: Family[]): Promise<string | undefined> {
    const guarded = families.map((family) => this.#expiry.secondsLeft(family) - ANCHOR_SLACK_SECONDS);
    const seconds = Math.floor(Math.min(this.#lifetimeSeconds, ...guarded));
    const isWanted = families.length > 0;
    if (isWanted ? seconds < 1 : !this.#mayExist) return undefined;
    this.#mayExist = isWanted;
    const verb = isWanted ? 'replace' : 'delete';
    const change = { verb, address: this.address, link: LOOPBACK, prefixLength: 31, hostScope: true } as const;
    const refusals = await changeAddresses(this.#socket, [change], seconds, () => undefined);
    return isWanted ? refusals.get(change)?.message : undefined;
  }
}
