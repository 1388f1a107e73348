/** `berth manifest control-plane`: the static pod that holds the API servers' address before there is a cluster. */
import { stringify } from 'yaml';
import { parseAddress, parsePrefixed } from '../api/values/address.ts';
import type { ClaimSpec, Listener } from '../api/claim.ts';
import { Kinds } from '../api/kinds.ts';
import { Annotation, API_VERSION, Label, STATIC_SEED_VARIABLE, SYSTEM_NAMESPACE } from '../api/names.ts';
import { parsePort, quote } from '../api/values/text.ts';
import { readPeer } from '../core/bgp/peer.ts';
import { readSourceRanges } from '../core/forwarding/source-ranges.ts';

const STATE = '/run/berth-static';
const SETTINGS = '/etc/berth';
const HEALTH_PORT = 9643;
const CONFINED = { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, runAsGroup: 0 };
const NETWORK_ADMIN = { ...CONFINED, runAsUser: 0, capabilities: { drop: ['ALL'], add: ['NET_ADMIN', 'NET_RAW'] } };

export interface ManifestFlags {
  address: string[];
  peers: string[];
  ports: string[];
  sourceRanges?: string[];
  bgpPeers?: string[];
  asn?: number;
  localAsn?: number;
  image: string;
  /** The host folder for the settings file. The default is the path at which the pod mounts it. */
  folder?: string;
}

function readListener(entry: string): Listener | undefined {
  const ports = entry.split(':').map(parsePort);
  const [port, targetPort] = ports;
  return ports.length <= 2 && ports.every(Boolean)
    ? { name: `tcp-${port}`, protocol: 'TCP', port, targetPort }
    : undefined;
}

function bgpErrorsOf({ address, bgpPeers, asn, localAsn }: ManifestFlags): string[] {
  if (!bgpPeers) return (asn ?? localAsn) ? ['--asn and --local-asn need --bgp-peers'] : [];
  if (!asn || !localAsn) return ['--bgp-peers needs --asn and --local-asn'];
  const families = address.flatMap((text) => parsePrefixed(text)?.address.family ?? []);
  return [
    ...bgpPeers.flatMap((text) => {
      const peer = readPeer({ address: text, asn, localAsn });
      return Array.isArray(peer) ? `--bgp-peers: ${peer[0]}` : [];
    }),
    ...families
      .filter((family) => !bgpPeers.some((peer) => parseAddress(peer)?.family === family))
      .map((family) => `--bgp-peers has no ${family} address`),
  ];
}

function errorsOf({ address, peers, ports, sourceRanges, folder = SETTINGS }: ManifestFlags): string[] {
  const vips = address.flatMap((text) => parsePrefixed(text)?.address ?? []);
  const families = vips.map(({ family }) => family);
  const numbers = ports.flatMap((entry) => readListener(entry)?.port ?? []);
  const unreadable = (flag: string, texts: string[], wanted: string): string[] =>
    texts.map((text) => `${flag}: ${quote(text)} is not ${wanted}`);
  return [
    ...unreadable(
      '--address',
      address.filter((text) => !parsePrefixed(text)),
      'an address',
    ),
    ...unreadable(
      '--peers',
      peers.filter((text) => !parseAddress(text)),
      'an address',
    ),
    ...unreadable(
      '--ports',
      ports.filter((text) => !readListener(text)),
      'a port, or port:targetPort',
    ),
    ...unreadable('--source-ranges', readSourceRanges(sourceRanges).invalid, 'a CIDR'),
    ...unreadable('--folder', folder.startsWith('/') ? [] : [folder], 'an absolute path'),
    ...(new Set(families).size < families.length ? ['--address takes at most one address of each family'] : []),
    ...(new Set(numbers).size < numbers.length ? ['--ports lists a port twice'] : []),
    ...families
      .filter((family) => !peers.some((peer) => parseAddress(peer)?.family === family))
      .map((family) => `--peers has no ${family} address`),
    ...vips
      .filter(({ text }) => peers.some((peer) => parseAddress(peer)?.text === text))
      .map(({ text }) => `--address: ${text} is a peer's own; choose an unused one`),
  ];
}

function claimOf({ address, peers, ports, sourceRanges }: ManifestFlags): object {
  const spec: ClaimSpec = {
    addresses: address,
    listeners: ports.flatMap((entry) => readListener(entry) ?? []),
    sourceRanges,
    backend: { nodes: { addresses: peers } },
    healthCheck: { protocol: 'HTTPS', path: '/readyz' },
  };
  return { apiVersion: API_VERSION, kind: Kinds.claim.kind, metadata: { name: 'control-plane' }, spec };
}

const routersOf = ({ bgpPeers = [], asn, localAsn }: ManifestFlags): object[] =>
  bgpPeers.map((address, index) => ({
    apiVersion: API_VERSION,
    kind: Kinds.bgpPeer.kind,
    metadata: { name: `router-${index + 1}` },
    spec: { address, asn, localAsn },
  }));

export function controlPlaneManifest(flags: ManifestFlags): string {
  const errors = [...errorsOf(flags), ...bgpErrorsOf(flags)];
  if (errors.length > 0) throw new Error(errors.join('; '));
  const image = { image: flags.image, imagePullPolicy: 'IfNotPresent' };
  const probe = (path: string): object => ({
    httpGet: { host: '127.0.0.1', port: HEALTH_PORT, path },
    timeoutSeconds: 5,
  });
  const volumes = {
    settings: SETTINGS,
    state: STATE,
    proxy: `${STATE}/proxy`,
    ...(flags.bgpPeers && { bgp: `${STATE}/bgp` }),
  };
  const mount = (name: keyof typeof volumes): object => ({ name, mountPath: volumes[name] });
  const agent = {
    name: 'agent',
    ...image,
    args: [
      'agent',
      `--static=${SETTINGS}/control-plane.yaml`,
      `--state-dir=${STATE}`,
      '--health-host=127.0.0.1',
      `--health-port=${HEALTH_PORT}`,
    ],
    env: [
      {
        name: STATIC_SEED_VARIABLE,
        value: [claimOf(flags), ...routersOf(flags)].map((each) => stringify(each)).join('---\n'),
      },
    ],
    livenessProbe: probe('/healthz'),
    readinessProbe: probe('/readyz'),
    resources: { requests: { cpu: '100m', memory: '96Mi' } },
    securityContext: NETWORK_ADMIN,
    volumeMounts: [mount('settings'), mount('state')],
  };
  const proxy = {
    name: 'proxy',
    ...image,
    command: ['berth-proxy', volumes.proxy],
    resources: { requests: { cpu: '50m', memory: '32Mi' } },
    securityContext: { ...CONFINED, runAsUser: 65532, capabilities: { drop: ['ALL'] } },
    volumeMounts: [mount('proxy')],
  };
  const bird = {
    name: 'bird',
    ...image,
    command: ['berth-bgp', volumes.bgp],
    resources: { requests: { cpu: '50m', memory: '16Mi' } },
    securityContext: NETWORK_ADMIN,
    volumeMounts: [mount('bgp')],
  };
  return stringify(
    {
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: {
        name: 'berth-control-plane',
        namespace: SYSTEM_NAMESPACE,
        labels: { [Label.static]: 'true' },
        annotations: {
          [Annotation.staticAddresses]: flags.address.map((text) => parsePrefixed(text)?.address.text).join(),
          // Under BGP no single node holds the address, so no Service can share it.
          [Annotation.staticPorts]: flags.bgpPeers
            ? undefined
            : flags.ports.map((entry) => readListener(entry)?.port).join(),
        },
      },
      spec: {
        hostNetwork: true,
        priorityClassName: 'system-node-critical',
        terminationGracePeriodSeconds: 5,
        // SELinux denies ordinary containers access to host folders, so the pod needs the type `spc_t`.
        securityContext: { seccompProfile: { type: 'RuntimeDefault' }, seLinuxOptions: { type: 'spc_t' } },
        containers: [agent, proxy, ...(flags.bgpPeers ? [bird] : [])],
        volumes: Object.entries({ ...volumes, settings: flags.folder ?? SETTINGS }).map(([name, path]) => ({
          name,
          hostPath: { path, type: 'DirectoryOrCreate' },
        })),
      },
    },
    { aliasDuplicateObjects: false },
  );
}
