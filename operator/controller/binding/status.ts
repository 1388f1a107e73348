/** The holder writes a VipBinding's status. The controller adds only the conditions that no holder can report. */
import type { BindingStatus, VipBinding } from '../../api/binding.ts';
import { findCondition, type Verdict, withConditions } from '../../api/conditions.ts';
import { Kinds } from '../../api/kinds.ts';
import { keyOf } from '../../api/kubernetes.ts';
import type { EventSubject } from '../../kube/events.ts';
import { same } from '../../lib/same.ts';
import type { Context } from '../context.ts';
import { subjectOf } from '../origin/generated-claims.ts';

/** The Service or claim that owns the address, for Events. */
export function ownerOf({ owner }: VipBinding['spec'], { cluster }: Context): EventSubject | undefined {
  const claim = owner && cluster.claims.get(keyOf(owner));
  return claim && subjectOf(claim, cluster);
}

export async function writeStatus(
  binding: VipBinding,
  { Placed, Recorded }: { Placed: Verdict; Recorded?: Verdict },
  context: Context,
): Promise<void> {
  const { cluster, client, events } = context;
  const before = binding.status ?? {};
  const lastPlaced = findCondition(before.conditions, 'Placed');
  // A condition that has never been false is not worth a write.
  const verdicts = Object.entries({ Placed, Recorded }).filter(
    ([type, verdict]) => verdict && (verdict.reason !== type || findCondition(before.conditions, type)),
  );
  if (verdicts.length === 0) return;
  let status: BindingStatus = {
    ...before,
    conditions: withConditions(before.conditions, Object.fromEntries(verdicts), new Date()),
  };
  if (before.node && !Placed.ok && (cluster.registry.member(before.node)?.agent ?? 'gone') === 'gone') {
    const Ready: Verdict = { ok: false, reason: 'HolderLost', message: `the agent on ${before.node} is gone` };
    const conditions = withConditions(status.conditions, { Ready, Uncontested: undefined }, new Date());
    status = { epoch: before.epoch, conditions };
  }
  if (same(status, before)) return;
  cluster.bindings.learn(await client.replace(Kinds.binding, { ...binding, status }, 'status'));
  if (['Placed', 'Releasing', lastPlaced?.reason].includes(Placed.reason)) return;
  events.record(
    'Warning',
    ownerOf(binding.spec, context) ?? { kind: Kinds.binding, metadata: binding.metadata },
    Placed,
  );
}
