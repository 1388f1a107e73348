/**
 * A running kube-vip keeps the address of a Service that it is told to ignore. It drops a Service and sets it up again when the
 * annotation for DDNS changes, though, and that second step fails on an interface that does not exist.
 */
import { Kinds } from '../../api/kinds.ts';
import { ForeignAnnotation } from '../../api/names.ts';
import { sleep } from '../../lib/waiting.ts';
import type { Connection } from '../connection.ts';
import { translateSources } from '../import/import.ts';
import { environmentsIn } from '../import/kube-vip-environment.ts';
import { kubeVip } from '../import/kube-vip.ts';
import { readCluster } from '../import/sources.ts';
import type { Balancer, Mover } from './balancer.ts';
import { type Change, patching } from './changes.ts';

const [DDNS, INTERFACE] = ['kube-vip.io/ddns', 'kube-vip.io/serviceInterface'];
const NO_INTERFACE = 'berth-adopted';
/** Keeps the Service's own interface meanwhile, in case the command is cut short. */
const FORMER_INTERFACE = 'adopt.berth.dev/kube-vip-interface';
/** kube-vip's new set-up of a Service sometimes ends with the old one, and then waits for any change of the Service. */
const NUDGE = 'adopt.berth.dev/nudge';
const NUDGE_AFTER_MS = 150;
/** kube-vip may be set to merge changes that come close together. */
const APART_MS = 1000;

type Annotations = Record<string, string | null>;

const annotating = (
  movers: Mover[],
  patchFor: (own: Partial<Record<string, string>>) => Annotations | undefined,
): Change[] =>
  movers.flatMap(({ service: { metadata } }) => {
    const annotations = patchFor(metadata.annotations ?? {});
    return annotations ? patching(Kinds.service, metadata, { metadata: { annotations } }) : [];
  });

export async function findKubeVip(connection: Connection): Promise<Balancer | undefined> {
  const sources = await readCluster(connection, kubeVip.queries);
  if (!environmentsIn(sources).some((env) => env.isOn('svc_enable'))) return undefined;
  const pause = { what: 'kube-vip', until: () => sleep(APART_MS) };
  const moment = { what: 'kube-vip to restart the Service', until: () => sleep(NUDGE_AFTER_MS) };
  /** Either value means no DDNS. */
  const otherThan = (ddns?: string): string | null => (ddns === 'false' ? null : 'false');
  const interfaceIn = (own: Partial<Record<string, string>>): string | null =>
    (own[INTERFACE] === NO_INTERFACE ? own[FORMER_INTERFACE] : own[INTERFACE]) ?? null;
  return {
    name: 'kube-vip',
    pools: translateSources('kube-vip', sources).pools,
    whyWhole: () => undefined,
    prepare: () => [],
    letGo: (movers) => [
      {
        changes: annotating(movers, (own) =>
          own[ForeignAnnotation.ignore] === 'true'
            ? undefined
            : { [DDNS]: otherThan(own[DDNS]), [INTERFACE]: NO_INTERFACE, [FORMER_INTERFACE]: interfaceIn(own) },
        ),
        wait: pause,
      },
      {
        changes: annotating(movers, (own) => ({
          [ForeignAnnotation.ignore]: 'true',
          [DDNS]: own[DDNS] ?? null,
          [INTERFACE]: interfaceIn(own),
          [FORMER_INTERFACE]: null,
        })),
      },
    ],
    takeBack: (movers) => ({
      before: [
        {
          changes: annotating(movers, (own) => ({
            [ForeignAnnotation.ignore]: null,
            [DDNS]: otherThan(own[DDNS]),
            [INTERFACE]: interfaceIn(own),
            [FORMER_INTERFACE]: null,
          })),
          wait: pause,
        },
      ],
      // If both had the address on one node, Berth has removed it.
      after: [
        { changes: annotating(movers, (own) => ({ [DDNS]: own[DDNS] ?? null })), wait: moment },
        { changes: annotating(movers, () => ({ [NUDGE]: 'true' })), wait: pause },
        { changes: annotating(movers, () => ({ [NUDGE]: null })) },
      ],
    }),
    ifItHoldsOn: "restart kube-vip's pod on that node, which moves its other addresses too",
  };
}
