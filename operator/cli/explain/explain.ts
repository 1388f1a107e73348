/** `berth explain`: the path from a pool to the backends, up to the first step that is broken. */
import { type Address, parseAddress } from '../../api/values/address.ts';
import { findCondition } from '../../api/conditions.ts';
import { Kinds } from '../../api/kinds.ts';
import { keyOf } from '../../api/kubernetes.ts';
import { podClaimName } from '../../api/names.ts';
import { quote, someOf } from '../../api/values/text.ts';
import { isPod } from '../../core/ipam/claim-state.ts';
import type { Connection } from '../connection.ts';
import { recentRivalries } from '../doctor/neighbours.ts';
import { checkController, checkInstallation, type Installation, readInstallation } from '../installation.ts';
import { type Check, checkLines, type Format, hasProblem, print } from '../output.ts';
import { Snapshot } from '../snapshot.ts';
import { directPodSteps } from './direct-pods.ts';
import { podStep, serviceStep, statusStep } from './origin.ts';
import { addressSteps, claimSteps } from './path.ts';

const KINDS = {
  service: ['svc', 'service', 'services'],
  // A GameServer, of Agones or of kruise-game, has the name of its pod.
  pod: ['po', 'pod', 'pods', 'gs', 'gameserver', 'gameservers'],
  claim: ['lbc', 'claim', 'loadbalancerclaim', 'loadbalancerclaims'],
};

type Target = { address: Address } | { kind: keyof typeof KINDS; name: string };

interface Scene {
  connection: Connection;
  snapshot: Snapshot;
  installation: Installation;
}

export function readTarget(words: string[]): Target {
  const text = words.join('/');
  const address = parseAddress(text);
  if (address) return { address };
  const [word = '', name, ...rest] = text.split('/');
  const kind = (Object.keys(KINDS) as (keyof typeof KINDS)[]).find((each) => KINDS[each].includes(word.toLowerCase()));
  if (kind && name && rest.length === 0) return { kind, name };
  throw new Error(`${quote(words.join(' '))} is none of svc/NAME, pod/NAME, lbc/NAME and an address`);
}

function stepsOfAddress(address: Address, { connection, snapshot }: Scene): Check[] {
  connection.require(Kinds.binding, Kinds.pool);
  const { allocations, pools, network } = snapshot.inventory;
  const claims = allocations.claimsOn(address);
  const [owner] = claims;
  const found = (level: Check['level'], message: string): Check => ({ name: 'Used by', level, message });
  if (owner && !isPod(owner)) {
    const users = found('ok', someOf(claims.map(({ key }) => key)));
    return [users, ...claimSteps(snapshot.claims.get(owner.key)!, snapshot, { only: address })];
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

async function stepsOfObject({ kind, name }: Exclude<Target, { address: Address }>, scene: Scene): Promise<Check[]> {
  const { connection, snapshot, installation } = scene;
  const { client, namespace } = connection;
  const missing = (): never => {
    throw new Error(`${Kinds[kind].plural} ${quote(name)} not found in namespace ${namespace}`);
  };
  connection.require(Kinds.claim);
  const claim = snapshot.claims.get(keyOf({ namespace, name: kind === 'pod' ? podClaimName(name) : name }));
  if (kind === 'claim') return claimSteps(claim ?? missing(), snapshot);
  if (kind === 'pod') {
    const pod = (await client.get(Kinds.pod, { namespace, name })) ?? missing();
    return [podStep(pod, claim, installation), ...claimSteps(claim, snapshot)];
  }
  const service = (await client.get(Kinds.service, { namespace, name })) ?? missing();
  const shown = claim && statusStep(service, claim, await recentRivalries(connection, namespace));
  return [
    serviceStep(service, installation),
    ...claimSteps(claim, snapshot, { shown }),
    ...(await directPodSteps(service, claim, scene)),
  ];
}

/** A step that only waits for Berth is no cause. What keeps Berth from working is. */
async function upToTheCause(steps: Check[], { connection, installation }: Scene): Promise<Check[]> {
  const index = steps.findIndex(({ level }) => level === 'problem');
  if (index < 0) return steps;
  const waits = steps[index]!.reason === 'Programming';
  const cause = waits && (await checkInstallation(connection, installation)).find(({ level }) => level === 'problem');
  return [...steps.slice(0, index), cause || steps[index]!];
}

/** Returns whether the path is whole. */
export async function explain(connection: Connection, target: Target, format?: Format): Promise<boolean> {
  const [snapshot, installation] = await Promise.all([Snapshot.read(connection), readInstallation(connection)]);
  const scene = { connection, snapshot, installation };
  const all = 'address' in target ? stepsOfAddress(target.address, scene) : await stepsOfObject(target, scene);
  const path = await upToTheCause(all, scene);
  // What it wrote last may well look healthy.
  const controller = await checkController(connection, installation);
  const isUntold = controller.level === 'problem' && path.every(({ name }) => name !== controller.name);
  const steps = isUntold ? [controller, ...path] : path;
  print({ steps }, format, () => checkLines(steps));
  return !hasProblem(steps);
}
