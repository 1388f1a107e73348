/** Checks the VipPools for faults, warnings and outdated defaults. */
import { findCondition } from '../../api/conditions.ts';
import { firstFew, someOf, tidy } from '../../api/values/text.ts';
import type { Check } from '../output.ts';
import { fixFor } from '../remedies.ts';
import type { Snapshot } from '../snapshot.ts';

export function checkOldDefaults({ inventory }: Snapshot): Check {
  const name = 'Forwarding';
  const old = inventory.pools.all.filter(
    (pool) => !pool.spec.serviceForwarding && pool.defaultForwarding === 'KubeProxy',
  );
  if (old.length === 0) return { name, level: 'ok', message: "no pool has an earlier release's default" };
  return {
    name,
    level: 'warning',
    message: `pool ${someOf(old.map((pool) => pool.name))} is from an earlier release, and leaves its Services to kube-proxy; under Auto their connections would outlive a node, and their pods would see the clients' addresses`,
    fix: 'set serviceForwarding to Auto, or to KubeProxy to keep it so',
  };
}

export function checkPools(snapshot: Snapshot): Check {
  const { pools, inventory, surroundings } = snapshot;
  const name = 'Pools';
  if (pools.length === 0)
    return { name, level: 'warning', message: 'there is no VipPool', fix: 'apply one, like config/samples/pool.yaml' };
  const faults = pools.flatMap(({ metadata, status }) => {
    const ready = findCondition(status?.conditions, 'Ready');
    const fault = inventory.pools.named(metadata.name)?.fault ?? (ready?.status === 'False' ? ready : undefined);
    return fault ? { pool: metadata.name, ...fault } : [];
  });
  const warnings = inventory.pools.all.flatMap((pool) =>
    snapshot.warningsOn(pool).map((warning) => ({ pool: pool.name, ...warning })),
  );
  const found = [...faults, ...warnings];
  const [message, ...details] = firstFew(
    found.map((each) => `pool ${each.pool}: ${each.message}`),
    10,
  );
  const fix = tidy(found.flatMap(({ reason }) => fixFor(reason) ?? [])).join(' ');
  if (message) return { name, level: faults.length > 0 ? 'problem' : 'warning', message, details, fix };
  return surroundings.knowsSubnets
    ? { name, level: 'ok', message: `${pools.length} valid, and on the nodes' subnets or routed` }
    : { name, level: 'skipped', message: 'they are valid, and no agent has reported its subnets' };
}
