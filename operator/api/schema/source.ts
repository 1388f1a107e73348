import * as z from 'zod';
import { LIMITS } from '../limits.ts';
import { rules, text, texts } from './common.ts';

const url = (description: string): z.ZodString =>
  z
    .string()
    .max(LIMITS.setting)
    .regex(/^https?:\/\/[^\s@?#]+$/)
    .describe(`${description} It may not carry a password.`);
const secretName = text("A Secret in Berth's namespace, with the keys token and, if needed, ca.crt.").min(1);

export const netboxSchema = z
  .object({
    url: url("NetBox's address, without /api."),
    secretName,
    prefixes: texts(LIMITS.pools, 'The prefixes to draw from, by CIDR, in order.').min(1).optional(),
    tag: text("A tag's slug: draw from every prefix that has it.").min(1).optional(),
    vrf: text("The prefixes' VRF, by name. Default: the global table for prefixes, and any for tag.").optional(),
    tenant: text("A tenant's slug. It is set on each record, and narrows what tag finds.").optional(),
  })
  .meta({
    description: 'Draws the addresses from NetBox.',
    ...rules(['has(self.prefixes) != has(self.tag)', 'set exactly one of prefixes and tag']),
  });

export const dhcpSchema = z.object({}).describe("Leases the addresses from the DHCP server on the pool's interface.");

export const provisionerSchema = z
  .object({ url: url("The provisioner's address, without /v1."), secretName: secretName.optional() })
  .describe("Draws the addresses from a server that follows Berth's provisioner contract.");
