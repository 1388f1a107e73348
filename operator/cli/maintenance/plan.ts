/** What the maintenance commands share: each shows its plan, asks to go ahead, reports progress, and can be rerun. */
import { createInterface } from 'node:readline';
import { Kinds } from '../../api/kinds.ts';
import { parseBoolean, printable, someOf } from '../../api/values/text.ts';
import { messageOf } from '../../lib/log.ts';
import type { Connection } from '../connection.ts';
import { checkController, readInstallation } from '../installation.ts';
import { type Format, print, table } from '../output.ts';
import { Snapshot } from '../snapshot.ts';

export interface MaintenanceFlags {
  yes?: boolean;
  dryRun?: boolean;
  output?: Format;
  /** In seconds. */
  timeout: number;
}

export interface PlanStep {
  address: string;
  change: string;
  /** The claims whose open connections this step ends. */
  endsConnectionsOf: string[];
}

export interface Plan {
  steps: PlanStep[];
  /** The addresses that the command should change but cannot, with the reasons. */
  staying: { address: string; why: string }[];
  /** The equivalent kubectl commands, for users who make the changes by hand or through Git. */
  commands?: string[];
  /** Further information to show before the user confirms. */
  notes?: string[];
  /** Executes the plan and returns the final message, or throws on failure. Absent if there is nothing to do. */
  carryOut?: (tell: (progress: string) => void) => Promise<string>;
}

/** Reads the cluster for a plan. Throws if the user may not read all it needs, or no controller runs to act on it. */
export async function readForPlan(connection: Connection): Promise<Snapshot> {
  const [snapshot, installation] = await Promise.all([Snapshot.read(connection), readInstallation(connection)]);
  connection.require(Kinds.pool, Kinds.claim, Kinds.binding, Kinds.node, Kinds.lease, Kinds.berthNode);
  const { level, message, fix } = await checkController(connection, installation);
  if (level === 'problem') throw new Error(`${message}; ${fix}`);
  return snapshot;
}

function linesOf({ steps, staying, commands = [], notes = [] }: Plan): string[] {
  const changes = steps.map(({ address, change, endsConnectionsOf }) => [
    address,
    change,
    someOf(endsConnectionsOf, 3) || 'none',
  ]);
  return [
    ...(steps.length > 0 ? table(['ADDRESS', 'CHANGE', 'CONNECTIONS THAT END'], changes) : ['No address changes.']),
    ...(staying.length > 0 ? ['', ...table(['STAYS', 'WHY'], staying.map(Object.values))] : []),
    ...(notes.length > 0 ? ['', ...notes.map(printable)] : []),
    ...(commands.length > 0
      ? ['', 'By hand, that is:', ...commands.map((command) => `  ${printable(command)}`), '']
      : []),
  ];
}

async function isConfirmed(): Promise<boolean> {
  process.stderr.write('Go ahead? [y/N] ');
  const lines = createInterface({ input: process.stdin });
  const { value = '' } = (await lines[Symbol.asyncIterator]().next()) as { value?: string };
  lines.close();
  return value.trim().toLowerCase() === 'y' || !!parseBoolean(value);
}

/** Shows, confirms and executes a plan. Returns whether all is done, or with `dryRun` whether all could be. */
export async function runPlan(plan: Plan, { yes, dryRun, output }: MaintenanceFlags): Promise<boolean> {
  const { steps, staying, commands, notes, carryOut } = plan;
  const work = dryRun ? undefined : carryOut;
  if (!output) console.log(linesOf(plan).join('\n'));
  else if (work && !yes) console.error(linesOf(plan).join('\n'));
  if (work && !yes && !(await isConfirmed())) throw new Error('nothing was changed; answer y, or pass --yes');

  const outcome = await work?.((progress) => console.error(printable(progress))).then(
    (message) => ({ message, failure: undefined }),
    (error: unknown) => ({ message: undefined, failure: `${messageOf(error)}; run the command again to go on` }),
  );
  const isClear = staying.length === 0 && !outcome?.failure;
  if (output)
    print({ steps, staying, commands, notes, done: isClear && !dryRun, failure: outcome?.failure }, output, () => []);
  else if (outcome?.message) console.log(outcome.message);
  if (outcome?.failure) throw new Error(outcome.failure);
  return isClear;
}
