/** Changes a running HAProxy's servers through its runtime API, which starts no process and ends no connection. */
import { parseAddress } from '../../../api/values/address.ts';
import type { HaproxyConfig, Server } from './config.ts';

export interface RunningServer {
  id: number;
  address: string;
  port: number;
  /** In maintenance, a server keeps its connections and gets no new ones. */
  inMaintenance: boolean;
}

/** Reads the reply to `show servers state`. Servers go by `backend/name`. */
export function readServers(reply: string): Map<string, RunningServer> {
  const [, head = [], ...rows] = reply.split('\n').map((line) => line.replace('# ', '').split(' '));
  const columns = ['be_name', 'srv_name', 'srv_id', 'srv_addr', 'srv_port', 'srv_admin_state'].map((name) =>
    head.indexOf(name),
  );
  return new Map(
    rows.flatMap((row) => {
      const [backend, name, id, address = '', port, state] = columns.map((column) => row[column]);
      const server = { id: Number(id), address: parseAddress(address)?.text ?? '', port: Number(port) };
      return name ? [[`${backend}/${name}`, { ...server, inMaintenance: state !== '0' }]] : [];
    }),
  );
}

const isAt = (running: RunningServer, { address, port }: Server): boolean =>
  running.address === address.text && running.port === port;

/** Whether HAProxy sends new connections to exactly the configured servers. */
export function isInStep({ servers, backends }: HaproxyConfig, running: Map<string, RunningServer>): boolean {
  const isRight = (server: Server, found?: RunningServer): boolean =>
    !!found && isAt(found, server) && found.id === server.id && !found.inMaintenance;
  return (
    [...servers].every(([path, server]) => isRight(server, running.get(path))) &&
    [...running].every(([path, found]) => servers.has(path) || found.inMaintenance || !backends.has(backendOf(path)))
  );
}

const backendOf = (path: string): string => path.split('/')[0]!;

/** New servers come first, so no backend is ever empty. HAProxy deletes a server only once it has no connection. */
export function commandsFor({ servers, backends }: HaproxyConfig, running: Map<string, RunningServer>): string[] {
  const additions = [...servers].flatMap(([path, server]) => {
    const found = running.get(path);
    if (!found) return [`add server ${path} ${server.settings}`, `enable server ${path}`];
    return [
      ...(isAt(found, server) ? [] : [`set server ${path} addr ${server.address.text} port ${server.port}`]),
      ...(found.inMaintenance ? [`enable server ${path}`] : []),
    ];
  });
  const removals = [...running.keys()]
    .filter((path) => !servers.has(path) && backends.has(backendOf(path)))
    .flatMap((path) => [`disable server ${path}`, `del server ${path}`]);
  return [...additions, ...removals];
}
