/** Infers where packets are lost, by comparing the results of the live check's forwarding modes. */
import { someOf, tidy } from '../../../api/values/text.ts';
import type { Check } from '../../output.ts';
import type { NodeInfo } from '../../snapshot.ts';
import { checkArp, checkFirewalls, checkReversePath } from '../nodes.ts';
import type { Survey } from './survey.ts';

export type Mode = 'KubeProxy' | 'NAT' | 'Direct';

/** The result of testing one forwarding mode. */
export interface TrialOutcome {
  mode: Mode;
  /** One survey for each address that this machine has a route to. */
  surveys: Survey[];
  /** The nodes whose client pod got no answer from the Service. */
  unanswered: string[];
  /** The nodes that clients' packets enter by. */
  entries: string[];
  /** The addresses that this machine reaches through a router, although it shares a subnet with the nodes. */
  roundabout?: string[];
}

export interface LiveFindings {
  /** The nodes with a ready pod. */
  servers: string[];
  members: NodeInfo[];
  /** The outcome of NAT. It is the baseline for the other modes, since NAT needs only the pod network. */
  nat?: TrialOutcome;
}

const failedIn = ({ surveys }: TrialOutcome): Survey[] =>
  surveys.filter(({ unreached, isLossy }) => isLossy || unreached[0]);
export const works = (outcome: TrialOutcome): boolean => failedIn(outcome).length + outcome.unanswered.length === 0;

function symptomsOf(outcome: TrialOutcome, servers: string[]): string[] {
  const fromHere = failedIn(outcome).map(({ host, unreached }) => {
    if (unreached.length === servers.length) return `${host} does not answer this machine`;
    return unreached[0] ? `${host} never led to the pod on ${someOf(unreached)}` : `some connections to ${host} fail`;
  });
  return [...fromHere, ...(outcome.unanswered[0] ? [`no answer came to ${someOf(outcome.unanswered)}`] : [])];
}

function causeOf(outcome: TrialOutcome, { servers, members, nat }: LiveFindings): Pick<Check, 'message' | 'fix'> {
  const { mode, unanswered, entries } = outcome;
  const failed = failedIn(outcome);
  const reachesNoPod = failed.some(({ unreached }) => unreached.length === servers.length);
  const cutOff = reachesNoPod ? [] : tidy(failed.flatMap(({ unreached }) => unreached));
  const suspects = tidy([...cutOff, ...unanswered, ...(failed[0] && !cutOff[0] ? entries : [])]);
  if (nat && works(nat) && mode === 'KubeProxy')
    return {
      message: `kube-proxy on ${someOf(suspects)} does not forward the Service, although NAT works`,
      fix: "see that kube-proxy, or what replaces it, runs there and reaches the API server; or set the pool's serviceForwarding to Auto",
    };
  if (nat && works(nat))
    return {
      message: `something filters packets with the client's address or the VIP as their source, to or from ${someOf(suspects)}, although NAT works`,
      fix: "switch off the switch's or the hypervisor's anti-spoofing for the nodes, admit clients in any NetworkPolicy, or set the pool's serviceForwarding to NAT",
    };
  const onPath = members.filter(({ name }) => suspects.includes(name) || entries.includes(name));
  const hazard = [checkFirewalls(onPath), checkReversePath(onPath), checkArp(members)].find(
    ({ level }) => level !== 'ok',
  );
  if (hazard) return { message: hazard.message, fix: hazard.fix };
  if (reachesNoPod && unanswered.length === 0 && failed.every(({ host }) => outcome.roundabout?.includes(host)))
    return {
      message:
        "this machine is on the nodes' subnet, so replies pass its router by, and a router that tracks connections then drops them",
      fix: "have the router pass such packets without tracking them, put the clients on another subnet, or give them an address of the nodes' subnet from an L2 pool",
    };
  if (reachesNoPod && unanswered.length === 0)
    return {
      message: `the nodes reach the address, but packets between this machine and ${someOf(entries)} do not arrive`,
      fix: "run this from a client's network. If it fails there too, see the routes and firewalls between, and the switch's ARP inspection and port security",
    };
  return {
    message: `the pod network does not carry packets to or from ${someOf(suspects)}`,
    fix: 'see the CNI on those nodes, and any NetworkPolicy that covers the namespace',
  };
}

export function judge(outcome: TrialOutcome, findings: LiveFindings): Check {
  const name = `Live: ${outcome.mode}`;
  if (!works(outcome))
    return { name, level: 'problem', ...causeOf(outcome, findings), details: symptomsOf(outcome, findings.servers) };
  const count = findings.servers.length;
  const fromHere = outcome.surveys[0] ? `this machine reaches the pod on each of ${count} nodes, and ` : '';
  return { name, level: 'ok', message: `${fromHere}every node gets an answer` };
}
