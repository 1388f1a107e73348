/**
 * The layer 2 thread. It only sends heartbeats, announces, and adds and removes addresses, so that no other work can
 * delay a failover.
 */
import { parentPort, workerData } from 'node:worker_threads';
import { requestShortTimeSlice } from '../../linux/scheduler.ts';
import { connect, type MainCalls, type ThreadCalls, type ThreadSettings } from './messages.ts';
import { L2Speaker } from './speaker.ts';

requestShortTimeSlice();

const calls: ThreadCalls = {
  adopt: (leftovers) => speaker.adopt(leftovers),
  update: (changes) => speaker.update(changes),
  standDown: (address, id) => speaker.standDown(address, id),
  standBy: (address) => speaker.standBy(address),
  renew: () => speaker.renew(),
  statusOf: (address) => speaker.statusOf(address),
};
const main = connect<MainCalls, ThreadCalls>(parentPort!, calls, [
  'release',
  'tell',
  'saveEpochs',
  'saveAnswerers',
  'tellArpOnly',
  'warn',
]);
const speaker = new L2Speaker(workerData as ThreadSettings, main);
