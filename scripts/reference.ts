/** Renders the generated pages of the manual from the schemas. */
import { REMEDIES } from '../operator/cli/remedies.ts';

export interface Schema {
  type?: string;
  description?: string;
  enum?: string[];
  anyOf?: Schema[];
  required?: string[];
  properties?: Record<string, Schema>;
  items?: Schema;
  additionalProperties?: Schema | boolean;
}

export interface Crd {
  spec: {
    scope: string;
    names: { kind: string; shortNames: string[] };
    versions: { schema: { openAPIV3Schema: Schema } }[];
  };
}

/** These have the shape that Kubernetes gives them everywhere. */
const STANDARD = /(Selector|selector|conditions)$/;

const table = (head: string[], rows: string[][]): string =>
  [head, head.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ').replaceAll('*', '\\*')} |`).join('\n');

function typeOf({ type, enum: choices, anyOf, items, properties, additionalProperties }: Schema): string {
  if (choices) return choices.map((choice) => `\`${choice}\``).join(', ');
  if (anyOf) return typeOf(anyOf[0]!);
  if (items) return `list of ${typeOf(items)}`;
  return additionalProperties && !properties ? 'map' : (type ?? 'integer or string');
}

function fieldRows({ properties = {}, required = [] }: Schema, prefix = ''): string[][] {
  return Object.entries(properties).flatMap(([name, field]) => {
    const row = [
      `\`${prefix}${name}\``,
      `${typeOf(field)}${required.includes(name) ? ', required' : ''}`,
      field.description ?? '',
    ];
    return [
      row,
      ...(STANDARD.test(name) ? [] : fieldRows(field.items ?? field, `${prefix}${name}${field.items ? '[]' : ''}.`)),
    ];
  });
}

function valueRows({ properties = {} }: Schema, defaults: Record<string, unknown>, prefix = ''): string[][] {
  return Object.entries(properties).flatMap(([name, field]) => {
    if (!field.description) return valueRows(field, defaults[name] as Record<string, unknown>, `${prefix}${name}.`);
    const value = JSON.stringify(defaults[name] ?? {});
    return [[`\`${prefix}${name}\``, value.length > 45 ? 'see values.yaml' : `\`${value}\``, field.description]];
  });
}

export function referencePage(crds: Crd[], values: Schema, defaults: Record<string, unknown>): string {
  const resources = crds.flatMap(({ spec: { scope, names, versions } }) => {
    const root = versions[0]!.schema.openAPIV3Schema;
    const where = scope === 'Cluster' ? 'cluster-scoped' : 'namespaced';
    return [
      `## ${names.kind}`,
      `${root.description} It is ${where}, and its short name is \`${names.shortNames[0]}\`.`,
      table(['field', 'type', 'meaning'], fieldRows(root)),
    ];
  });
  return [
    '# Reference',
    'The resources are of `berth.dev/v1alpha1`, and `kubectl explain` shows the same text. [Concepts](concepts.md) explains the words used here, and [BGP](bgp.md) those of routing. Annotations are under [Services](services.md#annotations) and [game servers](game-servers.md#any-pod).',
    ...resources,
    '## Chart values',
    table(['value', 'default', 'meaning'], valueRows(values, defaults)),
  ].join('\n\n');
}

export const reasonsPage = (): string =>
  [
    '# Reasons',
    'Conditions, Events and the `berth` command give one of these reasons, with a message that names the value and the cause. [Troubleshooting](troubleshooting.md) starts from what you see instead.',
    ...Object.entries(REMEDIES).flatMap(([title, remedies]) => [
      `## ${title}`,
      table(
        ['reason', 'meaning', 'what to do'],
        Object.entries(remedies).map(([reason, remedy]) => [`\`${reason}\``, ...remedy]),
      ),
    ]),
  ].join('\n\n');
