/**
 * A running kube-vip keeps the address of a Service that it is told to ignore. It drops a Service and sets it up again when the
 * annotation for DDNS changes, though, and other annotations make that second step stall.
 */
import pLimit from 'p-limit';
import { Kinds } from '../../api/kinds.ts';
import type { Service } from '../../api/kubernetes.ts';
import { ForeignAnnotation } from '../../api/names.ts';
import { shownAddresses } from '../../api/requests/service-request.ts';
import { sleep } from '../../lib/waiting.ts';
import type { Connection } from '../connection.ts';
import { translateSources } from '../import/import.ts';
import { environmentsIn } from '../import/kube-vip-environment.ts';
import { kubeVip } from '../import/kube-vip.ts';
import { readCluster } from '../import/sources.ts';
import { requestMove } from '../maintenance/move.ts';
import { Snapshot } from '../snapshot.ts';
import type { Balancer, Mover } from './balancer.ts';
import { type Change, patching, type Stage } from './changes.ts';
import { AT_ONCE, awaitAll, type Check } from './checks.ts';

const DDNS = 'kube-vip.io/ddns';
const STALLING = {
  // kube-vip then waits for an IPv6 endpoint.
  'kube-vip.io/egress-ipv6': 'true',
  // If the Service has one, kube-vip cannot add the address to this interface.
  'kube-vip.io/serviceInterface': 'berth-adopted',
};
/** No node can win this Lease. A winner that fails would start the election again at once. Only the policy Cluster allows it. */
const NO_ELECTION = { 'kube-vip.io/leaseName': 'berth-adopted/none' };
/** Keeps the Service's own values of those annotations meanwhile, in case the command is cut short. */
const SAVED = 'adopt.berth.dev/kube-vip-annotations';
/** kube-vip writes its node here whenever it has set a Service up. */
const HOST = 'kube-vip.io/vipHost';
/** kube-vip's new set-up of a Service sometimes ends with the old one, and then waits for any change of the Service. */
const NUDGE = { annotation: 'adopt.berth.dev/nudge', afterMs: 2500, times: 4 };
/** kube-vip puts a missing address back at each announcement, which is every 3 s by default. */
const RESTORES_WITHIN_MS = 4000;
/** kube-vip may be set to merge changes that come close together. */
const APART_MS = 1000;

type Annotations = Record<string, string | null>;

type Own = Partial<Record<string, string>>;

const annotating = (movers: Mover[], patchFor: (own: Own, service: Service) => Annotations | undefined): Change[] =>
  movers.flatMap(({ service }) => {
    const annotations = patchFor(service.metadata.annotations ?? {}, service);
    return annotations ? patching(Kinds.service, service.metadata, { metadata: { annotations } }) : [];
  });

/** What a Service had before the stalling annotations were written. */
function originalsIn(own: Own): Annotations {
  const values = own[SAVED] ? (JSON.parse(own[SAVED]) as Own) : own;
  return Object.fromEntries(Object.keys({ ...STALLING, ...NO_ELECTION }).map((key) => [key, values[key] ?? null]));
}

const hostOf = async ({ client }: Connection, { metadata }: Service): Promise<string | undefined> =>
  (await client.get(Kinds.service, metadata))?.metadata.annotations?.[HOST];

/** It gives up in silence, as kube-vip names no node if it is told to write to no Service. */
async function awaitSetUp(connection: Connection, service: Service): Promise<void> {
  const nudge = (value: string | null): Promise<unknown> =>
    connection.client.patch(Kinds.service, service.metadata, {
      metadata: { annotations: { [NUDGE.annotation]: value } },
    });
  const isSetUp: Check = async () => ((await hostOf(connection, service)) ? undefined : 'not set up');
  for (let nudges = 0; nudges < NUDGE.times; nudges++) {
    if (
      await awaitAll([service], isSetUp, NUDGE.afterMs).then(
        () => true,
        () => false,
      )
    )
      return;
    await nudge('true');
    await nudge(null);
  }
}

/** Berth removes an address from its node when it lets go, so it must first be on another node than kube-vip. */
async function leaveTheirNodes(connection: Connection, movers: Mover[], timeoutMs: number): Promise<void> {
  const snapshot = await Snapshot.read(connection);
  let hasMoved = false;
  for (const { service } of movers) {
    const host = await hostOf(connection, service);
    for (const address of shownAddresses(service)) {
      const binding = snapshot.bindingOf(address);
      if (!binding || !host || binding.status?.node !== host) continue;
      const [node] = [...snapshot.flawsOf(address, binding)].find(([name, flaw]) => !flaw && name !== host) ?? [];
      if (node) await requestMove(connection, { address, node, timeoutMs });
      hasMoved ||= !!node;
    }
  }
  if (hasMoved) await sleep(RESTORES_WITHIN_MS);
}

export async function findKubeVip(connection: Connection, timeoutMs: number): Promise<Balancer | undefined> {
  const sources = await readCluster(connection, kubeVip.queries);
  if (!environmentsIn(sources).some((env) => env.isOn('svc_enable'))) return undefined;
  const pause = { what: 'kube-vip', until: () => sleep(APART_MS) };
  const setUp = (movers: Mover[]): Stage['wait'] => ({
    what: `kube-vip to write ${HOST}`,
    until: () => pLimit(AT_ONCE).map(movers, ({ service }) => awaitSetUp(connection, service)),
  });
  /** Either value means no DDNS. */
  const otherThan = (ddns?: string): string | null => (ddns === 'false' ? null : 'false');
  return {
    name: 'kube-vip',
    pools: translateSources('kube-vip', sources).pools,
    whyWhole: () => undefined,
    prepare: () => [],
    letGo: (movers) => [
      {
        changes: annotating(movers, (own, { spec }) =>
          own[ForeignAnnotation.ignore] === 'true'
            ? undefined
            : {
                [DDNS]: otherThan(own[DDNS]),
                ...STALLING,
                ...(spec.externalTrafficPolicy !== 'Local' && NO_ELECTION),
                [SAVED]: JSON.stringify(originalsIn(own)),
              },
        ),
        wait: pause,
      },
      {
        changes: annotating(movers, (own) => ({
          [ForeignAnnotation.ignore]: 'true',
          [DDNS]: own[DDNS] ?? null,
          ...originalsIn(own),
          [SAVED]: null,
        })),
      },
    ],
    takeBack: (movers) => [
      {
        changes: annotating(movers, (own) => ({
          [ForeignAnnotation.ignore]: null,
          [DDNS]: otherThan(own[DDNS]),
          ...originalsIn(own),
          [SAVED]: null,
        })),
        wait: pause,
      },
      { changes: annotating(movers, (own) => ({ [DDNS]: own[DDNS] ?? null, [HOST]: null })), wait: setUp(movers) },
      {
        changes: [],
        wait: {
          what: "berth move to take each address off kube-vip's node",
          until: () => leaveTheirNodes(connection, movers, timeoutMs),
        },
      },
    ],
    ifItHoldsOn: "restart kube-vip's pod on that node, which moves its other addresses too",
  };
}
