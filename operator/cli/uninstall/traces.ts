/** Takes back what Berth has written on other people's objects. What users wrote there for Berth stays. */
import pLimit from 'p-limit';
import { type Kind, Kinds } from '../../api/kinds.ts';
import type { Labels, Resource, Service } from '../../api/kubernetes.ts';
import {
  ALLOCATED_CONDITION,
  Game,
  GATEWAY_CONTROLLER,
  Label,
  PodAnnotation,
  SERVED_CONDITION,
  ServiceResult,
} from '../../api/names.ts';
import { hasStatus } from '../../kube/client.ts';
import type { Connection } from '../connection.ts';
import { berthClasses } from './objects.ts';

const AT_ONCE = 16;
const ATTEMPTS = 5;

interface Traces<T> {
  labels?: string[];
  annotations?: string[];
  /** A patch for the status, if that needs one. */
  status?: (object: T) => object | undefined;
}

function removalOf(own: Labels = {}, keys: string[] = []): Record<string, null> | undefined {
  const present = keys.filter((key) => key in own);
  return present.length > 0 ? Object.fromEntries(present.map((key) => [key, null])) : undefined;
}

async function erase<T extends Resource>(
  { client }: Connection,
  kind: Kind<T>,
  objects: T[],
  traces: Traces<T>,
): Promise<void> {
  async function eraseOne(object: T | undefined, attempt = 1): Promise<void> {
    if (!object) return;
    const { metadata } = object;
    const status = traces.status?.(object);
    const labels = removalOf(metadata.labels, traces.labels);
    const annotations = removalOf(metadata.annotations, traces.annotations);
    try {
      // The status goes first, since the labels and annotations are how a second run finds the object.
      if (status)
        await client.patch(
          kind,
          metadata,
          { metadata: { resourceVersion: metadata.resourceVersion }, status },
          'status',
        );
      if (labels ?? annotations) await client.patch(kind, metadata, { metadata: { labels, annotations } });
    } catch (error) {
      if (!hasStatus(error, 404, 409) || attempt === ATTEMPTS) throw error;
      await eraseOne(await client.get(kind, metadata), attempt + 1);
    }
  }
  await pLimit(AT_ONCE).map(objects, (object) => eraseOne(object));
}

const without = <C extends { type: string }>(conditions: C[] | undefined, type: string): C[] | undefined =>
  conditions?.some((each) => each.type === type) ? conditions.filter((each) => each.type !== type) : undefined;

/** The other load balancer still writes the status of a Service that was adopted from it. */
function serviceStatus({ metadata, status }: Service, keepsAddresses: boolean): object | undefined {
  const isCleared = !keepsAddresses && metadata.annotations?.[ServiceResult.vip] && !metadata.labels?.[Label.adopt];
  const conditions = without(status?.conditions, SERVED_CONDITION);
  return isCleared || conditions ? { conditions, loadBalancer: isCleared ? { ingress: null } : undefined } : undefined;
}

async function eraseGatewayStatus(connection: Connection): Promise<void> {
  const classes = (await berthClasses(connection)).map(({ name }) => name);
  await erase(connection, Kinds.gateway, await connection.list(Kinds.gateway), {
    status: ({ spec }) =>
      classes.includes(spec.gatewayClassName) ? { addresses: null, conditions: null, listeners: null } : undefined,
  });
  for (const kind of [Kinds.tcpRoute, Kinds.udpRoute])
    await erase(connection, kind, await connection.list(kind), {
      status: ({ status }) => {
        const parents = status?.parents?.filter(({ controllerName }) => controllerName !== GATEWAY_CONTROLLER);
        return parents?.length === status?.parents?.length ? undefined : { parents };
      },
    });
}

/** A pod's readiness gate stays open, or the pod would turn unready. */
export async function eraseTraces(connection: Connection, keepsAddresses: boolean): Promise<void> {
  const labelled = <T extends Resource>(kind: Kind<T>, labelSelector: string): Promise<T[]> =>
    connection.list(kind, { labelSelector });
  await erase(connection, Kinds.service, await connection.list(Kinds.service), {
    labels: [Label.adopt],
    annotations: Object.values(ServiceResult),
    status: (service) => serviceStatus(service, keepsAddresses),
  });
  await erase(connection, Kinds.pod, await labelled(Kinds.pod, Label.ready), {
    labels: [Label.ready, Game.updateBlocker],
    annotations: [PodAnnotation.endpoints, Game.networkStatus],
    status: ({ status }) => {
      const conditions = without(status?.conditions, ALLOCATED_CONDITION);
      return conditions && { conditions };
    },
  });
  await erase(connection, Kinds.pod, await labelled(Kinds.pod, Label.hasEgress), {
    labels: [Label.hasEgress],
    annotations: [PodAnnotation.egressFrom],
  });
  await erase(connection, Kinds.agonesServer, await labelled(Kinds.agonesServer, Label.ready), {
    labels: [Label.ready],
    annotations: [PodAnnotation.endpoints],
  });
  await erase(connection, Kinds.node, await connection.list(Kinds.node), { labels: [Label.drained, Label.adopt] });
  await eraseGatewayStatus(connection);
}
