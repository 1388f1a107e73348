import type { Timings } from '../timings.ts';
import type { Company } from './company.ts';
import type { Action } from './types.ts';

/** What the two roles on one link have in common. */
export interface Context {
  node: string;
  link: string;
  timings: Timings;
  company: Company;
  emit: (action: Action) => void;
}
