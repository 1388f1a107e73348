const steps: (() => unknown)[] = [];

/** Registers a step that puts things back, whether or not the test passes. */
export const afterwards = (undo: () => unknown): void => void steps.push(undo);

/** Runs those steps, the newest first. */
export async function undoAll(): Promise<void> {
  for (const undo of steps.splice(0).reverse()) await undo();
}
