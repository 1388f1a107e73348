// Pods with and without egress come and go, and a partner notes where each of their calls comes from.
import { setTimeout as sleep } from 'node:timers/promises';
import { findCondition } from '../../operator/api/conditions.ts';
import { api, BOTH } from '../e2e/fixture.ts';
import { caller, logCalls } from '../egress/calls.ts';
import { service } from '../lab/clients/objects.ts';
import { NODES } from '../lab/cluster/network.ts';
import { until } from '../lab/shell.ts';
import { randomStream } from './random.ts';

const LABELS = { app: 'caller' };
/** A call that began just before a pod's annotation was read may arrive this much later. */
const IN_FLIGHT_MS = 1000;
const PATIENCE_MS = 300_000;

const overlaps = ({ from, to }, start, end) => from <= end && start <= to;

export class EgressChurn {
  /** By name, each with its `node`, whether it `isSelected`, and when it was `createdAt` and `confirmedAt`. */
  #pods = new Map();
  #absences = [];
  #damages = [];
  #isStopping = false;
  #calls;
  #vips;
  #lanes;

  async start(seed, onBroken) {
    this.#calls = await logCalls();
    await api.create('service', 'calls', service({ egress: 'true' }, { ...BOTH, selector: LABELS }));
    // Only an address that is held is final, as another machine may have the first that is picked.
    await until('the holders', async () => {
      const held = await Promise.all(
        (await api.get('claim', 'calls')).status.addresses.map(({ address }) => api.get('binding', address)),
      );
      return held.every((binding) => findCondition(binding.status.conditions, 'Ready').reason === 'Announced');
    });
    const { status } = await api.claimWith('calls', 'Egress', 'EgressActive');
    this.#vips = status.addresses.map(({ address }) => address);
    const lane = (kind) => this.#live(kind, randomStream(seed, kind)).catch(({ message }) => onBroken(message));
    this.#lanes = ['selected', 'other'].map(lane);
    return this;
  }

  /** Notes what a fault that began at `from` allows: `away` nodes had no agent or no API server, and one may have had no rules. */
  allow(from, { away = [], awayUntil = performance.now(), openUntil }) {
    this.#absences.push(...away.map((node) => ({ node, from, to: awayUntil })));
    if (openUntil) this.#damages.push({ from, to: openUntil + IN_FLIGHT_MS });
  }

  async stop() {
    this.#isStopping = true;
    await Promise.all(this.#lanes);
    await api.delete('service', 'calls');
    const wrong = this.#calls.filter(({ pod, from }) => this.#pods.get(pod).isSelected !== this.#vips.includes(from));
    const broken = wrong.filter((call) => !this.#isTakingOver(call)).map((call) => this.#describe(call));
    const excused = new Set(wrong.filter((call) => this.#isTakingOver(call)).map(({ pod }) => pod)).size;
    return { pods: this.#pods.size, calls: this.#calls.length, excused, broken: [...new Set(broken)] };
  }

  #describe({ pod, from, at }) {
    const { createdAt, confirmedAt } = this.#pods.get(pod);
    const ageAt = (time) => `${Math.round((time - createdAt) / 1000)} s`;
    const confirmation = confirmedAt ? `, and was confirmed at ${ageAt(confirmedAt)}` : '';
    return `${pod} called from ${from} at the age of ${ageAt(at)}${confirmation}`;
  }

  #isTakingOver({ pod, at }) {
    const { node, isSelected, createdAt, confirmedAt = Infinity } = this.#pods.get(pod);
    const startedBy = this.#calls.find((call) => call.pod === pod).at;
    const startedAlone = this.#absences.some(
      (absence) => absence.node === node && overlaps(absence, createdAt, startedBy),
    );
    const hadNoRules = this.#damages.some((damage) => overlaps(damage, at, at));
    return isSelected && ((startedAlone && at < confirmedAt + IN_FLIGHT_MS) || hadNoRules);
  }

  async #live(kind, random) {
    const patiently = (what, action) => until(what, action, PATIENCE_MS);
    for (let count = 0; !this.#isStopping; count++) {
      const [name, node, isSelected] = [`${kind}-${count}`, random.pick(NODES), kind === 'selected'];
      const life = { node, isSelected, createdAt: performance.now() };
      this.#pods.set(name, life);
      const pod = caller(node, isSelected ? { labels: LABELS } : {}, { terminationGracePeriodSeconds: 1, pause: 0.3 });
      await patiently(name, async () => (await api.get('pod', name)) ?? api.create('pod', name, pod));
      if (isSelected) {
        await patiently(
          `the egress of ${name}`,
          async () => (await api.get('pod', name)).metadata.annotations?.['berth.dev/egress-from'],
        );
        life.confirmedAt = performance.now();
      }
      await patiently(`a call of ${name}`, () =>
        this.#calls.some((call) => call.pod === name && call.at > (life.confirmedAt ?? 0)),
      );
      await sleep(random.between(500, 6000));
      await patiently(
        `the end of ${name}`,
        async () => !(await api.get('pod', name)) || (await api.delete('pod', name), false),
      );
    }
  }
}
