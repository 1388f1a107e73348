/** `berth doctor`: what in the cluster keeps Berth from working, or will. */
import { type Kind, Kinds } from '../../api/kinds.ts';
import type { Connection } from '../connection.ts';
import { AGENT_DAEMON_SET } from '../../api/names.ts';
import { checkInstallation, flagOf, readInstallation } from '../installation.ts';
import { type Check, checkLines, type Format, hasProblem, print } from '../output.ts';
import { Snapshot } from '../snapshot.ts';
import { checkReleases, checkStranded } from './addresses.ts';
import { checkBgp } from './bgp.ts';
import { checkArpFilter, checkDirectForwarding, checkGuard, checkListeners } from './kernels.ts';
import { liveChecks, type LiveSettings } from './live/live.ts';
import { checkCilium } from './cilium.ts';
import { checkAgones, checkKruiseGame } from './game-operators.ts';
import { checkRivals, recentRivalries } from './neighbours.ts';
import { checkNodeAddresses } from './node-addresses.ts';
import { checkAgents, checkArp, checkDrains, checkFirewalls, checkHeartbeats, checkReversePath } from './nodes.ts';
import { checkOldDefaults, checkPools } from './pools.ts';
import { checkDeletions, checkNodePorts } from './services.ts';
import { checkVersions } from './versions.ts';

/** Returns whether it found no problem. */
export async function doctor(connection: Connection, format?: Format, live?: LiveSettings): Promise<boolean> {
  const [snapshot, installation, deployments, daemonSets, rivalries] = await Promise.all([
    Snapshot.read(connection),
    readInstallation(connection),
    connection.list(Kinds.deployment),
    connection.list(Kinds.daemonSet),
    recentRivalries(connection),
  ]);
  const given = (kinds: Kind[], check: Check): Check => {
    const unread = kinds.find(({ plural }) => connection.forbidden.has(plural));
    return unread ? { name: check.name, level: 'skipped', message: `you may not read ${unread.plural}` } : check;
  };
  const reports = [Kinds.node, Kinds.lease, Kinds.berthNode];
  const agents = daemonSets.find(({ metadata }) => metadata.name === AGENT_DAEMON_SET);
  const checks = [
    ...(await checkInstallation(connection, installation)),
    given(reports, checkAgents(snapshot.members, connection.berthNamespace, flagOf(agents, 'proxy') !== 'false')),
    given([Kinds.node], checkDrains(snapshot.members)),
    given(reports, checkGuard(snapshot)),
    given(reports, checkListeners(snapshot.members)),
    given(reports, checkDirectForwarding(snapshot.members)),
    given([Kinds.pool], checkPools(snapshot)),
    given([Kinds.pool], checkOldDefaults(snapshot)),
    ...checkBgp(snapshot).map((check) => given([Kinds.bgpPeer], check)),
    given([Kinds.binding], checkReleases(snapshot)),
    given([Kinds.binding, Kinds.pool], checkStranded(snapshot)),
    given([Kinds.service], checkDeletions(snapshot, installation)),
    given([Kinds.service, Kinds.claim], checkNodePorts(snapshot)),
    given(
      [Kinds.deployment, Kinds.daemonSet],
      checkRivals([...deployments, ...daemonSets], rivalries, installation, snapshot),
    ),
    given(reports, checkArp(snapshot.members)),
    given(reports, checkHeartbeats(snapshot.members)),
    given(reports, checkArpFilter(snapshot.members)),
    given(reports, checkReversePath(snapshot.members)),
    given([Kinds.node, Kinds.binding], checkNodeAddresses(snapshot)),
    given(reports, checkFirewalls(snapshot.members)),
    given([Kinds.node], checkVersions(snapshot)),
    ...(await checkCilium(connection, snapshot, daemonSets, agents)),
    given([Kinds.deployment], checkKruiseGame(deployments)),
    given([Kinds.deployment], checkAgones(deployments)),
  ];
  if (live && process.stderr.isTTY) console.error(`Trying a Service in ${live.namespace}, which takes about a minute.`);
  if (live) checks.push(...(await liveChecks(connection, snapshot.members, live)));
  print({ checks }, format, () => checkLines(checks));
  return !hasProblem(checks);
}
