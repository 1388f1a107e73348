import type { Address } from '../../api/address.ts';
import { CommandError, run } from './command.ts';

export interface Placed {
  address: Address;
  link: string;
  prefixLength: number;
}

export interface Change extends Placed {
  verb: 'add' | 'replace' | 'delete';
}

/** The kernel allows almost any byte in an interface's name, and `ip -batch` gives some of them a meaning. */
const PLAIN_NAME = /^[\w.@+-]+$/;

/**
 * The address is deprecated and brings no route, so the node never picks it as a source. It skips duplicate detection,
 * which would disable it during a handover. It has a lifetime, so it cannot outlive the agent for long.
 */
function lineOf({ verb, address, link, prefixLength }: Change, lifetimeSeconds: number): string {
  const target = `address ${verb} ${address.text}/${prefixLength} dev ${PLAIN_NAME.test(link) ? link : 'unusable/name'}`;
  if (verb === 'delete') return target;
  return `${target} valid_lft ${lifetimeSeconds} preferred_lft 0 noprefixroute${address.family === 'IPv6' ? ' nodad' : ''}`;
}

/** Carries out the changes in order, in one process. Returns those that failed, each with the kernel's reason. */
export async function changeAddresses(changes: Change[], lifetimeSeconds: number): Promise<Map<Change, string>> {
  try {
    await run(
      'ip',
      ['-force', '-batch', '-'],
      changes.map((change) => `${lineOf(change, lifetimeSeconds)}\n`).join(''),
    );
    return new Map();
  } catch (error) {
    if (!(error instanceof CommandError)) throw error;
    const failures = [...error.stderr.matchAll(/(.*)\nCommand failed -:(\d+)/g)];
    if (failures.length === 0) return new Map(changes.map((change) => [change, error.message]));
    return new Map(failures.map(([, why = '', line]) => [changes[Number(line) - 1]!, why]));
  }
}
