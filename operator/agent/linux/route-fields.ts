/** The numbers of routing messages, from linux/rtnetlink.h. */
export const RTA = { destination: 1, link: 4, gateway: 5, metric: 6, metrics: 8, multipath: 9, table: 15 };
export const MAIN_TABLE = 254;
export const UNICAST = 1;
/** The origin of a route or a rule: RTPROT_KERNEL and RTPROT_STATIC. */
export const MADE_BY = { kernel: 2, administrator: 4 };
