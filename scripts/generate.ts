/** Writes the generated files, or with --check fails if one is out of date. */
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { format, resolveConfig } from 'prettier';
import { parse, stringify } from 'yaml';
import * as z from 'zod';
import { customResourceDefinitions } from '../operator/api/crds.ts';
import { DEFAULT_NAMESPACE } from '../operator/api/names.ts';
import manifest from '../package.json' with { type: 'json' };
import { toolPath } from '../test/lab/install/tools.ts';
import { valuesSchema } from './chart-values.ts';
import { type Crd, referencePage, type Schema, reasonsPage } from './reference.ts';

function emit(path: string, content: string): void {
  if (!process.argv.includes('--check')) {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content);
  } else if (!existsSync(path) || readFileSync(path, 'utf8') !== content) {
    console.error(`${path} is out of date; run \`make generate\``);
    process.exitCode = 1;
  }
}

const notice = (source: string): string => `Generated from ${source} by \`make generate\`.`;
const emitYaml = (path: string, source: string, body: string): void => emit(path, `# ${notice(source)}\n${body}`);
const emitFormatted = async (path: string, text: string): Promise<void> =>
  emit(path, await format(text, { ...(await resolveConfig(path)), filepath: path }));

const definitions = customResourceDefinitions();
const crds = [...definitions].map(([plural, crd]) => {
  const body = stringify(crd, { aliasDuplicateObjects: false, lineWidth: 120, version: '1.1' });
  for (const folder of ['crds', 'config/chart/crds']) emitYaml(`${folder}/${plural}.yaml`, 'operator/api', body);
  return body;
});

const { name, description, version } = manifest;
const chart = {
  apiVersion: 'v2',
  name,
  description,
  type: 'application',
  version,
  appVersion: version,
  kubeVersion: '>=1.28.0-0',
};
emitYaml('config/chart/Chart.yaml', 'package.json', stringify(chart, { singleQuote: true }));

const values = z.toJSONSchema(valuesSchema, { target: 'draft-7', io: 'input', unrepresentable: 'any' });
await emitFormatted(
  'config/chart/values.schema.json',
  JSON.stringify({ $comment: notice('scripts/chart-values.ts'), ...values }),
);

const defaults = parse(readFileSync('config/chart/values.yaml', 'utf8')) as Record<string, unknown>;
const reference = referencePage([...definitions.values()] as Crd[], values as Schema, defaults);
await emitFormatted(
  'docs/reference.md',
  `<!-- ${notice('operator/api and scripts/chart-values.ts')} -->\n\n${reference}`,
);
await emitFormatted('docs/reasons.md', `<!-- ${notice('operator/cli/remedies.ts')} -->\n\n${reasonsPage()}`);

// The admission policies need 1.30.
const template = ['template', 'berth', 'config/chart', '--namespace', DEFAULT_NAMESPACE, '--kube-version', '1.30.0'];
const rendered = execFileSync('helm', [...template, '--set', 'createNamespace=true,upgradeCrds=false'], {
  encoding: 'utf8',
  env: { ...process.env, PATH: toolPath() },
});
// Helm's versions differ in their blank lines.
emitYaml('config/install.yaml', 'config/chart', crds.join('---\n') + rendered.replace(/\n{2,}/g, '\n'));
