import type { Denial, DroppedClient, Inspections, TrafficRow } from '../../api/traffic.ts';
import type { Address } from '../../api/values/address.ts';
import type { NodeListener, ListenerPort } from '../dataplane/listeners.ts';

/** What the agent knows of a claim's pods beyond its rules. */
export interface EndpointLookup {
  podAt: (listener: { claim: string; vip: Address }, address: string) => string | undefined;
  lacksPods: (listener: { claim: string; vip: Address }) => boolean;
  /** Calls back with a Service's key when the ports of its endpoints change. */
  onNewPorts: (listener: (service: string) => void) => void;
}

/** What the `berth` command can look at in a dataplane. */
export interface Inspector {
  node: string;
  endpoints?: EndpointLookup;
  rules: {
    inForceAt: (port: ListenerPort) => NodeListener | undefined;
    readonly links: { index: number; name: string; mac: string; otherMacs?: string[] }[];
  };
  denyLists: { denialOf: (vip: Address, client: Address) => Denial | undefined };
  traffic: {
    subscribers: Set<(row: TrafficRow) => void>;
    read: () => Promise<void>;
    droppedClients: (claim: string) => Promise<DroppedClient[]>;
    lastMinute: (claim: string) => Promise<Inspections['lastMinute']['answer']>;
  };
}
