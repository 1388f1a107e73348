import { type ActiveListener, wireProtocols } from '../../api/claim.ts';

const OFFSET = { TCP: 0, UDP: 65536, SCTP: 131072 };
const OFFSETS = Object.fromEntries(
  (['TCP', 'UDP', 'TCPUDP', 'SCTP'] as const).map((name) => [name, wireProtocols(name).map((wire) => OFFSET[wire])]),
);

/** Finds the listeners that clash with a given one by lookup. Only the first port counts, as only pods have ranges. */
export class ListenerIndex {
  readonly #bySocket = new Map<number, ActiveListener>();

  constructor(listeners: ActiveListener[] = []) {
    for (const listener of listeners) this.add(listener);
  }

  add(listener: ActiveListener): void {
    for (const offset of OFFSETS[listener.protocol]!) this.#bySocket.set(offset + listener.port, listener);
  }

  clashingWith({ protocol, port }: ActiveListener): ActiveListener[] {
    const found: ActiveListener[] = [];
    for (const offset of OFFSETS[protocol]!) {
      const listener = this.#bySocket.get(offset + port);
      if (listener) found.push(listener);
    }
    return found;
  }
}
