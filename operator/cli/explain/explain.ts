/** `berth explain`: the path from a pool to the backends, up to the first step that is broken. */
import type { Address } from '../../api/values/address.ts';
import type { LoadBalancerClaim } from '../../api/claim.ts';
import { findCondition } from '../../api/conditions.ts';
import { Kinds } from '../../api/kinds.ts';
import { keyOf, type Pod, type Service } from '../../api/kubernetes.ts';
import { readPod } from '../../api/requests/pod-request.ts';
import { quote, someOf } from '../../api/values/text.ts';
import { isPod } from '../../core/ipam/claim-state.ts';
import type { Connection } from '../connection.ts';
import { recentRivalries } from '../doctor/neighbours.ts';
import { nodePortStep } from '../doctor/services.ts';
import { checkController, checkInstallation, type Installation, readInstallation } from '../installation.ts';
import { type Check, checkLines, type Format, hasProblem, print } from '../output.ts';
import { Snapshot } from '../snapshot.ts';
import { claimNameOf, type NamedTarget, WITH_CLAIM } from '../target.ts';
import { directPodSteps } from './direct-pods.ts';
import { gatewaySteps } from './gateway.ts';
import { nodeSteps } from './node.ts';
import { podStep, serviceStep, statusStep } from './origin.ts';
import { addressSteps, claimSteps } from './path.ts';
import { backedServices } from './pods.ts';
import { trafficStep } from './traffic.ts';

export const EXPLAINED = [...WITH_CLAIM, 'node'] as const;
type ExplainTarget = NamedTarget<(typeof EXPLAINED)[number]>;

interface ExplainContext {
  connection: Connection;
  snapshot: Snapshot;
  installation: Installation;
}

async function stepsOfAddress(address: Address, context: ExplainContext): Promise<Check[]> {
  const { connection, snapshot } = context;
  connection.require(Kinds.binding, Kinds.pool);
  const { allocations, pools, network } = snapshot.inventory;
  const claims = allocations.claimsOn(address);
  const [owner] = claims;
  const found = (level: Check['level'], message: string): Check => ({ name: 'Used by', level, message });
  if (owner && !isPod(owner)) {
    const users = found('ok', someOf(claims.map(({ key }) => key)));
    const claim = snapshot.claims.get(owner.key)!;
    return [users, ...claimSteps(claim, snapshot, { only: address, observed: await observedOf(claim, context) })];
  }
  if (owner)
    return [
      found('ok', `pods, from pool ${allocations.poolOf(address)}: ${someOf(claims.map(({ key }) => key))}`),
      ...addressSteps(address, snapshot),
    ];
  const [pool, reserved, shownBy] = [
    pools.listing(address),
    network.whyReserved(address),
    allocations.showing(address),
  ];
  if (shownBy.length > 0) return [found('problem', `Service ${someOf(shownBy)}, but not through Berth`)];
  const binding = snapshot.bindingOf(address);
  const placed = findCondition(binding?.status?.conditions, 'Placed');
  const details = placed?.reason === 'Releasing' ? [placed.message] : undefined;
  if (binding) return [{ ...found('problem', 'nobody any more; it is being released'), details }];
  return [
    found('problem', `nobody: ${address.text} is ${reserved ?? (pool ? `free in pool ${pool.name}` : 'in no pool')}`),
  ];
}

async function observedOf(
  claim: LoadBalancerClaim | undefined,
  context: ExplainContext,
  service?: Service,
): Promise<Check[]> {
  const nodePorts = service && nodePortStep(service, claim, context.snapshot);
  return [nodePorts, await trafficStep(claim, context)].filter((step) => step !== undefined);
}

async function stepsOfPod(pod: Pod, claim: LoadBalancerClaim | undefined, context: ExplainContext): Promise<Check[]> {
  const [{ snapshot, installation }, key] = [context, keyOf(pod.metadata)];
  const backed = backedServices(pod, snapshot);
  if (backed.length > 0 && !readPod(pod, installation.servesTencentClb))
    return [
      { name: 'Pod', level: 'ok', message: `${key} is behind ${someOf(backed.map(({ name }) => name))}` },
      ...backed,
    ];
  const observed = await observedOf(claim, context);
  return [podStep(pod, claim, installation), ...claimSteps(claim, snapshot, { observed }), ...backed];
}

async function stepsOfObject({ kind, name }: ExplainTarget, context: ExplainContext): Promise<Check[]> {
  const { connection, snapshot, installation } = context;
  const { client, namespace } = connection;
  if (kind === 'node') return nodeSteps(name, connection, snapshot);
  const missing = (): never => {
    throw new Error(`${Kinds[kind].plural} ${quote(name)} not found in namespace ${namespace}`);
  };
  connection.require(Kinds.claim);
  const claim = snapshot.claims.get(keyOf({ namespace, name: claimNameOf({ kind, name }) }));
  if (kind === 'claim') return claimSteps(claim ?? missing(), snapshot, { observed: await observedOf(claim, context) });
  if (kind === 'pod')
    return stepsOfPod((await client.get(Kinds.pod, { namespace, name })) ?? missing(), claim, context);
  if (kind === 'gateway') {
    const own = await gatewaySteps(
      (await client.get(Kinds.gateway, { namespace, name })) ?? missing(),
      claim,
      connection,
    );
    return [...own, ...claimSteps(claim, snapshot, { observed: await observedOf(claim, context) })];
  }
  const service = (await client.get(Kinds.service, { namespace, name })) ?? missing();
  const shown = claim && statusStep(service, claim, await recentRivalries(connection, namespace));
  return [
    serviceStep(service, installation),
    ...claimSteps(claim, snapshot, { shown, observed: await observedOf(claim, context, service) }),
    ...(await directPodSteps(service, claim, context)),
  ];
}

/**
 * Cuts the steps off after the first problem. If that step is only waiting for Berth, a problem in Berth's installation
 * replaces it, as the real cause.
 */
async function upToFirstProblem(steps: Check[], { connection, installation }: ExplainContext): Promise<Check[]> {
  const index = steps.findIndex(({ level }) => level === 'problem');
  if (index < 0) return steps;
  const waits = steps[index]!.reason === 'Programming';
  const cause = waits && (await checkInstallation(connection, installation)).find(({ level }) => level === 'problem');
  return [...steps.slice(0, index), cause || steps[index]!];
}

/** Prints the steps for a target. Returns true if no step has a problem. */
export async function explain(
  connection: Connection,
  target: ExplainTarget | Address,
  format?: Format,
): Promise<boolean> {
  const [snapshot, installation] = await Promise.all([Snapshot.read(connection), readInstallation(connection)]);
  const context = { connection, snapshot, installation };
  const all = await ('kind' in target ? stepsOfObject(target, context) : stepsOfAddress(target, context));
  // A node's steps are independent of each other, so all are shown even if one fails.
  const path = 'kind' in target && target.kind === 'node' ? all : await upToFirstProblem(all, context);
  // Always report a dead controller, since the statuses that it last wrote may look healthy.
  const controller = await checkController(connection, installation);
  const isUnreported = controller.level === 'problem' && path.every(({ name }) => name !== controller.name);
  const steps = isUnreported ? [controller, ...path] : path;
  print({ steps }, format, () => checkLines(steps));
  return !hasProblem(steps);
}
