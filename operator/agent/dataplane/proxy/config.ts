/** HAProxy's configuration, as text. */
import type { Policy } from '../../../api/claim.ts';
import type { Address } from '../../../api/values/address.ts';
import { shortHash } from '../../../lib/hash.ts';
import type { Target } from '../targets.ts';
import type { Frontend } from './frontends.ts';
import { listenerKey, type PrivatePorts } from './private-ports.ts';

/** HAProxy places a server on its hash ring by the low 20 bits of its number. */
const SERVER_NUMBERS = 2 ** 20 - 1;
/** 512 points on the ring for each server, which keeps their shares within a few percent. */
const WEIGHT = 32;

export interface Server {
  name: string;
  id: number;
  address: Address;
  port: number;
  /** The text after the server's name, both in the file and in the runtime API. */
  settings: string;
}

/** A line, or the servers of a backend that can change without a reload. */
export type Part = string | { backend: string; servers: Server[] };

export interface HaproxyConfig {
  text: string;
  /** A digest of everything that needs a reload. A running HAProxy reports it as its description. */
  version: string;
  /** The backends whose servers can change without a reload. */
  backends: Set<string>;
  /** The servers of `backends`, by `backend/name`. */
  servers: Map<string, Server>;
}

const DEFAULTS = [
  'defaults',
  'mode tcp',
  'timeout connect 2s',
  // kube-proxy ends no idle connection either. Keepalives find the dead ones.
  'timeout client 24d',
  'timeout server 24d',
  'timeout http-request 60s',
  'timeout http-keep-alive 1h',
  'option tcpka',
  'clitcpka-idle 60s',
  'srvtcpka-idle 60s',
  'retries 3',
  'option redispatch 1',
  // A reload would otherwise close idle HTTP connections.
  'option idle-close-on-response',
];

const digest = (text: string): string => shortHash(text, 16);

/** HAProxy interprets nothing inside single quotes. Whatever could end them or the line becomes an underscore. */
const quoted = (text: string): string => `'${text.replace(/[^!-&(-~]/g, '_') || '_'}'`;

const serverName = ({ id, address }: Target): string => (id && /^[\da-f]{16}$/.test(id) ? id : digest(address.text));
const checksName = ({ claim, vip }: Frontend): string => `checks_${digest(`${claim} ${vip.text}`)}`;

const socketOf = ({ family, text }: Address, port: number): string => `${family.toLowerCase()}@${text}:${port}`;
const headerOf = ({ proxyProtocol }: Policy): string =>
  proxyProtocol ? ` send-proxy${proxyProtocol === 'v2' ? '-v2' : ''}` : '';

/** A server's number follows from its name alone, so every node and every port has the same ring. */
function serversOf(targets: Target[], options: (name: string) => string): Server[] {
  const numbers = new Set<number>();
  return [...new Map(targets.map((target) => [serverName(target), target]))].map(([name, { address, port }]) => {
    let number = (parseInt(name.slice(0, 8), 16) % SERVER_NUMBERS) + 1;
    while (numbers.has(number)) number++;
    numbers.add(number);
    const settings = `${socketOf(address, port)} id ${number} weight ${WEIGHT}${options(name)}`;
    return { name, id: number, address, port, settings };
  });
}

const lineOf = ({ name, settings }: Server): string => `server ${name} ${settings}`;

export const linesOf = (parts: Part[]): string[] =>
  parts.flatMap((part) => (typeof part === 'string' ? part : part.servers.map(lineOf)));

function checksOf(frontend: Frontend, policy: Policy): string[] {
  if (!policy.healthCheck) return [];
  const { protocol = 'TCP', port, path = '/', expectedStatuses = [], interval = '1s' } = policy.healthCheck;
  const { healthyThreshold = 2, unhealthyThreshold = 2 } = policy.healthCheck;
  // An API server that refuses anonymous requests, as in k3s and Talos, answers 401, which must count as healthy.
  const passing = protocol === 'HTTPS' && path === '/readyz' ? '200-399,401' : '200-399';
  const http = [
    'option httpchk',
    `http-check send meth GET uri ${quoted(path)}`,
    `http-check expect status ${expectedStatuses.join() || passing}`,
  ];
  const options = [
    ` check inter ${quoted(interval)} rise ${healthyThreshold} fall ${unhealthyThreshold}`,
    port ? ` port ${port}` : headerOf(policy),
    protocol === 'HTTPS' ? ' check-ssl verify none' : '',
  ];
  return [
    `backend ${checksName(frontend)}`,
    ...(protocol === 'TCP' ? [] : http),
    ...serversOf(frontend.checked, () => options.join('')).map(lineOf),
  ];
}

function cookieLine({ name, mode, domain, nocache, indirect, postonly }: NonNullable<Policy['cookie']>): string {
  const flags = Object.entries({ nocache, indirect, postonly }).flatMap(([flag, set]) => (set ? flag : []));
  return ['cookie', quoted(name), quoted(mode), ...flags, ...(domain ? ['domain', quoted(domain)] : [])].join(' ');
}

export function sectionsOf(frontend: Frontend, policy: Policy, ports: PrivatePorts): Part[] {
  const { vip } = frontend;
  const checks = checksOf(frontend, policy);
  const listeners = frontend.listeners.flatMap(({ port, http, targets }): Part[] => {
    const bound = ports[listenerKey(vip, port)];
    if (!bound) return [];
    const name = `${vip.text.replaceAll(':', '-')}_${port}`;
    const cookie = http ? policy.cookie : undefined;
    const balancing = [
      ...(cookie ? ['mode http', 'option forwardfor', cookieLine(cookie)] : []),
      ...(policy.sourceBased || frontend.affinity
        ? ['balance source', 'hash-type consistent']
        : ['balance roundrobin']),
    ];
    const options = (server: string): string => `${cookie ? ` cookie ${server}` : ''}${headerOf(policy)}`;
    const head = [
      `listen ${name}`,
      // `transparent` lets a standby listen on an address that it does not have yet.
      `bind ${socketOf(vip, bound)} transparent`,
      // The PROXY header must show the listener's port, not the private one.
      `tcp-request connection set-dst-port int(${port})`,
      ...balancing,
    ];
    if (checks.length === 0) return [...head, { backend: name, servers: serversOf(targets, options) }];
    // Only a server from the file can be tracked, so a change of health-checked backends takes a reload.
    return [
      ...head,
      `use_backend ${name}_all if { nbsrv(${name}) eq 0 }`,
      ...serversOf(targets, (server) => `${options(server)} track ${checksName(frontend)}/${server}`).map(lineOf),
      `backend ${name}_all`,
      ...balancing,
      ...serversOf(targets, options).map(lineOf),
    ];
  });
  return [...checks, ...listeners];
}

/** The whole file. */
export function configOf(sections: Part[], statsSocket: string): HaproxyConfig {
  const parts = [
    `stats socket ${quoted(statsSocket)} mode 660 level admin`,
    // Container runtimes allow a billion files, and HAProxy would size its tables for them.
    'fd-hard-limit 131072',
    // The first checks must run at once, as a new process presumes every server healthy until then.
    'max-spread-checks 50ms',
    ...DEFAULTS,
    ...sections,
  ];
  const version = digest(parts.filter((part) => typeof part === 'string').join('\n'));
  const lists = parts.filter((part) => typeof part !== 'string');
  return {
    text: `global\ndescription ${version}\n${linesOf(parts).join('\n')}\n`,
    version,
    backends: new Set(lists.map(({ backend }) => backend)),
    servers: new Map(lists.flatMap(({ backend, servers }) => servers.map((each) => [`${backend}/${each.name}`, each]))),
  };
}

/** What HAProxy calls the health check of a backend. */
export const checkOf = (frontend: Frontend, target: Target): string => `${checksName(frontend)}/${serverName(target)}`;
