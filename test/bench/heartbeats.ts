// This checkout's agents and those of the last release, in turns in one cluster.
import { api, BEHIND_N3, BOTH, lab, serve, settleOn, signalAgent } from '../e2e/fixture.ts';
import { undoAll } from '../lab/afterwards.ts';
import { BERTH_IMAGE } from '../lab/cluster/cluster.ts';
import { setSwitchRules } from '../lab/cluster/network.ts';
import { onlyArpFor, tapSwitch } from '../lab/cluster/switch.ts';
import { LAST_RELEASE, setAgentImage } from '../lab/install/releases.ts';
import { connecting, cutRepeatedly } from './gaps.ts';
import { median, spread, table } from './report.ts';

const [TURNS, CUTS] = [2, 10];
const AGENTS = { [LAST_RELEASE.version]: LAST_RELEASE.image, 'this checkout': BERTH_IMAGE };

const onN1 = (vips) => ({ prepare: () => settleOn(vips, 'n1'), everyMs: 3 });

export async function againstRelease() {
  const vips = await serve('web', {}, BEHIND_N3);
  const figures = {};
  const note = (title, name, values) => ((figures[title] ??= {})[name] ??= []).push(...values);
  for (let turn = 0; turn < TURNS; turn++) {
    for (const [name, image] of Object.entries(AGENTS)) {
      await setAgentImage(lab, image, { atOnce: true });
      for (const failoverAfter of ['30ms', '100ms']) {
        await api.patch('pool', 'lan', { spec: { failoverAfter } });
        note(
          `gap at ${failoverAfter}, ms`,
          name,
          (await cutRepeatedly(CUTS, vips, connecting(vips), onN1(vips))).flat(),
        );
      }
    }
  }
  const row = table(`median of ${TURNS} turns, with ${CUTS} cuts in each`, ...Object.keys(AGENTS), 'ratio');
  for (const [title, byName] of Object.entries(figures)) {
    const [old, now] = Object.values(byName).map(median);
    row(title, old.toFixed(1), now.toFixed(1), (now / old).toFixed(2));
  }
}

export async function halfDead() {
  const vips = await serve('web', { forwarding: 'Direct' }, BOTH);
  const row = table(`new connections fail for, over ${CUTS} faults`, 'IPv4 median', 'worst', 'IPv6 median', 'worst');
  const measure = async (title, fault) =>
    row(
      title,
      ...(
        await cutRepeatedly(CUTS, vips, connecting(vips), {
          ...onN1(vips),
          fault,
          afterMs: 3000,
          untilLastFailure: true,
        })
      ).flatMap(spread),
    );
  await measure('the switch passes only ARP for the holder', async (node) => {
    await setSwitchRules(lab, ...onlyArpFor(node));
    return () => setSwitchRules(lab);
  });
  await measure("the holder's agent is stalled, and its rules are gone", async (node) => {
    const pid = await signalAgent(node, 'SIGSTOP');
    await lab.on(node, ['nft', 'delete table ip berth; delete table ip6 berth']);
    return () => process.kill(pid, 'SIGCONT');
  });
  await tapSwitch(lab, 'cache');
  await measure('the holder is cut off, and the switch answers ARP for it');
  await undoAll();
}
