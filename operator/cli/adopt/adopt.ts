/**
 * `berth adopt`: moves Services from another load balancer to Berth, or back. The new load balancer is ready before the
 * old one stops.
 */
import { Kinds } from '../../api/kinds.ts';
import { keyOf, type Service } from '../../api/kubernetes.ts';
import { Label } from '../../api/names.ts';
import { isAdopted, shownAddresses } from '../../api/requests/service-request.ts';
import { someOf } from '../../api/values/text.ts';
import { messageOf } from '../../lib/log.ts';
import type { Connection } from '../connection.ts';
import { type MaintenanceFlags, type Plan, readForPlan, runPlan } from '../maintenance/plan.ts';
import type { Snapshot } from '../snapshot.ts';
import type { Balancer, MovingService } from './balancer.ts';
import { type ObjectChange, patching, type Stage } from './changes.ts';
import {
  answers,
  awaitAll,
  type WaitCondition,
  isReady,
  isReleased,
  isStandingBy,
  reachableServices,
} from './checks.ts';
import { findKubeVip } from './kube-vip.ts';
import { findMetallb } from './metallb.ts';
import { poolChanges } from './pools.ts';
import { select, type AdoptTarget } from './selection.ts';

interface Adoption {
  connection: Connection;
  snapshot: Snapshot;
  balancer: Balancer;
  movers: MovingService[];
  /** Builds a wait until `check` passes for every moving Service. `advice` is appended to the error if it fails. */
  waitFor: (what: string, check: WaitCondition, advice: string) => Stage['wait'];
}

const labelling = (movers: MovingService[], value: string): ObjectChange[] =>
  movers.map(({ service: { metadata } }) =>
    patching(Kinds.service, metadata, { metadata: { labels: { [Label.adopt]: value } } }),
  );

function stagesIn({ connection, snapshot, balancer, movers, waitFor }: Adoption): Stage[] {
  const notYetAdopted = movers.filter(({ service }) => !isAdopted(service));
  return [
    {
      changes: [
        ...balancer.prepare(movers),
        ...labelling(notYetAdopted, 'both'),
        ...poolChanges(movers, balancer, snapshot, false),
      ],
      wait: waitFor(
        'Berth to stand by',
        isStandingBy(connection),
        `${balancer.name} still serves it; berth explain says more`,
      ),
    },
    { changes: labelling(movers, 'true') },
    ...balancer.letGo(movers),
    {
      changes: [],
      wait: waitFor(
        'Berth to be Ready',
        isReady(connection),
        `if ${balancer.name} still answers, ${balancer.stillAnsweringAdvice}; --undo hands it back`,
      ),
    },
  ];
}

function stagesBack({ connection, snapshot, balancer, movers, waitFor }: Adoption): Stage[] {
  return [
    {
      changes: labelling(
        movers.filter(({ service }) => isAdopted(service)),
        'both',
      ),
    },
    ...balancer.takeBack(movers),
    {
      changes: labelling(movers, 'false'),
      wait: waitFor('Berth to let go', isReleased(connection), 'run berth doctor'),
    },
    { changes: poolChanges(movers, balancer, snapshot, true) },
  ];
}

const addressesOf = (service: Service): string =>
  shownAddresses(service)
    .map(({ text }) => text)
    .join();

export async function adopt(
  connection: Connection,
  target: Omit<AdoptTarget, 'namespace'>,
  flags: MaintenanceFlags & { undo?: boolean },
): Promise<boolean> {
  const [undo, timeoutMs] = [!!flags.undo, flags.timeout * 1000];
  const snapshot = await readForPlan(connection);
  connection.require(Kinds.service);
  const balancer = (await findMetallb(connection)) ?? (await findKubeVip(connection, timeoutMs));
  if (!balancer)
    throw new Error('found neither MetalLB nor kube-vip; Berth keeps the address of any Service once a VipPool has it');
  const { movers, staying } = select({ ...target, namespace: connection.namespace }, balancer, snapshot, undo);
  const services = movers.map(({ service }) => service);
  const waitFor = (what: string, check: WaitCondition, advice: string, awaited = services): Stage['wait'] => ({
    what,
    until: () =>
      awaitAll(awaited, check, timeoutMs).catch((error) => Promise.reject(new Error(`${messageOf(error)}; ${advice}`))),
  });
  const stages = movers[0] ? (undo ? stagesBack : stagesIn)({ connection, snapshot, balancer, movers, waitFor }) : [];
  const [from, to] = undo ? ['Berth', balancer.name] : [balancer.name, 'Berth'];

  const carryOut: Plan['carryOut'] = async (tell) => {
    const answering = await reachableServices(services);
    const advice = undo
      ? `see the log of ${to}, or leave out --undo`
      : 'berth explain says more, and --undo hands it back';
    for (const { changes, wait } of [
      ...stages,
      { changes: [], wait: waitFor('an answer', answers, advice, answering) },
    ]) {
      for (const change of changes) await change.make(connection.client);
      if (wait) tell(`waiting for ${wait.what}`);
      await wait?.until();
    }
    const untried = services.filter((service) => !answering.includes(service)).map(({ metadata }) => keyOf(metadata));
    const caveat = untried[0]
      ? ` Try ${someOf(untried)} from a client, as this machine had no TCP answer before either.`
      : '';
    return `${to} serves ${someOf(services.map(({ metadata }) => keyOf(metadata)))}.${caveat}`;
  };
  const steps = movers.map(({ service, why }) => ({
    address: addressesOf(service),
    change: `${keyOf(service.metadata)} from ${from} to ${to}${why ? `: ${why}` : ''}`,
    endsConnectionsOf: [keyOf(service.metadata)],
  }));
  return runPlan(
    {
      steps,
      staying: staying.map(({ service, why }) => ({
        address: addressesOf(service),
        why: `${keyOf(service.metadata)}: ${why}`,
      })),
      commands: stages.flatMap(({ changes, wait }) => [
        ...changes.map(({ command }) => command),
        ...(wait ? [`# wait for ${wait.what}`] : []),
      ]),
      carryOut: movers[0] && carryOut,
    },
    flags,
  );
}
