/** Finds other programs on the node that speak BGP or BFD, such as a CNI's. Berth must take nothing from them. */
import { type Address, parseAddress } from '../../../api/values/address.ts';
import { BFD_PORTS, type Session } from '../../../core/bgp/session.ts';
import { run } from '../../../lib/command.ts';

/** Reads `address%interface:port`, as `ss` prints it. A wildcard has no address. */
function hostOf(text = ''): Address | undefined {
  const address = parseAddress(text.replace(/:[^:]*$/, '').replace(/%.*|[[\]]|::ffff:/g, ''));
  return address?.value ? address : undefined;
}

/** Each socket's own end, and the other. */
async function socketsOf(...args: string[]): Promise<[own?: Address, other?: Address][]> {
  const lines = (await run('ss', ['-Hn', ...args])).split('\n').filter(Boolean);
  return lines.map((line) => line.trim().split(/\s+/).slice(-2).map(hostOf) as [Address?, Address?]);
}

/** A router has one session for each address, so two speakers would take it from each other for ever. */
export async function whySessionTaken(
  { source, neighbour, peer }: Session,
  countsAttempts: boolean,
): Promise<string | undefined> {
  const states = ['state', 'established', ...(countsAttempts ? ['state', 'syn-sent'] : [])];
  const sockets = await socketsOf('-t', ...states, `( dport = :${peer.port} or sport = :179 )`);
  return sockets.some(([own, other]) => own?.text === source.text && other?.text === neighbour.text)
    ? `another program has a session from ${source.text} to ${neighbour.text}; stop it, or set another sourceAddress`
    : undefined;
}

export const bfdPortOf = ({ link }: Session): number => (link ? BFD_PORTS.direct : BFD_PORTS.multihop);

/** BIRD would get the other program's packets. One that listens everywhere is taken to use the usual source address. */
export async function whyBfdTaken(session: Session): Promise<string | undefined> {
  const { source, peer } = session;
  const isChosen = !!(peer.source ?? peer.sourceInterface);
  const sockets = await socketsOf('-ua', source.family === 'IPv4' ? '-4' : '-6', `sport = :${bfdPortOf(session)}`);
  return sockets.some(([own]) => (own ? own.text === source.text : !isChosen))
    ? `another program runs BFD on ${source.text}; stop it, or set another sourceAddress`
    : undefined;
}
