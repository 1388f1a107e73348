// Other programs' packet marks, against Berth's routing rules in the real kernel.
import { expect } from 'chai';
import { markOfLink } from '../../operator/agent/dataplane/marks.ts';
import { writeReplyRoutes } from '../../operator/agent/dataplane/second-links/routes.ts';
import { secondLinksOf } from '../../operator/agent/derived/second-links.ts';
import { NETLINK_ROUTE } from '../../operator/agent/linux/netlink.ts';
import { NetlinkSocket } from '../../operator/agent/linux/netlink-socket.ts';
import { parseAddress } from '../../operator/api/values/address.ts';
import { afterwards } from '../lab/afterwards.ts';
import { run } from '../lab/shell.ts';
import { linkNamed, useHost } from './fixture.ts';

const ROUTER = '192.0.2.77';
const isSentToRouter = async (mark) =>
  (await run(['ip', 'route', 'get', '198.51.100.2', 'mark', String(mark)])).includes(`via ${ROUTER}`);

describe('the routing rules of second links', () => {
  const socket = new NetlinkSocket(NETLINK_ROUTE);
  useHost();

  /** Gives the node as many second links as it can have, and returns their numbers. */
  async function routeAll() {
    const link = await linkNamed('eth0');
    const links = Array.from({ length: 40 }, (_, index) => ({ ...link, index, defaultFor: [] }));
    const uses = links.map(({ index }) => ({ index, family: 'IPv4', gateway: ROUTER }));
    const numbers = secondLinksOf(uses, links, { peers: [], before: [] }).map(({ number }) => number);
    const routes = numbers.map((number) => ({ number, index: link.index, gateway: parseAddress(ROUTER) }));
    afterwards(() => writeReplyRoutes(socket, 'IPv4', [], false));
    await writeReplyRoutes(socket, 'IPv4', routes, false);
    return numbers;
  }

  it("take Berth's marks, and none of KubeSpan's or Cilium's", async () => {
    const marks = (await routeAll()).map(markOfLink);
    expect(marks).to.have.length(19);
    for (const mark of marks) {
      expect(await isSentToRouter(mark), `${mark}`).to.equal(true);
      expect(mark & 0x60, 'what KubeSpan would route').not.to.equal(0x40);
    }
    for (const mark of [0x20, 0x40, 0x1234_0f04]) expect(await isSentToRouter(mark), `${mark}`).to.equal(false);
  });

  it("replace an earlier release's", async () => {
    await run(['ip', 'rule', 'add', 'priority', '9643', 'fwmark', '0x4/0x7c', 'table', '964201', 'protocol', 'kernel']);
    await routeAll();
    expect((await run(['ip', 'rule'])).match(/0x4\/\w+/g)).to.deep.equal(['0x4/0xf7c']);
  });
});
