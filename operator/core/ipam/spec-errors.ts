import type { ClaimSpec } from '../../api/claim.ts';
import { LIMITS } from '../../api/limits.ts';
import { cidrErrors } from '../forwarding/source-ranges.ts';
import { readRequest } from './address-request.ts';
import { podRequestErrors } from '../podports/pod-allocation.ts';
import { isPod } from './claim-state.ts';

/** What makes a spec unacceptable, whatever the pools and the other claims are. */
export function specErrors(spec: ClaimSpec, ownsService: boolean): string[] {
  const errors = [
    ...(isPod({ spec }) ? podRequestErrors(spec) : readRequest({ spec, ownsService }).errors),
    ...cidrErrors('the denied ranges', spec.deniedRanges),
  ];
  const bytes = Buffer.byteLength(JSON.stringify([spec.listeners, spec.sourceRanges, spec.deniedRanges]));
  if (bytes <= LIMITS.requestBytes) return errors;
  return [`the listeners and the clients' ranges take ${bytes} bytes; the limit is ${LIMITS.requestBytes}`, ...errors];
}
