// A node that applies everything at once and holds what it is meant to, so that only an agent's API side runs.
import { NO_VERSIONS } from '../../../operator/agent/state/desired-state.ts';
import { parsePrefixed } from '../../../operator/api/values/address.ts';

export const withoutDataplane =
  (index) =>
  ({ settings, state, hooks }) => {
    const mac = `02:00:00:00:00:${index.toString(16).padStart(2, '0')}`;
    const addresses = [parsePrefixed(`198.18.0.${index + 1}/16`)];
    const links = [{ name: 'eth0', index: 2, mac, carrier: true, addresses, gateways: [] }];
    let [applied, isDue] = [NO_VERSIONS, false];
    const apply = () => {
      isDue = false;
      applied = state.takeChanges().versions;
      hooks.onProgress();
    };
    const onChange = () => (isDue ||= !!setImmediate(apply));
    return {
      links,
      get applied() {
        const versions = state.takenVersions ?? applied;
        return { ...versions, addresses: versions.bindings };
      },
      start: async () => (state.listener = { onChange, onVip: () => {} }),
      report: () => ({
        links: links.map((link) => ({ ...link, index: undefined })),
        proxy: true,
        refusals: [],
        hazards: {},
      }),
      statusOf: async ({ text }) => {
        const { id, nodes, epoch } = state.contents.vips.get(text) ?? {};
        return nodes?.[0] === settings.nodeName
          ? { is: 'holder', id, link: 2, epoch, isSettled: true }
          : { is: 'none' };
      },
      healthOn: () => [],
    };
  };
