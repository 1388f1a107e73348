// A second segment, on which the nodes have an address and no route. The client host is its router too.
import { afterwards } from '../lab/afterwards.ts';
import { addBridge, NODES, plug } from '../lab/cluster/network.ts';
import { agentsReport, lab } from './fixture.ts';

export const DMZ = { bridge: 'dmz', link: 'eth1', IPv4: '198.19.1', IPv6: '2001:db8:5:' };

export async function addSecondLink() {
  await addBridge(lab, DMZ.bridge);
  const hosts = { client: 77, ...Object.fromEntries(NODES.map((node, index) => [node, 11 + index])) };
  for (const [host, number] of Object.entries(hosts))
    await plug(lab, host, DMZ.link, DMZ.bridge, [`${DMZ.IPv4}.${number}/24`, `${DMZ.IPv6}:${number}/64`]);
  afterwards(async () => {
    await lab.ip(
      'switch',
      ...Object.keys(hosts).map((host) => `link delete ${host}-${DMZ.link}`),
      `link delete ${DMZ.bridge}`,
    );
    await agentsReport(DMZ.link, false);
  });
  await agentsReport(DMZ.link);
}
