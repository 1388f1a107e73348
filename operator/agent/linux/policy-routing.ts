/** The messages for routing rules, and for the default route of a table. The attributes are those of linux/fib_rules.h. */
import type { Address, Family } from '../../api/values/address.ts';
import { bytesOf } from './addresses.ts';
import { attribute, attributesOf, Flag, type Message, NFPROTO, words } from './netlink.ts';
import type { NetlinkSocket } from './netlink-socket.ts';
import { MADE_BY, RTA, UNICAST } from './route-fields.ts';

const RTM = { addRoute: 24, deleteRoute: 25, add: 32, delete: 33, list: 34 };
const FRA = { priority: 6, mark: 10, suppressUpTo: 14, table: 15, mask: 16, maker: 21 };
const [TO_TABLE, ANY_SCOPE, ON_LINK] = [1, 255, 4];
/** systemd-networkd deletes the rules and routes of every other maker. */
const MAKER = MADE_BY.kernel;

/** Packets with this mark are routed by that table, if it has a route for them. */
export interface RoutingRule {
  family: Family;
  priority: number;
  mark: number;
  mask: number;
  table: number;
  /** The table's default route does not count. */
  withoutDefault?: boolean;
}

export function ruleMessage(verb: 'add' | 'delete', rule: RoutingRule): Message {
  const body = Buffer.concat([
    Buffer.of(NFPROTO[rule.family], 0, 0, 0, 0, 0, 0, TO_TABLE, 0, 0, 0, 0),
    ...(['priority', 'mark', 'mask', 'table'] as const).map((field) => attribute(FRA[field], words(rule[field]))),
    attribute(FRA.maker, Buffer.of(MAKER)),
    ...(rule.withoutDefault ? [attribute(FRA.suppressUpTo, words(0))] : []),
  ]);
  return { type: RTM[verb], flags: verb === 'add' ? Flag.create | Flag.exclusive : 0, body };
}

/** Those that go by a mark. */
export const readRules = (socket: NetlinkSocket, family: Family): Promise<RoutingRule[]> =>
  socket.dump({ type: RTM.list, body: words(NFPROTO[family], 0, 0) }, (body) => {
    const attributes = attributesOf(body.subarray(12));
    const read = (field: keyof typeof FRA): number => attributes[FRA[field]]?.readUInt32LE() ?? 0;
    const rule = { family, priority: read('priority'), mark: read('mark'), mask: read('mask'), table: read('table') };
    return rule.mask ? rule : undefined;
  });

/** The gateway need not be on a subnet of the link. */
export function setDefaultRoute(table: number, link: number, gateway: Address): Message {
  const body = Buffer.concat([
    Buffer.of(NFPROTO[gateway.family], 0, 0, 0, 0, MAKER, 0, UNICAST, ON_LINK, 0, 0, 0),
    attribute(RTA.table, words(table)),
    attribute(RTA.link, words(link)),
    attribute(RTA.gateway, bytesOf(gateway)),
  ]);
  return { type: RTM.addRoute, flags: Flag.create | Flag.replace, body };
}

export const deleteDefaultRoute = (table: number, family: Family): Message => ({
  type: RTM.deleteRoute,
  body: Buffer.concat([
    Buffer.of(NFPROTO[family], 0, 0, 0, 0, 0, ANY_SCOPE, 0, 0, 0, 0, 0),
    attribute(RTA.table, words(table)),
  ]),
});
