/** The interface of every external source of addresses: NetBox, a provisioner or DHCP. */
import type { Address, Family } from '../../api/values/address.ts';
import type { Finding, Reason } from '../../api/reasons.ts';

export interface ReservationRequest {
  /** The idempotency key: the same key always means the same record. */
  key: string;
  cluster: string;
  namespace: string;
  name: string;
  family: Family;
  address?: Address;
  ports: { protocol: string; port: number; endPort?: number }[];
  /** Undefined admits every client. */
  sourceRanges?: string[];
}

export interface Reservation {
  id: string;
  key: string;
  address: Address;
  prefixLength?: number;
  node?: string;
  /** Set if the reservation may soon be lost, with the reason. */
  warning?: Finding;
}

export interface AddressSource {
  allocate: (request: ReservationRequest) => Promise<Reservation>;
  /** Updates a record after its request has changed. Returns undefined if it is gone, or now has another key. */
  update: (id: string, request: ReservationRequest) => Promise<Reservation | undefined>;
  /** Releases a record. It succeeds if the record is already gone. */
  release: (reservation: Reservation) => Promise<void>;
  /** Lists the cluster's records whose keys start with `keyPrefix`. */
  list: (cluster: string, keyPrefix: string) => Promise<Reservation[]>;
  /** Throws if the pool's settings can yield no address. */
  check?: () => Promise<void>;
  /** For a source that allocates asynchronously: cancels the pending allocations that are no longer ordered. */
  abandon?: (isOrdered: (key: string) => boolean) => Promise<void>;
  /** For a source whose records change by themselves: calls the listener with the key of each changed record. */
  watch?: (listener: (key: string) => void) => void;
}

export class SourceError extends Error {
  readonly finding: Finding;
  /** Set if every other request would fail too: the least time to wait before the source is called again. */
  readonly pauseMs?: number;

  constructor(reason: Reason, message: string, pauseMs?: number) {
    super(message);
    this.finding = { reason, message };
    this.pauseMs = pauseMs;
  }
}
