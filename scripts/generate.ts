/** Writes the generated files, or with --check fails if one is out of date. */
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { stringify } from 'yaml';
import { customResourceDefinitions } from '../operator/api/crds.ts';
import { DEFAULT_NAMESPACE } from '../operator/api/names.ts';
import { toolPath } from '../test/lab/tools.ts';

function emit(path: string, source: string, body: string): void {
  const content = `# Generated from ${source} by \`make generate\`.\n${body}`;
  if (!process.argv.includes('--check')) {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content);
  } else if (!existsSync(path) || readFileSync(path, 'utf8') !== content) {
    console.error(`${path} is out of date; run \`make generate\``);
    process.exitCode = 1;
  }
}

const crds = [...customResourceDefinitions()].map(([plural, crd]) => {
  const body = stringify(crd, { aliasDuplicateObjects: false, lineWidth: 120, version: '1.1' });
  for (const folder of ['crds', 'config/chart/crds']) emit(`${folder}/${plural}.yaml`, 'operator/api', body);
  return body;
});

// The agent uses the host's network, which Pod Security allows only at this level.
const labels = { 'pod-security.kubernetes.io/enforce': 'privileged' };
const namespace = stringify({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: DEFAULT_NAMESPACE, labels } });
const template = ['template', 'berth', 'config/chart', '--namespace', DEFAULT_NAMESPACE, '--kube-version', '1.28.0'];
const chart = execFileSync('helm', [...template, '--set', 'agent.ownLeaseOnly=false'], {
  encoding: 'utf8',
  env: { ...process.env, PATH: toolPath() },
});
// Helm's versions differ in their blank lines.
emit('config/install.yaml', 'config/chart', [namespace, ...crds].join('---\n') + chart.replace(/\n{2,}/g, '\n'));
