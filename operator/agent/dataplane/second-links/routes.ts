/** Berth's routing rules and tables. Each second link has a table with one default route. */
import { type Address, type Family } from '../../../api/values/address.ts';
import type { Message } from '../../linux/netlink.ts';
import type { NetlinkSocket } from '../../linux/netlink-socket.ts';
import {
  deleteDefaultRoute,
  readRules,
  type RoutingRule,
  ruleMessage,
  setDefaultRoute,
} from '../../linux/policy-routing.ts';
import { CILIUM_IDENTITY, LINK_NUMBERS, MARK, markOfLink } from '../marks.ts';
import { RT_TABLE_MAIN } from '../../linux/route-fields.ts';

/** The routing rules' priority, ahead of the main table's 32766. */
const PRIORITY = 9642;
const FIRST_TABLE = 964_200;

export interface ReplyRoute {
  number: number;
  index: number;
  gateway?: Address;
  /** With no gateway, the route that an earlier agent has left stays. */
  keeps?: boolean;
}

const linkRule = (family: Family, number: number): RoutingRule => ({
  family,
  priority: PRIORITY + 1,
  mark: markOfLink(number),
  mask: MARK.link | CILIUM_IDENTITY,
  table: FIRST_TABLE + number,
});

const mainRule = (family: Family): RoutingRule => ({
  family,
  priority: PRIORITY,
  mark: MARK.unlessRouted,
  mask: MARK.unlessRouted | CILIUM_IDENTITY,
  table: RT_TABLE_MAIN,
  withoutDefault: true,
});

/** Makes this agent's routing rules and routes match `routes`. Tries all changes, then throws the first error. */
export async function writeReplyRoutes(
  socket: NetlinkSocket,
  family: Family,
  routes: ReplyRoute[],
  isStatic: boolean,
): Promise<void> {
  const present = await readRules(socket, family);
  // An earlier release's rules have another mask.
  const versionsOf = ({ priority, mark, table }: RoutingRule): RoutingRule[] =>
    present.filter((each) => each.priority === priority && each.mark === mark && each.table === table);
  const has = (rule: RoutingRule): boolean => versionsOf(rule).length > 0;
  const messages: Message[] = [];
  const keep = (rule: RoutingRule, isWanted: boolean): void => {
    const masks = versionsOf(rule).map(({ mask }) => mask);
    if (isWanted && !masks.includes(rule.mask)) messages.push(ruleMessage('add', rule));
    for (const mask of masks)
      if (!isWanted || mask !== rule.mask) messages.push(ruleMessage('delete', { ...rule, mask }));
  };
  // Only egress needs the main table's rule, and a static agent has no egress.
  const main = mainRule(family);
  if (!isStatic)
    keep(
      main,
      routes.some(({ gateway, keeps }) => gateway ?? (keeps && has(main))),
    );
  for (const number of LINK_NUMBERS[isStatic ? 'static' : 'cluster']) {
    const [route, rule] = [routes.find((each) => each.number === number), linkRule(family, number)];
    if (route?.gateway) messages.push(setDefaultRoute(rule.table, route.index, route.gateway));
    else if (route?.keeps) continue;
    else if (has(rule)) messages.push(deleteDefaultRoute(rule.table, family));
    keep(rule, !!route?.gateway);
  }
  // ESRCH is harmless: the kernel deletes a route itself when its link goes down.
  const refusal = [...(await socket.send(messages)).values()].find(({ code }) => code !== 'ESRCH');
  if (refusal) throw new Error(`the kernel refuses a route for replies: ${refusal.message}`);
}
