// The layer 2 thread by itself, as when the rest of the agent is too busy to tell it anything.
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { expect } from 'chai';
import { connect } from '../../operator/agent/announce/l2/messages.ts';
import { byFamily } from '../../operator/agent/derived/heartbeat-addresses.ts';
import { GuardExpiry } from '../../operator/agent/dataplane/guard.ts';
import { hostLength, parseAddress } from '../../operator/api/values/address.ts';
import { DEFAULT_TIMINGS } from '../../operator/core/l2/timings.ts';
import { afterwards } from '../lab/afterwards.ts';
import { ipv4Of, ipv6Of, macOf } from '../lab/cluster/network.ts';
import { until } from '../lab/shell.ts';
import { lab, linkNamed, useHost, VIPS } from './fixture.ts';

const LINK = 'standby0';
const OWN = ['192.0.2.77', '2001:db8::77'].map(parseAddress);

/** What docs/failover-protocol.md says of the answer, for a holder that runs no agent. */
const ANSWER = `table inet holder {
  chain answer {
    type filter hook prerouting priority -300
    tcp sport 9642 tcp dport 9 tcp flags syn fib daddr type local tcp sport set 9 tcp dport set 9642 reject with tcp reset
  }
}`;

/** Watches the VIPs that n1 holds. Returns the addresses that it has taken so far. */
async function startStandby() {
  const expiry = new GuardExpiry();
  for (const { family } of VIPS) expiry.set(family, 600);
  const workerData = {
    nodeName: 'here',
    timings: DEFAULT_TIMINGS,
    heartbeatPort: 9642,
    epochs: new Map(),
    answerers: [],
    expiry: expiry.memory,
  };
  const worker = new Worker('./dist/l2-thread.cjs', { workerData, execArgv: [] });
  afterwards(() => worker.terminate());
  const [seen, taken] = [new Set(), []];
  const tell = ({ address }, { is }) => (is === 'added' ? taken.push(address.text) : seen.add(address.text));
  let answerers = [];
  const saveAnswerers = (keys) => (answerers = keys);
  const thread = connect(worker, { tell, saveAnswerers, hold() {}, release() {}, saveEpochs() {}, warn() {} }, []);

  const [{ index, mac }, holder] = [await linkNamed(LINK), await macOf(lab, 'n1')];
  const [own, theirs] = [byFamily(OWN), byFamily([ipv4Of('n1'), ipv6Of('n1')].map(parseAddress))];
  const nodeByMac = new Map([[holder, 'n1']]);
  const nodes = new Map([['n1', { mac: holder, heartbeatAt: theirs, arpAt: theirs }]]);
  const neighbours = { mac, ownAddresses: OWN, subnetEnds: [], gateways: [], nodeByMac, nodes, backendFamilies: [] };
  const terms = { link: index, nodes: ['n1', 'here'], epoch: 0, reportedEpoch: 0, isPrepared: true };
  await thread.update({
    vips: new Map(
      VIPS.map((address) => [
        address.text,
        { ...terms, address, id: address.text, prefixLength: hostLength(address.family) },
      ]),
    ),
    network: {
      links: [{ index, mac, sources: own, senders: own }],
      nodeByMac,
      ownMacs: [mac],
      aliases: new Map(),
      neighbours: new Map([[index, neighbours]]),
    },
  });
  await until('the holder to be found', () => seen.size === VIPS.length);
  await until('its answers', () => answerers.filter((key) => key.includes('holder')).length === VIPS.length);
  return taken;
}

describe('a standby', () => {
  useHost();
  const withdraw = () => lab.ip('n1', 'address flush dev eth0 deprecated');
  const dropRule = () => lab.on('n1', ['nft', 'flush ruleset']);

  beforeEach(async () => {
    await lab.ip('client', `link add ${LINK} link eth0 up type macvlan`);
    afterwards(() => lab.ip('client', `link delete ${LINK}`));
    await lab.ip('client', ...OWN.map(({ text }) => `address add ${text} dev ${LINK} nodad`));
    await lab.ip('n1', ...VIPS.map(({ text }) => `address add ${text} dev eth0 preferred_lft 0 nodad`));
    // The standby's host has a second interface on the subnet, which would answer ARP too.
    const standby = await macOf(lab, 'client', LINK);
    await lab.ip('n1', ...OWN.map(({ text }) => `neighbour replace ${text} lladdr ${standby} dev eth0 nud reachable`));
    await lab.on('n1', ['nft', '-f', '-'], { input: ANSWER });
    afterwards(() => withdraw().then(dropRule));
  });

  it('goes on hearing the holder when its own link gets a new MAC, and takes over once the address has gone', async () => {
    const taken = await startStandby();
    await lab.ip('client', `link set ${LINK} address 02:00:00:00:77:77`);
    await sleep(1500);
    expect(taken).to.deep.equal([]);

    await withdraw();
    await until('the takeover', () => taken.length === VIPS.length);
  });

  it('does not take the reset of a closed port for an answer', async () => {
    const taken = await startStandby();
    await dropRule();
    await until('the takeover', () => taken.length === VIPS.length);
  });
});
