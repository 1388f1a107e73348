import { execFile, type ExecFileException } from 'node:child_process';
import { promisify } from 'node:util';

/** HAProxy checks a file of ten thousand listeners in a few seconds, so a command that runs this long is stuck. */
const TIMEOUT_SECONDS = 30;

export class CommandError extends Error {
  readonly stderr: string;

  constructor(command: string, stderr: string) {
    super(`${command} failed: ${stderr.trim().slice(0, 500)}`);
    this.stderr = stderr;
  }
}

/** Runs a program with no shell, and returns its stdout. `timeout(1)` kills a program that hangs, with its children. */
export async function run(command: string, args: string[], seconds = TIMEOUT_SECONDS): Promise<string> {
  try {
    return (
      await promisify(execFile)('timeout', ['-s', 'KILL', `${seconds}`, command, ...args], { maxBuffer: Infinity })
    ).stdout;
  } catch (error) {
    const { signal, stderr, message } = error as ExecFileException;
    throw new CommandError(command, signal === 'SIGKILL' ? `it did not end within ${seconds} s` : stderr || message);
  }
}
