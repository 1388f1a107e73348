/**
 * Reads what the CNI gave each pod of this node. containerd and CRI-O write that to a file before the pod's first
 * container starts, and delete it with the pod's network. The API server learns the address a second or more later.
 */
import { type FSWatcher, readdirSync, readFileSync, statSync, watch } from 'node:fs';
import { join } from 'node:path';
import { type Address, parsePrefixed } from '../../api/values/address.ts';
import { type Logger, messageOf } from '../../lib/log.ts';

/** An address of a pod, and what tells its packets from those of a later pod with the same address. */
export interface PodInterface {
  address: Address;
  mac?: string;
  /** The node's end of the pod's link, if the CNI names no MAC. */
  link?: string;
}

export interface Sandbox {
  uid: string;
  writtenAt: number;
  interfaces: PodInterface[];
}

/** The format `cniCacheV1` of libcni. */
interface CachedResult {
  ifName: string;
  cniArgs?: [name: string, value: string][];
  result: {
    interfaces?: { name: string; mac?: string; sandbox?: string }[];
    ips?: { address: string; interface?: number }[];
  };
}

const MAC = /^[\da-f]{2}(:[\da-f]{2}){5}$/i;

/** Parses one CNI result file. Throws if the file is only half written. */
function readSandbox(path: string): Sandbox | undefined {
  const { ifName, cniArgs, result } = JSON.parse(readFileSync(path, 'utf8')) as CachedResult;
  const [uid, links] = [new Map(cniArgs).get('K8S_POD_UID'), result.interfaces ?? []];
  const onNode = links.filter(({ sandbox }) => !sandbox);
  const interfaces = (result.ips ?? []).flatMap((ip): PodInterface | [] => {
    const [address, { mac = '', sandbox = '' } = {}] = [parsePrefixed(ip.address)?.address, links[ip.interface ?? -1]];
    if (!address) return [];
    return sandbox && MAC.test(mac) ? { address, mac } : { address, link: onNode[1] ? undefined : onNode[0]?.name };
  });
  return uid && ifName !== 'lo' ? { uid, writtenAt: statSync(path).mtimeMs, interfaces } : undefined;
}

export class Sandboxes {
  readonly #folder: string | undefined;
  readonly #onChange: () => void;
  readonly #log: Logger;
  /** The parsed files, by name. A name contains its sandbox's ID, so each file is read only once. */
  #byFile = new Map<string, Sandbox | undefined>();
  #watcher?: FSWatcher;
  #hasWarned = false;

  /** `onChange` is called for changes in the folder, from the first `read` until `close`. */
  constructor(folder: string | undefined, onChange: () => void, log: Logger) {
    [this.#folder, this.#onChange, this.#log] = [folder, onChange, log];
  }

  read(): Sandbox[] {
    const [folder, before] = [this.#folder, this.#byFile];
    if (!folder) return [];
    this.#byFile = new Map();
    // A watch fails on a node that has used up its inotify instances. Only the API server's events then prompt a read.
    this.#attempt(() => (this.#watcher ??= watch(folder, { persistent: false }, this.#onChange)));
    for (const name of this.#attempt(() => readdirSync(folder)) ?? []) {
      try {
        this.#byFile.set(name, before.has(name) ? before.get(name) : readSandbox(join(folder, name)));
      } catch {
        // The runtime is writing or deleting the file, and the watch will tell when it is done.
      }
    }
    return [...this.#byFile.values()].filter((sandbox) => !!sandbox);
  }

  close(): void {
    this.#watcher?.close();
    this.#watcher = undefined;
    this.#byFile.clear();
  }

  #attempt<T>(action: () => T): T | undefined {
    try {
      return action();
    } catch (error) {
      if (!this.#hasWarned)
        this.#log.warn("cannot follow the container runtime's CNI results", { error: messageOf(error) });
      this.#hasWarned = true;
      return undefined;
    }
  }
}
