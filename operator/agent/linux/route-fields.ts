/** The constants of routing messages, from linux/rtnetlink.h. */
export const [RTA_DST, RTA_OIF, RTA_GATEWAY, RTA_PRIORITY, RTA_METRICS, RTA_MULTIPATH, RTA_TABLE] = [
  1, 4, 5, 6, 8, 9, 15,
];
export const RT_TABLE_MAIN = 254;
export const RTN_UNICAST = 1;
export const [RTPROT_KERNEL, RTPROT_STATIC] = [2, 4];
