import * as z from 'zod';
import { interfaceName, text } from './common.ts';

const time = (description: string): z.ZodString => z.string().meta({ format: 'date-time', description });
const mac = (description: string): z.ZodString =>
  z
    .string()
    .regex(/^([\da-f]{2}:){5}[\da-f]{2}$/)
    .describe(description);

export const dhcpLeaseSpecSchema = z
  .object({
    pool: text('The pool.'),
    key: text("The key that the VipBinding's record has."),
    mac: mac('The hardware address that the server sees. The client identifier is made of it.'),
    hostname: z.string().max(63).describe('The name that the server is told.'),
    address: text('The only address that will do, if a claim names one.').optional(),
    interface: interfaceName("The pool's interface. Default: that of the default route.").optional(),
    node: text('The node whose agent speaks with the server.').optional(),
  })
  .describe('The client, written by the controller.');

export const dhcpLeaseStatusSchema = z
  .object({
    bound: z
      .object({
        address: text('The address.'),
        server: text("The server's identifier."),
        via: mac('The hardware address that its answer came from.'),
        renewAt: time('When the lease is renewed.'),
        rebindAt: time('From when on any server may extend or end it.'),
        expiresAt: time('When it ends.'),
      })
      .describe('The lease in force.')
      .optional(),
    failure: z.string().describe('Why the last attempt to get or renew a lease failed.').optional(),
    lost: z
      .object({ address: text('The address.'), cause: z.string().describe('Why.') })
      .describe('The last address that the client had or wanted, and may not use.')
      .optional(),
  })
  .describe("What the server has granted, written by the node's agent.");
