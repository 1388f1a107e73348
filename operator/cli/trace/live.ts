/** `berth trace --live`: shows a client's real packets as they pass through the nodes. */
import { setMaxListeners } from 'node:events';
import { macsOf, reportOf } from '../../api/agent-report.ts';
import { Kinds } from '../../api/kinds.ts';
import type { SeenPacket, TraceQuestion } from '../../api/traffic.ts';
import { printable } from '../../api/values/text.ts';
import { tunnelEndOf } from '../../core/forwarding/tunnel.ts';
import { messageOf } from '../../lib/log.ts';
import { type Agents, describeMissing, MissingPermissionError } from '../agents.ts';
import type { Connection } from '../connection.ts';
import type { Format } from '../output.ts';
import { printNext, untilInterrupted } from '../screen.ts';
import { outcomeText, socketText } from './wording.ts';

export interface LiveTrace {
  agents: Agents;
  question: TraceQuestion;
  /** Only the packets of this port are shown. */
  port?: { port: number; protocol?: string };
  seconds: number;
}

async function nodesByMac(connection: Connection): Promise<Map<string, string>> {
  const pairs = (await connection.list(Kinds.berthNode)).flatMap((berthNode) => {
    const { name } = berthNode.metadata;
    const macs = [...(reportOf(berthNode)?.links.flatMap(macsOf) ?? []), tunnelEndOf(name, []).mac];
    return macs.map((mac): [string, string] => [mac, name]);
  });
  return new Map(pairs);
}

function lineOf({ at, link, direction, isReply, kind, flow, outcome }: SeenPacket, node: string, peer: string): string {
  const ends = [socketText(flow.client, flow.clientPort), socketText(flow.vip, flow.port)];
  const way = `${direction === 'in' ? 'from' : 'to'} ${peer} on ${link}`;
  const fate = outcome ? `; ${node} ${outcomeText(outcome)}` : '';
  const time = new Date(at).toISOString().slice(11, 23);
  return printable(`${time}  ${node}  ${kind} ${(isReply ? ends.reverse() : ends).join(' > ')}  ${way}${fate}`);
}

/** Returns whether any packet of the client has arrived. */
export async function traceLive(connection: Connection, live: LiveTrace, format?: Format): Promise<boolean> {
  const {
    agents,
    question: { client, clientPort, vip },
    port,
    seconds,
  } = live;
  const [names, ending] = [await nodesByMac(connection), new AbortController()];
  const signal = AbortSignal.any([ending.signal, untilInterrupted()]);
  setMaxListeners(0, signal);
  const isAsked = ({ flow }: SeenPacket): boolean =>
    flow.clientPort === (clientPort ?? flow.clientPort) &&
    flow.port === (port?.port ?? flow.port) &&
    flow.protocol === (port?.protocol ?? flow.protocol);
  const [unready, lost] = [new Set(agents.nodes), new Set<string>()];
  let hasSeen = false;
  let timer: NodeJS.Timeout | undefined;
  const noteReady = (node: string): void => {
    if (!unready.delete(node) || unready.size > 0 || lost.size === agents.nodes.length) return;
    console.error(
      `Listening on ${agents.nodes.length - lost.size} nodes for ${seconds} s, for packets between ${client} and ${vip}.`,
    );
    timer = setTimeout(() => ending.abort(), seconds * 1000);
  };
  const listen = async (node: string): Promise<void> => {
    try {
      for await (const packets of agents.stream(node, 'packets', { client, vip }, signal)) {
        noteReady(node);
        for (const packet of packets.filter(isAsked)) {
          const peer = names.get(packet.mac);
          printNext({ node, peer, ...packet }, format, () => [lineOf(packet, node, peer ?? packet.mac)]);
          hasSeen = true;
        }
      }
    } catch (error) {
      if (error instanceof MissingPermissionError) throw error;
      if (signal.aborted) return;
      console.error(printable(describeMissing({ node, why: messageOf(error) })));
      lost.add(node);
      noteReady(node);
    }
  };
  await Promise.all(agents.nodes.map(listen)).finally(() => (ending.abort(), clearTimeout(timer)));
  if (lost.size === agents.nodes.length) throw new Error('no agent answers; run berth doctor');
  if (!hasSeen)
    console.error(`No packet of ${client} has reached a node. If a router translates its address, trace that one.`);
  return hasSeen;
}
