import type { VipBinding } from '../../api/binding.ts';
import type { Address } from '../../api/values/address.ts';
import type { Check } from '../output.ts';
import type { Snapshot } from '../snapshot.ts';

/** The step that shows how replies leave, for an address on another interface than the default route's. */
export function replySteps({ family }: Address, { status }: VipBinding, { members }: Snapshot): Check[] {
  const links = members.find(({ name }) => name === status?.node)?.report?.secondLinks;
  const { link, gateway, strict } =
    links?.find((each) => each.link === status?.interface && each.family === family) ?? {};
  if (!link) return [];
  const name = 'Replies';
  if (strict) {
    const message = `strict rp_filter on ${link} of ${status?.node} drops the clients behind a router`;
    return [
      {
        name,
        level: 'warning',
        message,
        fix: `If you have such clients, set the sysctl net.ipv4.conf.${link.replaceAll('.', '/')}.rp_filter=2.`,
      },
    ];
  }
  if (gateway) return [{ name, level: 'ok', message: `they leave by ${link}, through ${gateway}` }];
  const details = ["if clients behind one get no answer, name it in the pool's gateways"];
  return [{ name, level: 'ok', message: `no router is known on ${link} yet`, details }];
}
