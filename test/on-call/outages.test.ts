// For each outage, one command names the cause, and an alert fires. Each has Services of its own name, as alerts linger.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { openFlows } from '../e2e/backends.ts';
import { api, BEHIND_N3, lab, onlyOn, serve, setForwarding, useCluster } from '../e2e/fixture.ts';
import { asData, berth, explained } from '../lab/clients/cli.ts';
import { ipv4Of, cut, mend } from '../lab/cluster/network.ts';
import { dashboardQueries } from '../lab/dashboard.ts';
import { until } from '../lab/shell.ts';
import { filterIn, keepConnecting, takeBridgeDown } from '../traffic/faults.ts';
import { alertOn, firing, query, startPrometheus } from './prometheus.ts';

const MODES = {
  direct: {},
  'kube-proxy': { forwarding: 'KubeProxy' },
  haproxy: { 'stickiness-method': 'SourceBased' },
};

/** Serves `NAME-MODE` in each of these modes, under a client. Prometheus has seen them work. */
async function serveUnderLoad(name, modes, spec = {}) {
  const claims = modes.map((mode) => `${name}-${mode}`);
  const vips = (await Promise.all(modes.map((mode, index) => serve(claims[index], MODES[mode], spec, 'n1')))).flat();
  const client = keepConnecting(vips, { everyMs: 100 });
  const scraped = `count by (claim) (berth_claim_connections_total{claim=~"${name}-.*"})`;
  await until('a scrape', async () => (await query(scraped)).length === claims.length);
  expect((await firing()).filter(({ labels }) => claims.includes(labels.claim))).to.deep.equal([]);
  return { claims, vips, client };
}

/** Waits until the command's output has the text. */
const says = (args, pattern) =>
  until(`berth ${args.join(' ')} to say so`, async () => expect((await berth(args)).stdout).to.match(pattern), 30_000);

const eventOn = async (kind, name, reason) => api.eventOn(await api.get(kind, name), reason);

describe('on call', () => {
  before(startPrometheus);
  useCluster({});

  it('a ready pod drops everything', async () => {
    const {
      claims: [direct, proxied],
    } = await serveUnderLoad('silent', ['direct', 'kube-proxy']);
    const [since, mendPod] = [performance.now(), await filterIn('echo-n2')];
    await says(['explain', `svc/${direct}`], /PodsSilent: pod echo-n2 on n2 does not answer on port 7777/);
    await says(['explain', `svc/${proxied}`], /echo-n2 left \d+ of \d+ unanswered on port 7777/);
    await says(['explain', 'pod/echo-n2'], new RegExp(`FAIL +svc/${direct} +PodsSilent`));
    await says(['status'], new RegExp(`claim default/${direct} +PodsSilent +pod echo-n2`));
    expect(await alertOn({ alertname: 'BerthPodNotAnswering', namespace: 'default', claim: direct }, since)).to.contain(
      'echo-n2',
    );
    await alertOn({ alertname: 'BerthConnectionsUnanswered', namespace: 'default', claim: proxied }, since);

    const empty = [];
    for (const { title, expr } of dashboardQueries('default', proxied)) {
      const series = await query(expr);
      if (expr.includes('$') || (expr.includes(proxied) && series.length === 0)) empty.push(title);
    }
    expect(empty, 'the panels of the Service that have no data').to.deep.equal(['Drops']);
    await mendPod();
    expect(await eventOn('service', direct, 'Healthy')).to.contain('any more');
  });

  for (const [name, cause, fault] of [
    ['bridge', "the pods' bridge cni0 is down", () => takeBridgeDown('n2')],
    ['sysctl', 'net.ipv4.ip_forward is 0', () => setForwarding('n2', false)],
  ]) {
    it(`on one node, ${cause}`, async () => {
      const { claims } = await serveUnderLoad(name, ['direct', 'kube-proxy']);
      const since = performance.now();
      await fault();
      for (const args of [['status'], ['explain', 'node/n2'], ...claims.map((claim) => ['explain', `svc/${claim}`])])
        await says(args, new RegExp(`PodNetworkDown.* no packet reaches the pods on n2, as ${cause} there`));
      for (const claim of claims)
        await alertOn({ alertname: 'BerthPodNotAnswering', claim, node: 'n2', reason: 'PodNetworkDown' }, since);
    });
  }

  it('a wrong targetPort', async () => {
    const { claims } = await serveUnderLoad('target', Object.keys(MODES));
    const since = performance.now();
    for (const claim of claims)
      await api.patch('service', claim, { spec: { ports: [{ name: 'tcp-80', port: 80, targetPort: 8081 }] } });
    await says(
      ['explain', `svc/${claims[0]}`],
      /80\/TCP to 8081[^]*FAIL +Backends +PodsRefuse: the pods refuse port 8081/,
    );
    await says(['explain', `svc/${claims[2]}`], /PodsRefuse: the pods refuse port 8081/);
    for (const claim of claims.slice(0, 2))
      await alertOn({ alertname: 'BerthConnectionsUnanswered', claim, port: '80' }, since);
    await alertOn({ alertname: 'BerthPodNotAnswering', claim: claims[2], reason: 'PodsRefuse' }, since);
    await sleep(Math.max(0, since + 80_000 - performance.now()));
    for (const claim of claims.slice(0, 2)) {
      const { code, message } = await explained(`svc/${claim}`);
      expect(message).to.match(/^\d+ connections in the last minute, and the pods refused all on port 8081$/);
      expect(code).to.equal(1);
    }
  });

  it('a wrong source range', async () => {
    const { claims } = await serveUnderLoad('range', Object.keys(MODES));
    const since = performance.now();
    for (const claim of claims)
      await api.patch('service', claim, { spec: { loadBalancerSourceRanges: ['192.0.3.0/24'] } });
    for (const claim of claims) {
      await says(
        ['explain', `svc/${claim}`],
        new RegExp(`the source ranges dropped \\d+ packets?, from ${ipv4Of('client')}\\n`),
      );
      await says(['top', '--once'], new RegExp(`default/${claim} .* source_range`));
    }
    for (const claim of claims)
      await alertOn({ alertname: 'BerthAllClientsDropped', claim, reason: 'source_range' }, since);
  });

  it('no ready pod', async () => {
    const { claims } = await serveUnderLoad('empty', Object.keys(MODES));
    const select = (app) =>
      Promise.all(claims.map((claim) => api.patch('service', claim, { spec: { selector: { app } } })));
    const since = performance.now();
    await select('none');
    for (const claim of claims) {
      await says(['explain', `svc/${claim}`], /FAIL +Backends +NoEndpoints/);
      expect(await eventOn('service', claim, 'NoEndpoints')).to.contain('no ready endpoint');
      expect(await alertOn({ alertname: 'BerthServiceDown', namespace: 'default', claim }, since)).to.equal(
        `default/${claim} cannot serve.`,
      );
    }
    await select('echo');
    for (const claim of claims) await eventOn('service', claim, 'Serving');
  });

  it('a node is cut off', async () => {
    await serveUnderLoad('cut', ['direct']);
    const since = performance.now();
    await cut(lab, 'n2');
    const { agents, notReady } = await until('the status', () =>
      asData(['status']).then((data) => data.code === 1 && data),
    );
    console.log(`      status after ${((performance.now() - since) / 1000).toFixed(1)} s`);
    expect(
      agents.map(({ state }) => state),
      'long before the Lease lapses',
    ).to.deep.equal(['live', 'silent', 'live']);
    expect(notReady[0]).to.include({ object: 'node n2', reason: 'NodeSilent' });
    await says(
      ['explain', 'node/n2'],
      /NodeSilent: n2 answers no heartbeat of n1, n3[^]*its pods serve default\/cut-direct/,
    );
    await eventOn('node', 'n2', 'NodeSilent');
    await alertOn({ alertname: 'BerthNodeSilent', node: 'n2' }, since);
    await mend(lab, 'n2');
    await eventOn('node', 'n2', 'NodeAnswers');
    await until('all to be well', async () => (await berth(['status'])).code === 0);
  });

  it('a failover under KubeProxy', async () => {
    const {
      claims: [claim],
      vips,
    } = await serveUnderLoad('failover', ['kube-proxy'], { selector: BEHIND_N3.selector });
    const flows = await openFlows(vips, ['tcp']);
    const since = performance.now();
    await cut(lab, 'n1');
    await onlyOn(vips, 'n1', 'n2');
    await says(['status'], /node n1 +NodeSilent +n1 lost an address to n2/);
    for (const flow of flows) flow.close();
    await says(
      ['explain', `svc/${claim}`],
      /moved from n1 to n2 at .*, as n1 did not answer for it[^]*belonged to no known connection/,
    );
    await alertOn({ alertname: 'BerthNodeSilent', node: 'n1' }, since);
    const reasons = await query(`sum by (reason) (berth_claim_drops_total{claim="${claim}"})`);
    expect(reasons.map(({ metric }) => metric.reason))
      .to.include('unknown_connection')
      .and.not.include('no_backend');
    const holders = await query(`max by (node) (max_over_time(berth_address_holder{claim="${claim}"}[5m]))`);
    expect(holders.map(({ metric }) => metric.node)).to.include('n2');
  });

  it('the open port of the metrics tells nobody else of the clients', async () => {
    const ask = (path) =>
      fetch(
        `http://${ipv4Of('n1')}:9642/${path}`,
        path === 'metrics' ? {} : { method: 'POST', body: '{"claim":"a/b"}' },
      );
    expect([(await ask('metrics')).status, (await ask('inspect/lastMinute')).status]).to.deep.equal([200, 404]);
  });
});
