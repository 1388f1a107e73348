/** Finds and merges kubeconfig files as kubectl does. */
import { existsSync, readFileSync } from 'node:fs';
import { delimiter } from 'node:path';
import { KubeConfig } from '@kubernetes/client-node';

const firstOfEachName = <T extends { name: string }>(entries: T[]): T[] =>
  entries.filter((entry) => entries.find(({ name }) => name === entry.name) === entry);

function read(file: string): KubeConfig {
  const config = new KubeConfig();
  if (readFileSync(file, 'utf8').trim()) config.loadFromFile(file);
  return config;
}

/** Merges kubeconfig files; the first that sets a value wins. Skips missing files, and throws if all are missing. */
function loadFiles(config: KubeConfig, files: string[]): void {
  const found = files.filter((file) => existsSync(file)).map(read);
  if (found.length === 0) throw new Error(`there is no kubeconfig at ${files.join(' or ')}`);
  config.loadFromOptions({
    clusters: firstOfEachName(found.flatMap(({ clusters }) => clusters)),
    users: firstOfEachName(found.flatMap(({ users }) => users)),
    contexts: firstOfEachName(found.flatMap(({ contexts }) => contexts)),
    currentContext: found.find(({ currentContext }) => currentContext)?.currentContext ?? '',
  });
}

// @kubernetes/client-node lets the last file's context win, and refuses a name that two files share. Its method is
// patched because the operator framework calls it from a constructor that takes no configuration.
// oxlint-disable-next-line typescript/unbound-method
const loadFromUsualPlaces = KubeConfig.prototype.loadFromDefault;
KubeConfig.prototype.loadFromDefault = function (this: KubeConfig): void {
  const files = process.env.KUBECONFIG?.split(delimiter).filter(Boolean) ?? [];
  if (files.length > 0) loadFiles(this, files);
  else loadFromUsualPlaces.call(this);
};

/** Loads the named file, or else KUBECONFIG, ~/.kube/config or the service account. */
export function loadKubeConfig(file?: string): KubeConfig {
  const config = new KubeConfig();
  if (file) loadFiles(config, [file]);
  else config.loadFromDefault();
  return config;
}
