import { readdirSync, readFileSync } from 'node:fs';
import { expect } from 'chai';
import { parse, parseAllDocuments } from 'yaml';
import { namedObjects } from '../../operator/cli/uninstall/objects.ts';
import { DEFAULT_TIMINGS } from '../../operator/core/l2/timings.ts';
import { dashboardQueries } from '../lab/dashboard.ts';
import { run } from '../lab/shell.ts';
import { toolPath } from '../lab/install/tools.ts';

const env = { PATH: toolPath() };

const objectsIn = (text) => parseAllDocuments(text).flatMap((document) => document.toJS() ?? []);
const nameOf = (kind, { name }) => `${kind} ${name}`;

async function render(values, ...flags) {
  const text = await run(['helm', 'template', 'berth', 'config/chart', '--namespace=lb', '--values=-', ...flags], {
    env,
    input: JSON.stringify(values),
  });
  const objects = objectsIn(text);
  const find = (kind, name) => objects.find((object) => object.kind === kind && object.metadata.name === name);
  return Object.assign(find, { objects });
}

describe('the chart', () => {
  for (const [values, text] of [
    [{ controler: {} }, 'controler'],
    [{ controller: { replicas: 'two' } }, 'replicas'],
    [{ pools: { lan: { adresses: ['192.0.2.1'] } } }, 'adresses'],
    [{ agent: { timings: { probe: 5 } } }, 'probe'],
  ]) {
    it(`refuses ${JSON.stringify(values)}`, async () =>
      expect(await render(values).then(String, ({ message }) => message.split('failed:')[1])).to.contain(text));
  }

  it('takes the usual values, and keeps the labels that its selectors need', async () => {
    const digest = `sha256:${'ab'.repeat(32)}`;
    const usual = {
      affinity: { nodeAffinity: {} },
      podLabels: { team: 'net', 'app.kubernetes.io/name': 'other' },
      podAnnotations: { note: 'a: b' },
      extraEnv: [{ name: 'NO_PROXY', value: '*' }],
    };
    const topologySpreadConstraints = [{ maxSkew: 1, topologyKey: 'zone', whenUnsatisfiable: 'ScheduleAnyway' }];
    const controller = { ...usual, topologySpreadConstraints, otherClasses: ['a/b', 'c/d'], rebalanceSeconds: 0 };
    const find = await render({ image: { tag: '1', digest }, controller, agent: usual });
    const pods = [
      find('Deployment', 'berth-controller'),
      ...['agent', 'proxy', 'bgp'].map((name) => find('DaemonSet', `berth-${name}`)),
    ];
    for (const { metadata, spec } of pods.map((each) => each.spec.template)) {
      expect(metadata.labels).to.include({ team: 'net', 'app.kubernetes.io/name': 'berth' });
      expect([metadata.annotations, spec.affinity]).to.deep.equal([usual.podAnnotations, usual.affinity]);
      expect(spec.containers[0].image).to.equal(`berth:1@${digest}`);
    }
    const [ofController, ofAgent] = pods.map((each) => each.spec.template.spec);
    for (const { containers } of [ofController, ofAgent]) expect(containers[0].env).to.deep.include(usual.extraEnv[0]);
    expect(ofController.topologySpreadConstraints).to.deep.equal(topologySpreadConstraints);
    expect(ofController.containers[0].args).to.include.members(['--other-classes=a/b,c/d', '--rebalance-seconds=0']);
  });

  it('has nothing by default that install.yaml lacks, but for its Jobs', async () => {
    const namesOf = (objects) => objects.map(({ kind, metadata }) => nameOf(kind, metadata));
    const ofChart = namesOf((await render({ upgradeCrds: false })).objects);
    expect(ofChart).to.include('ValidatingAdmissionPolicy berth-agent-node');
    expect(namesOf(objectsIn(readFileSync('config/install.yaml', 'utf8')))).to.include.members(ofChart);
  });

  it('has nothing that berth uninstall would miss', async () => {
    const monitoring = { podMonitor: true, alerts: true, dashboard: true };
    const flags = ['--is-upgrade', '--include-crds', '--api-versions=security.openshift.io/v1'];
    const known = namedObjects('lb', 'kube-system').map(
      ([{ kind }, name]) => `${name.namespace} ${nameOf(kind, name)}`,
    );
    const { objects } = await render({ monitoring }, ...flags);
    expect(known).to.include.members(
      objects.map(({ kind, metadata }) => `${metadata.namespace} ${nameOf(kind, metadata)}`),
    );
  });

  it("has the agent's default timings", () =>
    expect(parse(readFileSync('config/chart/values.yaml', 'utf8')).agent.timings).to.deep.equal(DEFAULT_TIMINGS));

  it('runs BIRD as by default where an older release has left no values for it, and not where it is switched off', async () => {
    const birdOf = async (values) => (await render(values))('DaemonSet', 'berth-bgp');
    expect((await birdOf({ bgp: null })).spec).to.deep.equal((await birdOf({})).spec);
    expect(await birdOf({ bgp: { enabled: false } })).to.equal(undefined);
  });

  it("lets its pods at the host's folders under SELinux, and past OpenShift's constraints only there", async () => {
    const [plain, openShift] = [await render({}), await render({}, '--api-versions=security.openshift.io/v1')];
    for (const name of ['agent', 'proxy', 'bgp'])
      expect(plain('DaemonSet', `berth-${name}`).spec.template.spec.securityContext.seLinuxOptions.type).to.equal(
        'spc_t',
      );
    const subjectsOf = (find, name) =>
      find('RoleBinding', `berth-scc-${name}`)?.subjects.map((subject) => subject.name);
    expect(subjectsOf(openShift, 'privileged')).to.deep.equal(['berth-agent', 'default']);
    expect(subjectsOf(openShift, 'nonroot-v2')).to.deep.equal(['system:serviceaccounts:lb']);
    expect(subjectsOf(plain, 'privileged')).to.equal(undefined);
  });

  it("opens the agents' port on the node only for monitoring", async () => {
    const agentOf = (find) => find('DaemonSet', 'berth-agent').spec.template.spec.containers[0];
    expect(agentOf(await render({})).args).to.include('--health-host=127.0.0.1');
    const find = await render({
      monitoring: { podMonitor: true, alerts: true, dashboard: true, labels: { release: 'watch' } },
    });
    expect(agentOf(find).args).to.include('--health-host=$(NODE_IP)');
    expect(agentOf(find)).not.to.have.property('ports');
    expect(find('DaemonSet', 'berth-agent').spec.template.spec.initContainers[0].ports[0].name).to.equal(
      find('PodMonitor', 'berth').spec.podMetricsEndpoints[0].port,
    );
    expect(find('PodMonitor', 'berth').spec.podMetricsEndpoints[0].honorLabels).to.equal(true);
    expect(find('PrometheusRule', 'berth').spec).to.deep.equal(
      parse(readFileSync('config/chart/monitoring/alerts.yaml', 'utf8')),
    );
    expect(find('ConfigMap', 'berth-dashboard').metadata.labels).to.deep.equal({
      release: 'watch',
      grafana_dashboard: '1',
    });
  });
});

describe('the alerts and the dashboard', () => {
  it('fire when they should, and only then', async () =>
    expect(await run(['promtool', 'test', 'rules', 'test/config/alerts.yaml'], { env })).to.contain('SUCCESS'));

  it('have only valid queries', async () => {
    const rules = dashboardQueries('default', 'web').map(({ expr }, index) => ({ record: `panel${index}`, expr }));
    const command =
      'file=$(mktemp) && cat >"$file" && promtool check rules "$file" "$0"; status=$?; rm "$file"; exit $status';
    const input = JSON.stringify({ groups: [{ name: 'dashboard', rules }] });
    expect(await run(['sh', '-c', command, 'config/chart/monitoring/alerts.yaml'], { env, input })).to.contain(
      `${rules.length} rules found`,
    );
  });
});

describe('the lock file', () => {
  it('names no registry, so that it works with any', () =>
    expect(readFileSync('package-lock.json', 'utf8')).not.to.contain('"resolved"'));
});

describe('the workflows', () => {
  const WORKFLOWS = '.github/workflows';

  it('run every suite, but for the one that needs an add-on file', () => {
    const makefile = readFileSync('Makefile', 'utf8');
    const suites = makefile.match(/^(test-[\w-]+|soak|bench)(?=:)/gm);
    const inTest = /^test-lanes:[^]*?\n\n/m.exec(makefile)[0].match(/test-[\w-]+/g);
    const { target } = parse(readFileSync(`${WORKFLOWS}/nightly.yaml`, 'utf8')).jobs.suite.strategy.matrix;
    const run = [...inTest, ...target.map((each) => each.split(' ')[0])];
    expect(suites.filter((suite) => !run.includes(suite))).to.deep.equal(['test-peer']);
  });

  it('pass actionlint', async () =>
    expect(
      await run(['actionlint', ...readdirSync(WORKFLOWS).map((name) => `${WORKFLOWS}/${name}`)], { env }),
    ).to.equal(''));
});
