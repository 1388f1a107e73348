import type { Timings } from '../../core/l2/timings.ts';
import type { Client } from '../../kube/client.ts';
import type { Logger } from '../../lib/log.ts';
import type { LocalNode } from '../local-node.ts';
import type { Caches } from '../sources/caches.ts';

/** What the reporters share. Construct the reporters before the caches fill. */
export interface ReportContext {
  settings: { nodeName: string; namespace: string; timings: Timings };
  node: LocalNode;
  caches: Caches;
  client: Client;
  leaseClient: Client;
  log: Logger;
}
