import { afterwards } from '../lab/afterwards.ts';
import { agentPid, kubeletPid } from '../lab/cluster/node.ts';
import { until } from '../lab/shell.ts';
import { api, lab, signalAgent } from './fixture.ts';

const setReady = (node, condition) =>
  lab.kubectl(
    'patch',
    'node',
    node,
    '--subresource=status',
    '--patch',
    JSON.stringify({ status: { conditions: [{ type: 'Ready', ...condition }] } }),
  );

/**
 * The lab's nodes have no systemd, from which a kubelet learns of a shutdown. So this stops the kubelet, and does
 * what it would. Once the agent has ended, it returns a function that brings the kubelet back.
 */
export async function stopAgentWithNode(node) {
  const kubelet = await kubeletPid(lab, node);
  process.kill(kubelet, 'SIGSTOP');
  const resume = async () => {
    await setReady(node, { status: 'True', reason: 'KubeletReady', message: '' });
    process.kill(kubelet, 'SIGCONT');
    await until('the pods to be ready', async () =>
      (await api.list('pod', 'test=fixture')).every(({ status }) =>
        status.conditions.every((condition) => condition.status === 'True'),
      ),
    );
  };
  afterwards(resume);
  // So that the agent has done nothing about the shutdown when its signal comes.
  const agent = await signalAgent(node, 'SIGSTOP');
  process.kill(agent, 'SIGTERM');
  await setReady(node, { status: 'False', reason: 'KubeletNotReady', message: 'node is shutting down' }).finally(() =>
    process.kill(agent, 'SIGCONT'),
  );
  await until('the agent to end', async () => (await agentPid(lab, node)) !== agent);
  return resume;
}
