import * as z from 'zod';
import { acceptedSchema, egressSchema, grantSchema, rulesShape } from './claim.ts';
import { ATOMIC, count, text } from './common.ts';

const names = (description: string): z.ZodOptional<z.ZodArray<z.ZodString>> =>
  z.array(z.string()).describe(description).optional();

export const slotTableSchema = z.object({
  slots: count("How many slots a flow's hash picks from."),
  holders: z
    .array(
      z.object({
        node: z.string().describe('The node.'),
        pods: z.array(z.string()).describe('The pods that it had then, each by a hash of its UID or by its address.'),
      }),
    )
    .describe('The nodes that own some slots, or once did and may still have their connections.'),
  ranges: z
    .array(z.array(count('A slot, or an index of holders.')))
    .describe('For each range of slots: its first slot, its owner, and then its earlier owners.'),
});

const serviceSchema = z.object({
  name: z.string().describe("The Service, in the claim's namespace."),
  uid: z.string().describe('Its UID.'),
  portNames: z.record(z.string(), z.string()).describe("For each listener, the name of the Service's port."),
  avoidedNodes: names("Nodes whose agent's Lease has lapsed. Their pods keep their connections, and get no new ones."),
  excludedNodes: names('Such nodes that answer no heartbeat either. Their pods get no traffic.'),
  table: slotTableSchema.describe('Under direct forwarding, which nodes have which connections.').optional(),
});

const gatewaySchema = serviceSchema.pick({ avoidedNodes: true, excludedNodes: true }).extend({
  uid: z.string().describe("The Gateway's UID."),
  tables: z
    .record(z.string(), slotTableSchema)
    .describe('Under direct forwarding, the table of each route.')
    .optional(),
});

const egressRulesSchema = egressSchema.pick({ to: true, routed: true }).extend({
  service: z
    .string()
    .describe("The Service whose selector picks the pods. Without one, it is the claim's pod.")
    .optional(),
  since: z.string().describe('When the claim was made. Of two that select a pod, the older has it.'),
  families: z.array(z.string()).describe('The families that the claim has an address of.'),
  refused: z.boolean().describe('No pod can leave from the address, so their connections are dropped.').optional(),
  nodes: z.array(z.string()).describe('The nodes that need source ports.'),
});

export const entrySchema = z.object({
  claim: z.string().describe('The claim, as namespace/name.'),
  uid: z.string().describe("The claim's UID."),
  origin: z.string().describe('The UID of the Service that the claim was generated for.').optional(),
  ...grantSchema.omit({ address: true }).shape,
  accepted: acceptedSchema,
  ...rulesShape,
  backends: rulesShape.backends.describe("The pod or the nodes. A Service's backends are in its EndpointSlices."),
  service: serviceSchema.describe('The Service whose endpoints Berth itself forwards to.').optional(),
  gateway: gatewaySchema.describe('For a Gateway: what its routes need besides their Services.').optional(),
  egress: egressRulesSchema.describe('Whose connections leave from the address.').optional(),
  podUid: z.string().describe('The UID of the pod that is the backend. The listeners end with that pod.').optional(),
  set: z.string().describe("The name of the pod's set, under which its traffic is counted.").optional(),
  policyRefusal: z.string().describe('Why HAProxy refuses the settings in policy.').optional(),
});

export const pageSpecSchema = z
  .object({
    address: text('The address.'),
    claims: z.array(entrySchema).describe('Up to 250 claims on that address, as in the VipBinding.'),
  })
  .meta({ description: 'Written by the controller.', ...ATOMIC });
