/** A write to the cluster, which can be made, or shown as the kubectl command that makes it. */
import { apiVersionOf, type Kind } from '../../api/kinds.ts';
import type { Named } from '../../api/kubernetes.ts';
import { type Client, type Draft, pathOf } from '../../kube/client.ts';

export interface ObjectChange {
  command: string;
  make: (client: Client) => Promise<unknown>;
}

/** A group of changes, and the condition to wait for before the next stage begins. */
export interface Stage {
  changes: ObjectChange[];
  wait?: { what: string; until: () => Promise<unknown> };
}

const forShell = (object: object): string => `'${JSON.stringify(object).replaceAll("'", `'\\''`)}'`;

const targetOf = ({ plural, group }: Kind, { namespace, name }: Named): string =>
  `${group ? `${plural}.${group}` : plural} ${name}${namespace ? ` -n ${namespace}` : ''}`;

export const patching = (kind: Kind, name: Named, patch: object): ObjectChange => ({
  command: `kubectl patch ${targetOf(kind, name)} --type=merge -p ${forShell(patch)}`,
  make: (client) => client.patch(kind, name, patch),
});

/** Sets the last-applied annotation as kubectl does, so that a later `kubectl apply` removes the fields it omits. */
export function applying(kind: Kind, draft: Draft): ObjectChange {
  const object = { apiVersion: apiVersionOf(kind), kind: kind.kind, ...draft };
  const annotations = { 'kubectl.kubernetes.io/last-applied-configuration': JSON.stringify(object) };
  return {
    command: `echo ${forShell(object)} | kubectl apply -f -`,
    make: (client) => client.apply(kind, { ...draft, metadata: { ...draft.metadata, annotations } }),
  };
}

export const deleting = (kind: Kind, name: Named): ObjectChange => ({
  command: `kubectl delete ${targetOf(kind, name)}`,
  make: (client) => client.json({ method: 'DELETE', path: pathOf(kind, name) }),
});
