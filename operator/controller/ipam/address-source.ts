/** The one interface behind which every outside source of addresses stands. */
import type { Address, Family } from '../../api/values/address.ts';
import type { Finding, Reason } from '../../api/reasons.ts';

export interface Request {
  /** The same key always means the same record. */
  key: string;
  cluster: string;
  namespace: string;
  name: string;
  family: Family;
  address?: Address;
  ports: { protocol: string; port: number; endPort?: number }[];
  /** Absent admits everybody. */
  sourceRanges?: string[];
}

export interface Reservation {
  id: string;
  key: string;
  address: Address;
  prefixLength?: number;
  node?: string;
  /** Why it may soon be lost. */
  warning?: Finding;
}

export interface AddressSource {
  allocate: (request: Request) => Promise<Reservation>;
  /** Called when the request has changed. Nothing if the record is gone, or is no longer under the request's key. */
  update: (id: string, request: Request) => Promise<Reservation | undefined>;
  /** A record that is gone counts as released. */
  release: (reservation: Reservation) => Promise<void>;
  /** Every record of the cluster whose key starts like this. */
  list: (cluster: string, keyPrefix: string) => Promise<Reservation[]>;
  /** Throws if the pool's settings can yield no address. */
  check?: () => Promise<void>;
  /** For a source whose allocations go on after the call: ends those that nobody waits for. */
  abandon?: (isOrdered: (key: string) => boolean) => Promise<void>;
  /** For a source whose records change by themselves: calls back with the key of each that has. */
  watch?: (listener: (key: string) => void) => void;
}

export class SourceError extends Error {
  readonly finding: Finding;
  /** Set if any other request would fail too: how long the source is to be left alone, at least. */
  readonly pauseMs?: number;

  constructor(reason: Reason, message: string, pauseMs?: number) {
    super(message);
    this.finding = { reason, message };
    this.pauseMs = pauseMs;
  }
}
