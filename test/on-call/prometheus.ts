// A real Prometheus with the chart's rules. It scrapes Berth's pods as the chart's PodMonitor has it do.
import { writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { api, lab } from '../e2e/fixture.ts';
import { awaitRollout, helm } from '../lab/cluster/cluster.ts';
import { until } from '../lab/shell.ts';

const ADDRESS = '127.0.0.1:9090';
const ALERT_MS = 120_000;

async function ask(path) {
  const { status, data, error } = await (await fetch(`http://${ADDRESS}/api/v1/${path}`)).json();
  if (status !== 'success') throw new Error(error);
  return data;
}

export const query = async (expr) => (await ask(`query?query=${encodeURIComponent(expr)}`)).result;
export const firing = async () => (await ask('alerts')).alerts.filter(({ state }) => state === 'firing');

async function scrapeConfig() {
  const manifests = await helm(lab, ['template', 'berth', 'config/chart', '--set=monitoring.podMonitor=true']);
  const monitor = parseAllDocuments(manifests)
    .map((each) => each.toJS())
    .find((each) => each?.kind === 'PodMonitor');
  const [{ port, interval, honorLabels, relabelings }] = monitor.spec.podMetricsEndpoints;
  // Debian's Prometheus is built without Kubernetes' discovery, so the targets are listed.
  const targets = (await api.list('pod', 'app.kubernetes.io/name=berth')).flatMap(({ metadata, spec, status }) =>
    [...spec.containers, ...(spec.initContainers ?? [])].flatMap((container) => {
      const number = container.ports?.find(({ name }) => name === port)?.containerPort;
      // The Prometheus Operator gives every target the first two.
      const labels = {
        namespace: metadata.namespace,
        pod: metadata.name,
        __meta_kubernetes_pod_node_name: spec.nodeName,
        __meta_kubernetes_pod_container_init: String(!spec.containers.includes(container)),
      };
      return number ? { targets: [`${status.podIP}:${number}`], labels } : [];
    }),
  );
  return {
    job_name: 'berth',
    scrape_interval: interval,
    honor_labels: honorLabels,
    static_configs: targets,
    relabel_configs: relabelings.map(({ sourceLabels, targetLabel, ...rest }) => ({
      ...rest,
      source_labels: sourceLabels,
      target_label: targetLabel,
    })),
  };
}

export async function startPrometheus() {
  await helm(lab, ['upgrade', 'berth', 'config/chart', '--reuse-values', '--set=monitoring.exposeAgents=true']);
  await awaitRollout(lab);
  const config = {
    rule_files: [resolve('config/chart/monitoring/alerts.yaml')],
    scrape_configs: [await scrapeConfig()],
  };
  writeFileSync(join(lab.folder, 'prometheus.yaml'), JSON.stringify(config));
  lab.start('prometheus', 'client', [
    'prometheus',
    '--config.file=prometheus.yaml',
    '--storage.tsdb.path=prometheus',
    `--web.listen-address=${ADDRESS}`,
  ]);
  await until('five targets', async () => (await query('up == 1')).length === 5);
}

/** Waits for an alert with these labels, for up to two minutes from `since`, and returns its summary. */
export async function alertOn(labels, since) {
  const fits = (alert) => Object.entries(labels).every(([key, value]) => alert.labels[key] === value);
  const alert = await until(
    JSON.stringify(labels),
    async () => (await firing()).find(fits),
    since + ALERT_MS - performance.now(),
  );
  console.log(`      ${labels.alertname} after ${Math.round((performance.now() - since) / 1000)} s`);
  return alert.annotations.summary;
}
