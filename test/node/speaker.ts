// An agent's node side with the real BIRD, on the kernel of the lab's host "client". The test is its source.
import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { BgpAnnouncer } from '../../operator/agent/announce/bgp/bgp-announcer.ts';
import { NftablesDataplane } from '../../operator/agent/dataplane/nftables-dataplane.ts';
import { NodeSync } from '../../operator/agent/node-sync.ts';
import { DesiredState, noContents, OWN_NODE } from '../../operator/agent/state/desired-state.ts';
import { SavedState } from '../../operator/agent/state/saved-state.ts';
import { parseAddress } from '../../operator/api/values/address.ts';
import { DEFAULT_TIMINGS } from '../../operator/core/l2/timings.ts';
import { afterwards } from '../lab/afterwards.ts';
import { ipv4Of, ipv6Of } from '../lab/cluster/network.ts';
import { ASN, Daemons } from '../lab/cluster/router.ts';
import { run, until } from '../lab/shell.ts';
import { lab, log } from './fixture.ts';

export const OWN = [ipv4Of('client'), ipv6Of('client')];
export const ROUTED = ['203.0.113.1', '2001:db8:f::1'];

export class Speaker {
  state = new DesiredState();
  folder = mkdtempSync(join(lab.folder, 'agent-'));
  bird = new Daemons(lab, 'client', 'bird', join(this.folder, 'bgp'));

  async start({ lifetimeSeconds = 30, addresses = OWN, isStatic = false } = {}) {
    this.isStatic = isStatic;
    this.timings = { ...DEFAULT_TIMINGS, lifetimeSeconds };
    this.state.replace({ ...noContents(), self: new Map([[OWN_NODE, { labels: {}, addresses }]]) });
    await this.startAgent();
    afterwards(async () => {
      this.stopAgent();
      await this.bird.stop();
      await run(['ip', 'address', 'flush', 'dev', 'lo', 'deprecated']);
    });
    return this;
  }

  /** A new agent knows what the last one did. */
  async startAgent() {
    const [known, hooks] = [this.state.contents, { onProgress() {}, onAddressChange() {} }];
    const settings = {
      nodeName: 'here',
      timings: this.timings,
      isStatic: this.isStatic,
    };
    [this.state, this.stopping] = [new DesiredState(), new AbortController()];
    const options = { settings, state: this.state, saved: new SavedState(this.folder), hooks, log };
    const dataplane = new NftablesDataplane(options);
    this.node = new NodeSync(options, dataplane, new BgpAnnouncer(options, dataplane.guard));
    await this.node.start(this.stopping.signal);
    this.state.replace(known);
  }

  stopAgent() {
    this.stopping.abort();
  }

  async startBird() {
    await until('a configuration', () => run(['test', '-e', join(this.bird.folder, 'bird.conf')]), 10_000);
    return this.bird.launch('/usr/sbin/bird', '-f', '-R', '-c', 'bird.conf', '-s', 'bird.ctl');
  }

  birdc(...command) {
    return this.bird.run('/usr/sbin/birdc', '-s', 'bird.ctl', ...command);
  }

  setPeer(name, spec, password) {
    this.state.set('routers', name, spec && { spec: { asn: ASN.router, localAsn: ASN.nodes, ...spec }, password });
  }

  announce(text, routes = [{}], more = {}) {
    const vip = { address: parseAddress(text), id: text, prefixLength: 32, nodes: ['here'], epoch: 0, isHeld: true };
    this.state.set('vips', text, { ...vip, announce: ['BGP'], routing: { routes }, ...more });
    this.state.set('claims', text, { addresses: [{ address: text }] });
  }

  withdraw(text) {
    this.state.set('vips', text, undefined);
  }

  /** Waits until the report of a session has these fields. A pattern is looked for in the cause. */
  reports(peer, fields) {
    const check = () => {
      const session = this.node.report().sessions?.find((each) => each.peer === peer);
      if (fields instanceof RegExp) expect(session?.cause).to.match(fields);
      else expect(session, JSON.stringify(session)).to.deep.include(fields);
      return session;
    };
    return until(`a report on ${peer}`, check, 30_000);
  }
}
