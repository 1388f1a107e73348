import { succeeds } from '../lab/shell.ts';
import { lab } from './fixture.ts';

export const answersPing = (host, vip) => succeeds(lab.on(host, ['busybox', 'ping', '-c1', '-W1', vip]));
