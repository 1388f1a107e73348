import * as z from 'zod';
import { LIMITS } from '../limits.ts';
import { count, port, rules, selectorSchema, texts } from './common.ts';

/**
 * A proxy setting, as free text. The controller validates it, so that a bad value leaves the working policy in force
 * and all errors are reported together.
 */
export const setting = (description: string): z.ZodOptional<z.ZodString> =>
  z.string().max(LIMITS.setting).describe(description).optional();

export const stickinessSchema = z
  .object({
    method: setting('SourceBased or LbCookie.'),
    params: setting("LbCookie's key=value,... of cookie-name, mode, domain, nocache, indirect and postonly."),
  })
  .describe('Keeps a client on one backend.');

export const nodeBackendSchema = z
  .object({
    selector: selectorSchema.describe('The nodes, by label.').optional(),
    prefer: z
      .enum(['ExternalIP', 'InternalIP'])
      .describe("Which of a selected node's addresses is tried first. Default: ExternalIP.")
      .optional(),
    addresses: texts(LIMITS.nodes, "The nodes' addresses, in place of a selector.").min(1).optional(),
  })
  .meta({
    description: "Nodes. Honoured only in Berth's namespace and in kube-system.",
    ...rules(['has(self.selector) != has(self.addresses)', 'set exactly one of selector and addresses']),
  });

export const healthCheckSchema = z
  .object({
    protocol: z.enum(['TCP', 'HTTP', 'HTTPS']).describe('HTTPS verifies no certificate. Default: TCP.').optional(),
    port: port("Default: the first TCP listener's target port.").optional(),
    path: z
      .string()
      .max(LIMITS.text)
      .regex(/^\/[\w./?=&%:@+,~-]*$/)
      .describe('What is fetched. Default: /.')
      .optional(),
    expectedStatuses: z
      .array(z.int().min(100).max(599))
      .max(32)
      .describe('The HTTP statuses that pass. Default: 200 to 399, and also 401 for /readyz over HTTPS.')
      .optional(),
    interval: z
      .string()
      .regex(/^([1-9]\d{2,4}ms|[1-9]\d{0,2}s)$/)
      .describe('How often a node is checked, and how long an answer may take; at least 100ms. Default: 1s.')
      .optional(),
    healthyThreshold: count('Passes in a row that bring a node back. Default: 2.').min(1).max(100).optional(),
    unhealthyThreshold: count('Failures in a row that take a node out. Default: 2.').min(1).max(100).optional(),
  })
  .describe('How node backends are checked.');

const flag = (description: string): z.ZodOptional<z.ZodBoolean> => z.boolean().describe(description).optional();

export const policySchema = z.object({
  hostname: z.string().describe("The name in the Service's status.").optional(),
  sourceBased: flag("A hash of the client's address picks the backend."),
  cookie: z
    .object({
      name: z.string().describe("The cookie's name."),
      mode: z.enum(['insert', 'rewrite', 'prefix']).describe('How the backend is written into it.'),
      domain: z.string().describe("The cookie's domain.").optional(),
      nocache: flag('Replies that set it are marked private.'),
      indirect: flag('The backend does not see it.'),
      postonly: flag('Only replies to POST set it.'),
    })
    .describe('A cookie picks the backend, on HTTP listeners.')
    .optional(),
  proxyProtocol: z.enum(['v1', 'v2']).describe('The PROXY header that backends get.').optional(),
  healthCheck: healthCheckSchema.optional(),
});
