// The contests' figures. A value is a number, or text where the contender did not finish.
import { ms, seconds } from '../report.ts';

const time = (value) => (value < 2000 ? ms(value) : seconds(value));
const gap = (value) => (value === 0 ? 'none' : time(value));
const count = (value) => value.toFixed(1);
const share = (value) => `${value.toFixed(1)}%`;
const mebibytes = (value) => `${Math.round(value)} MiB`;
const cpu = (value) => `${value.toFixed(1)} ms`;

const death = (key, title) => ({
  [key]: [`${title}: new connections fail for`, gap],
  [`${key}Kept`]: [`${title}: connections to living pods that carry on`],
});

const SERVICES = {
  oneAddress: ['one new Service until it has an address', time],
  oneReply: ['one new Service until its first reply', time],
  manyAddresses: ['1,000 Services until all have an address', time],
  manyReplies: ['1,000 Services until all answer', time],
  manyQuiet: ['1,000 Services until the last write about them', time],
  requests: ['API requests for each of those Services', count],
  manyDeleted: ['deleting them, until the last write about them', time],
  idleRequests: ['idle at 1,000: API requests a second', count],
  controllerCpu: ["idle at 1,000: controller's share of a core", share],
  agentCpu: ["idle at 1,000: agent's share of a core", share],
  controllerMemory: ["idle at 1,000: controller's memory", mebibytes],
  agentMemory: ["idle at 1,000: agent's memory", mebibytes],
  nodeMemory: ['idle at 1,000: memory of all its pods on a node', mebibytes],
};

const servicesUnder = (variant, label) =>
  Object.fromEntries(
    Object.entries(SERVICES).map(([key, [title, show]]) => [`${key}${variant}`, [`${label}: ${title}`, show]]),
  );

export const FIGURES = {
  cut: ['holder cut off, median gap', gap],
  cutWorst: ['the worst of those gaps', gap],
  cutNoApi: ['holder cut off with no API server, median gap', gap],
  outage: ['API server down for 60 s, gap', gap],
  restart: ['rolling restart of the agents, gap', gap],
  stall: ["holder's agent stopped for 10 s, gap", gap],
  ...death('holderDies', 'the holder dies'),
  ...death('holderDiesNoApi', 'the holder dies, no API server'),
  ...death('backendDies', 'another node dies'),
  ...death('backendDiesNoApi', 'another node dies, no API server'),
  ...death('bgpDies', 'BGP, a node dies'),
  bgpReturns: ['BGP, it returns: connections that carry on'],
  ...SERVICES,
  ...servicesUnder('KubeProxy', 'KubeProxy'),
  ...servicesUnder('Bgp', 'BGP'),
  cpuAtThousand: ['controller alone: CPU time for each of 1,000 Services', cpu],
  cpuAtTenThousand: ['controller alone: CPU time for each of 10,000 Services', cpu],
  memoryAtThousand: ['controller alone: memory at 1,000', mebibytes],
  memoryAtTenThousand: ['controller alone: memory at 10,000', mebibytes],
  hugeAddresses: ['controller alone: 10,000 Services until all have an address', time],
  hugeRequests: ['controller alone: idle API requests a second at 10,000', count],
  hugeCpu: ['controller alone: idle share of a core at 10,000', share],
  hugeDeleted: ['controller alone: deleting the 10,000', time],
};

export const format = (key, value = '') => (typeof value === 'string' ? value : FIGURES[key][1](value));

export function tableOf(results) {
  const rows = Object.entries(FIGURES)
    .filter(([key]) => results.some(({ figures }) => key in figures))
    .map(([key, [title]]) => [title, ...results.map(({ figures }) => format(key, figures[key]))]);
  const head = ['', ...results.map(({ name }) => name)];
  return [head, head.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}
