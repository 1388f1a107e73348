import { spawn } from 'node:child_process';

/** Loading 50,000 rules takes a second, so a command that runs this long is stuck. */
const TIMEOUT_MS = 30_000;

export class CommandError extends Error {
  readonly stderr: string;

  constructor(command: string, stderr: string) {
    super(`${command} failed: ${stderr.trim().slice(0, 500)}`);
    this.stderr = stderr;
  }
}

/** Runs a program with no shell, and returns what it printed. */
export function run(command: string, args: string[], input?: string, name = command): Promise<string> {
  return new Promise((resolve, reject) => {
    const child = spawn(command, args, { timeout: TIMEOUT_MS });
    let [stdout, stderr] = ['', ''];
    child.stdout.setEncoding('utf8').on('data', (chunk: string) => (stdout += chunk));
    child.stderr.setEncoding('utf8').on('data', (chunk: string) => (stderr += chunk));
    child.on('error', (error) => reject(new CommandError(name, error.message)));
    child.on('close', (code, signal) =>
      code === 0 ? resolve(stdout) : reject(new CommandError(name, stderr || `${signal ?? code}`)),
    );
    // A program that exits early says why on stderr, which is more use than the broken pipe.
    child.stdin.on('error', () => undefined).end(input);
  });
}

/** For programs that read only regular files and pipes: Node.js gives a child a socket as its input. */
export const runPiped = (command: string, args: string[], input: string): Promise<string> =>
  run('sh', ['-c', 'cat | exec "$0" "$@"', command, ...args], input, command);
