import type { KubeConfig } from '@kubernetes/client-node';
import type { Kind } from '../api/kinds.ts';
import type { Named, Resource } from '../api/kubernetes.ts';
import { ApiError, Client, hasStatus, type Scope } from '../kube/client.ts';
import { loadKubeConfig } from '../kube/kubeconfig.ts';
import { messageOf } from '../lib/log.ts';
import { Transport } from '../kube/transport.ts';

export interface ConnectionFlags {
  kubeconfig?: string;
  context?: string;
  namespace?: string;
  as?: string;
  asGroup?: string[];
  berthNamespace: string;
}

/** A connection to kubectl's current cluster, with the user's permissions, which may cover only one namespace. */
export class Connection {
  readonly client: Client;
  /** The namespace from `--namespace`, or else from the kubeconfig's context. */
  readonly namespace: string;
  readonly berthNamespace: string;
  /** The plural names of the kinds that the API server has refused to let the user read. */
  readonly forbidden = new Set<string>();
  readonly transport: Transport;
  readonly #server?: string;

  constructor({ kubeconfig, context, namespace, as, asGroup, berthNamespace }: ConnectionFlags) {
    let config: KubeConfig;
    try {
      config = loadKubeConfig(kubeconfig);
    } catch (error) {
      throw new Error(`cannot read the kubeconfig: ${messageOf(error).split('\n')[0]}`, { cause: error });
    }
    if (context && !config.getContextObject(context)) throw new Error(`the kubeconfig has no context "${context}"`);
    if (context) config.setCurrentContext(context);
    if (asGroup && !as) throw new Error('--as-group needs --as');
    this.transport = new Transport(config, as ? { 'Impersonate-User': as, 'Impersonate-Group': asGroup ?? [] } : {});
    this.#server = config.getCurrentCluster()?.server;
    this.client = new Client(this.transport);
    this.namespace = namespace ?? config.getContextObject(config.getCurrentContext())?.namespace ?? 'default';
    this.berthNamespace = berthNamespace;
  }

  /** Runs a command, and closes the connection. */
  static async use<T>(flags: ConnectionFlags, command: (connection: Connection) => Promise<T>): Promise<T> {
    const connection = new Connection(flags);
    try {
      await connection.client.json({ method: 'GET', path: '/api' }).catch((error: unknown) => {
        const what = error instanceof ApiError ? 'refuses the credentials' : 'cannot be reached';
        throw new Error(
          `the API server at ${connection.#server} ${what} (${messageOf(error)}); check --kubeconfig and --context`,
        );
      });
      return await command(connection);
    } finally {
      connection.transport.close();
    }
  }

  /** Returns an empty list if the kind does not exist, or the user may not list it. */
  async list<T extends Resource>(kind: Kind<T>, scope: Scope = {}): Promise<T[]> {
    return (await this.#ifAllowed(kind, this.client.list(kind, scope)))?.items ?? [];
  }

  /** Lists a kind in all namespaces. If that is forbidden, as it is for a tenant, lists it in the current namespace. */
  async listInReadableNamespaces<T extends Resource>(kind: Kind<T>): Promise<T[]> {
    const all = await this.list(kind);
    return this.forbidden.delete(kind.plural) ? this.list(kind, { namespace: this.namespace }) : all;
  }

  get<T extends Resource>(kind: Kind<T>, name: Named): Promise<T | undefined> {
    return this.#ifAllowed(kind, this.client.get(kind, name));
  }

  /** Throws if an earlier read of any of these kinds was forbidden. */
  require(...kinds: Kind[]): void {
    const missing = kinds.map(({ plural }) => plural).filter((plural) => this.forbidden.has(plural));
    if (missing.length > 0) throw new Error(`you may not read ${missing.join(', ')}; ask an administrator`);
  }

  async #ifAllowed<T>(kind: Kind, request: Promise<T>): Promise<T | undefined> {
    try {
      return await request;
    } catch (error) {
      if (!hasStatus(error, 403, 404)) throw error;
      if (hasStatus(error, 403)) this.forbidden.add(kind.plural);
      return undefined;
    }
  }
}
