/** The messages for routing rules, and for a table's default route. See linux/fib_rules.h and linux/rtnetlink.h. */
import type { Address, Family } from '../../api/values/address.ts';
import { bytesOf } from './addresses.ts';
import {
  attribute,
  attributesOf,
  NLM_F_CREATE,
  NLM_F_EXCL,
  NLM_F_REPLACE,
  type Message,
  NFPROTO,
  words,
} from './netlink.ts';
import type { NetlinkSocket } from './netlink-socket.ts';
import { RTPROT_KERNEL, RTA_GATEWAY, RTA_OIF, RTA_TABLE, RTN_UNICAST } from './route-fields.ts';

const [RTM_NEWROUTE, RTM_DELROUTE, RTM_NEWRULE, RTM_DELRULE, RTM_GETRULE] = [24, 25, 32, 33, 34];
const [FRA_PRIORITY, FRA_FWMARK, FRA_SUPPRESS_PREFIXLEN] = [6, 10, 14];
const [FRA_TABLE, FRA_FWMASK, FRA_PROTOCOL] = [15, 16, 21];
const [FR_ACT_TO_TBL, RT_SCOPE_NOWHERE, RTNH_F_ONLINK] = [1, 255, 4];
/** Rules and routes are marked RTPROT_KERNEL, as systemd-networkd deletes those of any other protocol. */
const PROTOCOL = RTPROT_KERNEL;

/** Packets with the fwmark `mark` are routed by `table`, if it has a route for them. */
export interface RoutingRule {
  family: Family;
  priority: number;
  mark: number;
  mask: number;
  table: number;
  /** Ignores the table's default route, as `suppress_prefixlength 0` does. */
  withoutDefault?: boolean;
}

export function ruleMessage(verb: 'add' | 'delete', rule: RoutingRule): Message {
  const body = Buffer.concat([
    Buffer.of(NFPROTO[rule.family], 0, 0, 0, 0, 0, 0, FR_ACT_TO_TBL, 0, 0, 0, 0),
    attribute(FRA_PRIORITY, words(rule.priority)),
    attribute(FRA_FWMARK, words(rule.mark)),
    attribute(FRA_FWMASK, words(rule.mask)),
    attribute(FRA_TABLE, words(rule.table)),
    attribute(FRA_PROTOCOL, Buffer.of(PROTOCOL)),
    ...(rule.withoutDefault ? [attribute(FRA_SUPPRESS_PREFIXLEN, words(0))] : []),
  ]);
  return {
    type: verb === 'add' ? RTM_NEWRULE : RTM_DELRULE,
    flags: verb === 'add' ? NLM_F_CREATE | NLM_F_EXCL : 0,
    body,
  };
}

/** Reads the routing rules that match on an fwmark. */
export const readRules = (socket: NetlinkSocket, family: Family): Promise<RoutingRule[]> =>
  socket.dump({ type: RTM_GETRULE, body: words(NFPROTO[family], 0, 0) }, (body) => {
    const attributes = attributesOf(body.subarray(12));
    const read = (type: number): number => attributes[type]?.readUInt32LE() ?? 0;
    const rule = {
      family,
      priority: read(FRA_PRIORITY),
      mark: read(FRA_FWMARK),
      mask: read(FRA_FWMASK),
      table: read(FRA_TABLE),
    };
    return rule.mask ? rule : undefined;
  });

/** Sets a table's default route. It is `onlink`, so the gateway need not be on a subnet of the link. */
export function setDefaultRoute(table: number, link: number, gateway: Address): Message {
  const body = Buffer.concat([
    Buffer.of(NFPROTO[gateway.family], 0, 0, 0, 0, PROTOCOL, 0, RTN_UNICAST, RTNH_F_ONLINK, 0, 0, 0),
    attribute(RTA_TABLE, words(table)),
    attribute(RTA_OIF, words(link)),
    attribute(RTA_GATEWAY, bytesOf(gateway)),
  ]);
  return { type: RTM_NEWROUTE, flags: NLM_F_CREATE | NLM_F_REPLACE, body };
}

export const deleteDefaultRoute = (table: number, family: Family): Message => ({
  type: RTM_DELROUTE,
  body: Buffer.concat([
    Buffer.of(NFPROTO[family], 0, 0, 0, 0, 0, RT_SCOPE_NOWHERE, 0, 0, 0, 0, 0),
    attribute(RTA_TABLE, words(table)),
  ]),
});
