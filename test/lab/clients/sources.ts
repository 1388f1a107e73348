/** Further addresses of the client host, so that one test can be several clients. The nodes route replies to that host. */
import { afterwards } from '../afterwards.ts';
import type { Lab } from '../lab.ts';
import { succeeds } from '../shell.ts';
import { Flow, type Protocol } from './traffic.ts';

const CLIENTS = 250;

/** A client has one IPv4 address, and two of an IPv6 /64. */
export const clientAt = (number: number, vip: string, host = 1): string =>
  vip.includes(':') ? `2001:db8:${(0xc000 + number).toString(16)}::${host}` : `198.18.0.${number}`;

export const rangesOfClient = (number: number): string[] => [clientAt(number, '.'), `${clientAt(number, ':')}/64`];

export async function addClients(lab: Lab): Promise<void> {
  const addresses = Array.from({ length: CLIENTS }, (_, index) => [
    `${clientAt(index + 1, '.')}/32`,
    ...[1, 2].map((host) => `${clientAt(index + 1, ':', host)}/128`),
  ]).flat();
  await lab.ip('client', ...addresses.map((each) => `address replace ${each} dev lo preferred_lft 0`));
  afterwards(() => lab.ip('client', ...addresses.map((each) => `address delete ${each} dev lo`)));
}

export interface Destination {
  vip: string;
  port: number;
  protocol: Protocol;
}

/** Begins a flow from each source at once, and returns those that get an answer. They stay open until the test ends. */
export async function openFrom(sources: string[], { protocol, vip, port }: Destination, waitMs = 700): Promise<Flow[]> {
  const flows = sources.map((source) => new Flow(protocol, vip, port, source));
  afterwards(() => flows.forEach((flow) => flow.close()));
  const answered = await Promise.all(flows.map((flow) => succeeds(flow.ask('hello', waitMs))));
  for (const flow of flows.filter((_, index) => !answered[index])) flow.close();
  return flows.filter((_, index) => answered[index]);
}
