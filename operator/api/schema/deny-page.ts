import * as z from 'zod';
import { ATOMIC, text } from './common.ts';

export const denyPageSpecSchema = z
  .object({
    pool: text('The pool.'),
    configMap: text(
      "The ConfigMap that the ranges are from. Without one, they are the pool's deniedRanges.",
    ).optional(),
    ranges: z.array(z.string()).describe('Up to 1,000 CIDRs.'),
  })
  .meta({ description: 'Written by the controller.', ...ATOMIC });
