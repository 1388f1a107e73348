/**
 * Hands Services over from kube-vip, and back. A running kube-vip keeps a Service's address even when told to ignore
 * the Service. But when the DDNS annotation changes, kube-vip tears the Service down and sets it up again, and the
 * annotations in `STALLING` keep that set-up from finishing.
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
import type { Balancer, MovingService } from './balancer.ts';
import { type ObjectChange, patching, type Stage } from './changes.ts';
import { AT_ONCE, awaitAll, type WaitCondition } from './checks.ts';

const DDNS = 'kube-vip.io/ddns';
const STALLING = {
  // kube-vip then waits for an IPv6 endpoint.
  'kube-vip.io/egress-ipv6': 'true',
  // If the Service does have an IPv6 endpoint, kube-vip fails to add the address to this nonexistent interface.
  'kube-vip.io/serviceInterface': 'berth-adopted',
};
/**
 * Names a Lease that no node can win, because a winner whose set-up fails would restart the election at once. kube-vip
 * allows this annotation only with `externalTrafficPolicy: Cluster`.
 */
const NO_ELECTION = { 'kube-vip.io/leaseName': 'berth-adopted/none' };
/** Annotation that saves the original values of the stalling annotations, in case the command is interrupted. */
const SAVED = 'adopt.berth.dev/kube-vip-annotations';
/** Annotation in which kube-vip writes its node's name whenever it has set a Service up. */
const HOST = 'kube-vip.io/vipHost';
/**
 * kube-vip sometimes ends a Service's new set-up along with the old one, and retries only when the Service changes.
 * Toggling this annotation provides that change.
 */
const NUDGE = { annotation: 'adopt.berth.dev/nudge', afterMs: 2500, times: 4 };
/** kube-vip puts a missing address back at each announcement, which is every 3 s by default. */
const RESTORES_WITHIN_MS = 4000;
/** Pause between two changes of a Service, since kube-vip can be configured to debounce its events. */
const DEBOUNCE_MS = 1000;

type Annotations = Record<string, string | null>;

type Own = Partial<Record<string, string>>;

const annotating = (
  movers: MovingService[],
  patchFor: (own: Own, service: Service) => Annotations | undefined,
): ObjectChange[] =>
  movers.flatMap(({ service }) => {
    const annotations = patchFor(service.metadata.annotations ?? {}, service);
    return annotations ? patching(Kinds.service, service.metadata, { metadata: { annotations } }) : [];
  });

/** The values that a Service had for the stalling annotations before `berth adopt` wrote them, or null if unset. */
function originalsIn(own: Own): Annotations {
  const values = own[SAVED] ? (JSON.parse(own[SAVED]) as Own) : own;
  return Object.fromEntries(Object.keys({ ...STALLING, ...NO_ELECTION }).map((key) => [key, values[key] ?? null]));
}

const hostOf = async ({ client }: Connection, { metadata }: Service): Promise<string | undefined> =>
  (await client.get(Kinds.service, metadata))?.metadata.annotations?.[HOST];

/**
 * Waits for kube-vip to write its node's name to the Service. Gives up without an error, because kube-vip never writes
 * the name if it is configured not to update Services.
 */
async function awaitSetUp(connection: Connection, service: Service): Promise<void> {
  const nudge = (value: string | null): Promise<unknown> =>
    connection.client.patch(Kinds.service, service.metadata, {
      metadata: { annotations: { [NUDGE.annotation]: value } },
    });
  const isSetUp: WaitCondition = async () => ((await hostOf(connection, service)) ? undefined : 'not set up');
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

/** Moves each address off kube-vip's node, since Berth deletes an address from its holder when it releases it. */
async function moveOffKubeVipNodes(connection: Connection, movers: MovingService[], timeoutMs: number): Promise<void> {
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
  const pause = { what: 'kube-vip', until: () => sleep(DEBOUNCE_MS) };
  const setUp = (movers: MovingService[]): Stage['wait'] => ({
    what: `kube-vip to write ${HOST}`,
    until: () => pLimit(AT_ONCE).map(movers, ({ service }) => awaitSetUp(connection, service)),
  });
  /** Returns another value for the DDNS annotation. Both `false` and no annotation leave DDNS off. */
  const toggledDdns = (ddns?: string): string | null => (ddns === 'false' ? null : 'false');
  return {
    name: 'kube-vip',
    pools: translateSources('kube-vip', sources).pools,
    whyIndivisible: () => undefined,
    prepare: () => [],
    letGo: (movers) => [
      {
        changes: annotating(movers, (own, { spec }) =>
          own[ForeignAnnotation.ignore] === 'true'
            ? undefined
            : {
                [DDNS]: toggledDdns(own[DDNS]),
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
          [DDNS]: toggledDdns(own[DDNS]),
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
          until: () => moveOffKubeVipNodes(connection, movers, timeoutMs),
        },
      },
    ],
    stillAnsweringAdvice: "restart kube-vip's pod on that node, which moves its other addresses too",
  };
}
