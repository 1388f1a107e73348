import { type Address, parseAddress } from '../../api/values/address.ts';
import type { ActiveListener, Backend, ClaimRules } from '../../api/claim.ts';

/** A backend, as one listener on one address reaches it. */
export interface Target {
  address: Address;
  port: number;
  id?: string;
  node?: string;
  local: boolean;
  state?: Backend['state'];
  /** Set only for the backends of a Gateway's route. */
  weight?: number;
  healthy: boolean;
  /** The Service's topology hints assign this backend to this node. */
  hinted: boolean;
  via?: Address;
}

/** Caches each backend's parsed addresses, as many ports may lead to it. */
const parsed = new WeakMap<Backend, { address?: Address; via?: Address }>();

function addressesOf(backend: Backend): { address?: Address; via?: Address } {
  if (!parsed.has(backend))
    parsed.set(backend, { address: parseAddress(backend.address), via: parseAddress(backend.via ?? '') });
  return parsed.get(backend)!;
}

export function targetsOf(status: ClaimRules, vip: Address, listener: ActiveListener, node: string): Target[] {
  const hinted = new Set(status.hinted);
  return (status.backends ?? []).flatMap((backend): Target | [] => {
    const { address, via } = addressesOf(backend);
    const ports = status.portSets?.[backend.portSet ?? -1] ?? backend.ports;
    const port = ports ? ports[listener.name] : (listener.targetPort ?? listener.port);
    if (address?.family !== vip.family || typeof port !== 'number') return [];
    return {
      address,
      port,
      id: backend.id,
      node: backend.node,
      local: backend.node === node,
      state: backend.state,
      weight: backend.weight,
      healthy: backend.healthy ?? true,
      hinted: hinted.has(backend.address),
      via,
    };
  });
}

/** The targets that have a quality, or all if none has. */
export function preferring(targets: Target[], quality: 'local' | 'healthy' | 'hinted'): Target[] {
  const best = targets.filter((target) => target[quality]);
  return best.length > 0 ? best : targets;
}
