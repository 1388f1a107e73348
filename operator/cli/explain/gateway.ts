/** The steps that concern a Gateway and its routes. */
import type { LoadBalancerClaim, ResolvedRoute } from '../../api/claim.ts';
import type { Gateway } from '../../api/gateway.ts';
import { Kinds } from '../../api/kinds.ts';
import { keyOf } from '../../api/kubernetes.ts';
import { GATEWAY_CONTROLLER } from '../../api/names.ts';
import { readGateway } from '../../api/requests/gateway-request.ts';
import { quote, someOf } from '../../api/values/text.ts';
import { orAbsent } from '../../lib/or-absent.ts';
import type { Connection } from '../connection.ts';
import { readGatewayFaults } from '../gateways.ts';
import type { Check } from '../output.ts';

function routeText({ name, listeners, services }: ResolvedRoute): string {
  const total = services.reduce((sum, { weight }) => sum + weight, 0) || 1;
  const shares = services.map(
    ({ key, weight }) => `${Number(((100 * weight) / total).toFixed(1))}% ${key ? `to ${key}` : 'refused'}`,
  );
  return `${someOf(listeners)}: ${name}, ${shares.join(', ')}`;
}

export async function gatewaySteps(
  gateway: Gateway,
  claim: LoadBalancerClaim | undefined,
  connection: Connection,
): Promise<Check[]> {
  const [key, className] = [keyOf(gateway.metadata), gateway.spec.gatewayClassName];
  const problem = (message: string, fix: string): Check[] => [{ name: 'Gateway', level: 'problem', message, fix }];
  const gatewayClass = await connection.get(Kinds.gatewayClass, { name: className });
  if (!connection.forbidden.has(Kinds.gatewayClass.plural) && gatewayClass?.spec.controllerName !== GATEWAY_CONTROLLER)
    return problem(
      `${key} has the class ${quote(className)}, which ${gatewayClass ? "is another controller's" : 'does not exist'}`,
      `Name a GatewayClass whose controllerName is ${GATEWAY_CONTROLLER}.`,
    );
  const { refusal, spec, problems } = readGateway(gateway);
  if (refusal) return problem(refusal.message, 'Correct the Gateway.');
  if (!spec.listeners) return problem(`${key} has no listener that Berth can serve`, 'Give it a TCP or UDP listener.');

  const faults = (await readGatewayFaults(connection)).filter((fault) => fault.gateway === key);
  const routes = claim?.status?.routes ?? [];
  const idle = spec.listeners.filter(({ name }) => !routes.some(({ listeners }) => listeners.includes(name)));
  const warnings = [
    ...faults.map(({ object, message }) => `${object}: ${message}`),
    ...(claim?.status && idle[0]
      ? [`no route is attached to the listener ${someOf(idle.map(({ name }) => name))}`]
      : []),
  ];
  return [
    {
      name: 'Gateway',
      level: problems.warnings[0] ? 'warning' : 'ok',
      message: `${key} is Berth's to serve`,
      details: orAbsent(problems.warnings),
    },
    {
      name: 'Routes',
      level: warnings[0] ? 'warning' : 'ok',
      message: warnings[0] ?? 'each listener has one',
      details: [...warnings.slice(1), ...routes.map(routeText)],
    },
  ];
}
