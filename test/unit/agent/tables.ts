// The contents of the nftables tables for some claims, worked out as in an agent.
import { HandoverDemand } from '../../../operator/agent/dataplane/firewall/handover/demand.ts';
import { ListenerRules } from '../../../operator/agent/dataplane/firewall/listener-rules.ts';
import { forwardingOf } from '../../../operator/agent/dataplane/listeners.ts';
import { Edits, noContents } from '../../../operator/agent/linux/nftables/table.ts';

export const HOST = {
  addresses: [],
  links: [{ index: 2, name: 'eth0', mac: '02:00:00:00:00:01', addresses: [] }],
  sharedLinks: [2],
  peerMacs: [],
};

/** A node that has one link and a complete kernel. `commit` returns the edits of the IPv4 table, and applies them. */
export function startTables() {
  const byTable = (make) => Object.fromEntries(['IPv4', 'IPv6', 'inet', 'netdev'].map((table) => [table, make()]));
  const [edits, refused] = [byTable(() => new Edits()), byTable(() => new Map())];
  const rules = new ListenerRules(
    { editsOf: (table) => edits[table], refused, demand: new HandoverDemand() },
    () => {},
  );
  const contents = noContents();
  rules.setHost(HOST);
  const set = (claim, status, around) =>
    rules.setClaim(claim, status && forwardingOf(claim, status, 'n1', around).listeners);
  const commit = () => {
    rules.finish(true);
    const taken = edits.IPv4.take();
    taken.applyTo(contents);
    return taken;
  };
  return { rules, contents, set, commit };
}

export function tableOf(statuses, redirects = []) {
  const { rules, contents, set, commit } = startTables();
  statuses.forEach((status, index) => set(`${index}`, status));
  rules.setRedirects(redirects);
  commit();
  return contents;
}
