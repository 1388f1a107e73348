/** Reads what the controller has found wrong with Gateways and their routes. */
import { type Gateway, type GatewayCondition, gatewayKeyOf, type GatewayRoute } from '../api/gateway.ts';
import { type Kind, Kinds } from '../api/kinds.ts';
import { keyOf, type Resource } from '../api/kubernetes.ts';
import { GATEWAY_CONTROLLER } from '../api/names.ts';
import type { Connection } from './connection.ts';

export interface GatewayFault {
  /** The key of the Gateway that the fault concerns. */
  gateway: string;
  /** The namespace of the object that has the fault. */
  namespace?: string;
  object: string;
  reason: string;
  message: string;
}

/** The failed conditions, except Programmed, for which the Gateway's claim has more detail. */
const failed = (conditions: GatewayCondition[] = []): GatewayCondition[] =>
  conditions.filter(({ type, status }) => status === 'False' && ['Accepted', 'ResolvedRefs'].includes(type));

function faultsOfGateway({ metadata, status }: Gateway): GatewayFault[] {
  const [gateway, { namespace }] = [keyOf(metadata), metadata];
  const faultsIn = (object: string, conditions?: GatewayCondition[]): GatewayFault[] =>
    failed(conditions).map(({ reason, message }) => ({ gateway, namespace, object, reason, message }));
  return [
    ...(status?.listeners ?? []).flatMap(({ name, conditions }) =>
      faultsIn(`listener ${name} of gateway ${gateway}`, conditions),
    ),
    ...faultsIn(`gateway ${gateway}`, status?.conditions).filter(({ reason }) => reason !== 'ListenersNotValid'),
  ];
}

const faultsOfRoute = ({ kind }: Kind, route: GatewayRoute): GatewayFault[] =>
  (route.status?.parents ?? [])
    .filter(({ controllerName }) => controllerName === GATEWAY_CONTROLLER)
    .flatMap(({ parentRef, conditions }) =>
      failed(conditions).map(({ reason, message }) => ({
        gateway: gatewayKeyOf(route, parentRef) ?? '',
        namespace: route.metadata.namespace,
        object: `${kind.toLowerCase()} ${keyOf(route.metadata)}`,
        reason,
        message,
      })),
    );

/** Returns an empty list in a cluster without the Gateway API. */
export async function readGatewayFaults(connection: Connection): Promise<GatewayFault[]> {
  const list = <T extends Resource>(kind: Kind<T>): Promise<T[]> => connection.listInReadableNamespaces(kind);
  const [classes, gateways, ...routes] = await Promise.all([
    connection.list(Kinds.gatewayClass),
    list(Kinds.gateway),
    list(Kinds.tcpRoute),
    list(Kinds.udpRoute),
  ]);
  const own = classes.flatMap(({ metadata, spec }) =>
    spec.controllerName === GATEWAY_CONTROLLER ? metadata.name : [],
  );
  return [
    ...gateways.filter(({ spec }) => own.includes(spec.gatewayClassName)).flatMap(faultsOfGateway),
    ...[Kinds.tcpRoute, Kinds.udpRoute].flatMap((kind, index) =>
      routes[index]!.flatMap((route) => faultsOfRoute(kind, route)),
    ),
  ];
}
