/** Finds other programs on the node that speak BGP or BFD, such as a CNI's, so that Berth does not disrupt them. */
import { type Address, parseAddress } from '../../../api/values/address.ts';
import { BFD_PORTS, type Session } from '../../../core/bgp/session.ts';
import { run } from '../../../lib/command.ts';

/** Parses `address%interface:port`, as `ss` prints it. Returns undefined for a wildcard. */
function hostOf(text = ''): Address | undefined {
  const address = parseAddress(text.replace(/:[^:]*$/, '').replace(/%.*|[[\]]|::ffff:/g, ''));
  return address?.value ? address : undefined;
}

/** The local and the remote address of each socket that `ss` lists with these arguments. */
async function socketsOf(...args: string[]): Promise<[own?: Address, other?: Address][]> {
  const lines = (await run('ss', ['-Hn', ...args])).split('\n').filter(Boolean);
  return lines.map((line) => line.trim().split(/\s+/).slice(-2).map(hostOf) as [Address?, Address?]);
}

/**
 * A router keeps one session for each peer address, so two speakers on one address would keep displacing each other.
 */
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

/**
 * Looks for another program on the BFD port, whose packets BIRD would steal. A program that listens on the wildcard
 * address is assumed to use the default source address.
 */
export async function whyBfdTaken(session: Session): Promise<string | undefined> {
  const { source, peer } = session;
  const isChosen = !!(peer.source ?? peer.sourceInterface);
  const sockets = await socketsOf('-ua', source.family === 'IPv4' ? '-4' : '-6', `sport = :${bfdPortOf(session)}`);
  return sockets.some(([own]) => (own ? own.text === source.text : !isChosen))
    ? `another program runs BFD on ${source.text}; stop it, or set another sourceAddress`
    : undefined;
}
