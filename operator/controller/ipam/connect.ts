import { Kinds } from '../../api/kinds.ts';
import type { OutsideSource } from '../../api/pool.ts';
import type { Context } from '../context.ts';
import { type AddressSource, SourceError } from './address-source.ts';
import { Dhcp } from './dhcp.ts';
import type { Credentials } from './http.ts';
import { NetBox } from './netbox.ts';
import { Provisioner } from './provisioner.ts';

/** Secrets are not watched, so a new token takes effect within this time. */
const SECRET_MS = 5000;

async function readSecret(
  name: string | undefined,
  { client, settings: { namespace } }: Context,
): Promise<Credentials> {
  if (!name) return {};
  const secret = await client.get(Kinds.secret, { namespace, name });
  const [token, ca] = ['token', 'ca.crt'].map(
    (key) =>
      Buffer.from(secret?.data?.[key] ?? '', 'base64')
        .toString()
        .trim() || undefined,
  );
  const refuse = (why: string): SourceError =>
    new SourceError('TokenRefused', `the Secret ${namespace}/${name} ${why}`, 0);
  if (!token && !ca) throw refuse(secret ? 'has neither of the keys token and ca.crt' : 'does not exist; create it');
  // NetBox shows a new token with its scheme in front.
  const bare = token?.replace(/^(Bearer|Token) +/i, '');
  if (bare && !/^[!-~]+$/.test(bare)) throw refuse('has a token with spaces or control characters in it');
  return { token: bare, ca };
}

export function connect(pool: string, { netbox, provisioner, dhcp }: OutsideSource, context: Context): AddressSource {
  if (dhcp) return new Dhcp(pool, context);
  const { url, secretName } = (netbox ?? provisioner)!;
  let cached: { credentials: Credentials; readAt: number } | undefined;
  const credentials = async (): Promise<Credentials> => {
    if (!cached || performance.now() - cached.readAt > SECRET_MS)
      cached = { credentials: await readSecret(secretName, context), readAt: performance.now() };
    return cached.credentials;
  };
  const title = `${netbox ? 'the NetBox' : 'the provisioner'} of pool ${pool}`;
  const endpoint = { title, url, credentials, beforeWrite: context.term.assertCurrent };
  return netbox ? new NetBox(netbox, endpoint) : new Provisioner(endpoint);
}
