/** `berth doctor`: finds what in the cluster keeps Berth from working, now or later. */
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

/** Runs and prints all checks. Returns true if none found a problem. */
export async function doctor(connection: Connection, format?: Format, live?: LiveSettings): Promise<boolean> {
  const [snapshot, installation, deployments, daemonSets, rivalries] = await Promise.all([
    Snapshot.read(connection),
    readInstallation(connection),
    connection.list(Kinds.deployment),
    connection.list(Kinds.daemonSet),
    recentRivalries(connection),
  ]);
  const ifReadable = (kinds: Kind[], check: Check): Check => {
    const unread = kinds.find(({ plural }) => connection.forbidden.has(plural));
    return unread ? { name: check.name, level: 'skipped', message: `you may not read ${unread.plural}` } : check;
  };
  const reports = [Kinds.node, Kinds.lease, Kinds.berthNode];
  const agents = daemonSets.find(({ metadata }) => metadata.name === AGENT_DAEMON_SET);
  const checks = [
    ...(await checkInstallation(connection, installation)),
    ifReadable(reports, checkAgents(snapshot.members, connection.berthNamespace, flagOf(agents, 'proxy') !== 'false')),
    ifReadable([Kinds.node], checkDrains(snapshot.members)),
    ifReadable(reports, checkGuard(snapshot)),
    ifReadable(reports, checkListeners(snapshot.members)),
    ifReadable(reports, checkDirectForwarding(snapshot.members)),
    ifReadable([Kinds.pool], checkPools(snapshot)),
    ifReadable([Kinds.pool], checkOldDefaults(snapshot)),
    ...checkBgp(snapshot).map((check) => ifReadable([Kinds.bgpPeer], check)),
    ifReadable([Kinds.binding], checkReleases(snapshot)),
    ifReadable([Kinds.binding, Kinds.pool], checkStranded(snapshot)),
    ifReadable([Kinds.service], checkDeletions(snapshot, installation)),
    ifReadable([Kinds.service, Kinds.claim], checkNodePorts(snapshot)),
    ifReadable(
      [Kinds.deployment, Kinds.daemonSet],
      checkRivals([...deployments, ...daemonSets], rivalries, installation, snapshot),
    ),
    ifReadable(reports, checkArp(snapshot.members)),
    ifReadable(reports, checkHeartbeats(snapshot.members)),
    ifReadable(reports, checkArpFilter(snapshot.members)),
    ifReadable(reports, checkReversePath(snapshot.members)),
    ifReadable([Kinds.node, Kinds.binding], checkNodeAddresses(snapshot)),
    ifReadable(reports, checkFirewalls(snapshot.members)),
    ifReadable([Kinds.node], checkVersions(snapshot)),
    ...(await checkCilium(connection, snapshot, daemonSets, agents)),
    ifReadable([Kinds.deployment], checkKruiseGame(deployments)),
    ifReadable([Kinds.deployment], checkAgones(deployments)),
  ];
  if (live && process.stderr.isTTY) console.error(`Trying a Service in ${live.namespace}, which takes about a minute.`);
  if (live) checks.push(...(await liveChecks(connection, snapshot.members, live)));
  print({ checks }, format, () => checkLines(checks));
  return !hasProblem(checks);
}
