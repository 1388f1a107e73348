// Three hosts that forward one direct Service with no cluster, so that each can be given a view of its own. They are its pods too.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { expect } from 'chai';
import { planTable } from '../../operator/core/forwarding/slot-table.ts';
import { afterwards } from '../lab/afterwards.ts';
import { ask, echoCommand, Flow } from '../lab/clients/traffic.ts';
import { ipv4Of, macOf, NODES, ownAddress } from '../lab/cluster/network.ts';
import { until } from '../lab/shell.ts';
import { lab, statusOf, useHost, VIPS } from './fixture.ts';

export const vips = VIPS.map(({ text }) => text);
export const ALL = { n1: 'Ready', n2: 'Ready', n3: 'Ready' };
export const enterBy = (node) =>
  lab.ip('client', ...vips.map((vip) => `route replace ${vip} via ${ownAddress(node, vip)}`));

const hosts = {};
let lastTable;

/** Plans the next table from each node's state: ready, or one of a backend's. A node that is left out still runs its pod. */
export function plan(states, { hasEnded = () => false, inherits = false } = {}) {
  const nodes = Object.entries(states).map(([name, state]) => ({
    name,
    weight: Number(state === 'Ready'),
    pods: [name],
  }));
  return (lastTable = planTable(nodes, { before: lastTable, hasEnded, inherits }));
}

export function viewOf(states, table, forwarding = {}) {
  const onNodes = (nodes) => nodes.flatMap((node) => vips.map((vip) => ({ node, via: ownAddress(node, vip) })));
  const backends = onNodes(Object.keys(states)).map(({ node, via }) => ({
    id: node,
    address: via,
    via,
    node,
    state: states[node] === 'Ready' ? undefined : states[node],
  }));
  const former = new Set(table?.holders.flatMap(({ node }) => (states[node] ? [] : node)));
  return statusOf(80, backends, {
    listeners: [{ name: 'main', protocol: 'TCPUDP', port: 80, targetPort: 7778 }],
    forwarding: { mode: 'Direct', seed: 7, ...forwarding },
    isService: true,
    table,
    formerNodes: onNodes([...former]),
  });
}

/** With `restart`, a new agent takes over. With no status either, none does. */
export async function showStatus(status, nodes = NODES, more = {}) {
  for (const node of nodes) hosts[node].send({ status, ...more });
  const answers = await Promise.all(nodes.map((node) => once(hosts[node], 'message')));
  expect(answers.map(([answer]) => answer)).to.deep.equal(nodes.map(() => ({})));
}

/** Shows the nodes the pods' states, with the table that a controller would plan for them. */
export const show = (states, nodes, more) => showStatus(viewOf(states, plan(states)), nodes, more);

export async function open(protocol, count = 20) {
  const flows = vips.flatMap((vip) => Array.from({ length: count }, () => new Flow(protocol, vip, 80)));
  afterwards(() => flows.forEach((flow) => flow.close()));
  const podsNow = async () => (await Promise.all(flows.map((flow) => flow.ask('hello', 10_000)))).map(({ pod }) => pod);
  return { flows, podsNow, pods: await podsNow() };
}

/** How many packets the nodes have sent on after their entry. */
export async function passedOn() {
  const listings = await Promise.all(NODES.map((node) => lab.on(node, ['nft', 'list counters table inet berth'])));
  return [...listings.join().matchAll(/packets (\d+)/g)].reduce((sum, [, packets]) => sum + Number(packets), 0);
}

export async function setSysctls(hostNames, settings) {
  for (const host of hostNames) {
    const before = await lab.on(host, ['sysctl', ...Object.keys(settings)]);
    afterwards(() => lab.on(host, ['sysctl', '-qp-'], { input: before }));
    await lab.on(host, ['sysctl', '-qw', ...Object.entries(settings).map((pair) => pair.join('='))]);
  }
}

export function useDirectHosts() {
  const servers = [];
  useHost();
  before(async () => {
    const macs = await Promise.all(NODES.map((node) => macOf(lab, node)));
    for (const node of NODES) {
      const [command, ...args] = lab.via(node, ['node', '--import=tsx', 'test/node/remote-host.ts', node, ...macs]);
      hosts[node] = spawn(command, args, { stdio: ['ignore', 'inherit', 'inherit', 'ipc'] });
      const named = ['unshare', '--uts', 'sh', '-c', `hostname ${node}; exec "$@"`, 'sh'];
      servers.push(lab.start(`direct-${node}`, node, [...named, ...echoCommand('serve')]));
      await until('an echo server', () => ask('udp', ipv4Of(node), 7779, 'up?', 300));
    }
  });
  beforeEach(async () => {
    lastTable = undefined;
    await enterBy('n1');
    // A client may get an earlier test's port again.
    for (const node of NODES) await lab.on(node, ['conntrack', '-F']);
    await showStatus(statusOf(80, []), NODES, { restart: true });
  });
  after(async () => {
    for (const host of Object.values(hosts)) host.disconnect();
    await Promise.all(Object.values(hosts).map((host) => once(host, 'exit')));
    for (const pid of servers) process.kill(pid);
    for (const node of NODES) await lab.on(node, ['nft', 'flush ruleset']);
    await lab.ip('client', ...vips.map((vip) => `route delete ${vip}`));
  });
}
