import type { Refusal } from '../../../api/agent-report.ts';
import type { Policy } from '../../../api/claim.ts';
import type { Frontend } from './frontends.ts';

export type FrontendPolicy = [Frontend, Policy];

const keyOf = (frontend: Frontend, policy: Policy): string => `${frontend.claim} ${JSON.stringify(policy)}`;

/** Finds the policies that HAProxy refuses, so that one claim's bad policy never blocks another claim. */
export class PolicyCheck {
  #refused = new Map<string, Refusal>();

  get refusals(): Refusal[] {
    return [...this.#refused.values()];
  }

  /** Each frontend with its first policy that is not known to be refused. */
  choose(frontends: Frontend[]): FrontendPolicy[] {
    const current = new Set(
      frontends.flatMap((frontend) => frontend.policies.map((policy) => keyOf(frontend, policy))),
    );
    this.#refused = new Map([...this.#refused].filter(([key]) => current.has(key)));
    return frontends.flatMap((frontend): FrontendPolicy[] => {
      const policy = frontend.policies.find((each) => !this.#refused.has(keyOf(frontend, each)));
      return policy ? [[frontend, policy]] : [];
    });
  }

  /** Like `choose`, but checks the result with HAProxy, and bisects to find the policies that it refuses. */
  async verify(
    frontends: Frontend[],
    objectionTo: (choices: FrontendPolicy[]) => Promise<string | undefined>,
  ): Promise<FrontendPolicy[]> {
    const bisect = async (choices: FrontendPolicy[]): Promise<string | undefined> => {
      const message = await objectionTo(choices);
      const [first, second] = choices;
      if (!message || !first) return message;
      if (!second) this.#refused.set(keyOf(...first), { claim: first[0].claim, policy: first[1], message });
      else
        for (const half of [choices.slice(0, choices.length >> 1), choices.slice(choices.length >> 1)])
          await bisect(half);
      return message;
    };
    for (;;) {
      const choices = this.choose(frontends);
      const known = this.#refused.size;
      const message = await bisect(choices);
      if (!message) return choices;
      if (this.#refused.size === known) throw new Error(message);
    }
  }
}
