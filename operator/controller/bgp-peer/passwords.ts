import type { BgpPeer } from '../../api/bgp.ts';
import { API_VERSION, PASSWORDS_SECRET } from '../../api/names.ts';
import { Kinds } from '../../api/kinds.ts';
import { trimPassword, whyBadPassword } from '../../core/bgp/peer.ts';
import { same } from '../../lib/same.ts';
import type { Context } from '../context.ts';

/** Reads a peer's Secret. Returns the password in base64, or why there is no usable one. */
async function readPassword(name: string, { client, settings }: Context): Promise<{ value?: string; fault?: string }> {
  const secret = await client.get(Kinds.secret, { namespace: settings.namespace, name });
  const title = `the Secret ${settings.namespace}/${name}`;
  if (secret?.data?.password === undefined)
    return { fault: `${title} ${secret ? 'has no key password' : 'does not exist'}` };
  const password = trimPassword(Buffer.from(secret.data.password, 'base64').toString());
  const flaw = whyBadPassword(password);
  return flaw ? { fault: `the password in ${title} ${flaw}` } : { value: Buffer.from(password).toString('base64') };
}

/**
 * Copies the peers' passwords into the one Secret that agents may read. A peer whose own Secret is missing or faulty
 * keeps its last password. Returns the faults, by the peer's name.
 */
export async function copyPasswords(peers: BgpPeer[], context: Context): Promise<Map<string, string>> {
  const { client, settings } = context;
  const name = { namespace: settings.namespace, name: PASSWORDS_SECRET };
  const before = (await client.get(Kinds.secret, name))?.data ?? {};
  const [data, faults] = [{} as Record<string, string>, new Map<string, string>()];
  for (const { metadata, spec } of peers) {
    const { value = before[metadata.uid], fault } = await readPassword(spec.passwordSecret!, context);
    if (value) data[metadata.uid] = value;
    if (fault) faults.set(metadata.name, `${fault}; ${value ? 'the last password stays' : 'no session starts'}`);
  }
  const ownerReferences = peers.map(({ metadata }) => ({
    apiVersion: API_VERSION,
    kind: Kinds.bgpPeer.kind,
    name: metadata.name,
    uid: metadata.uid,
  }));
  if (!same(data, before)) await client.apply(Kinds.secret, { metadata: { ...name, ownerReferences }, data });
  return faults;
}
