/** Adapts a job's `worker`, which takes one object with the task, its signal and `stop`, to a callback of the core. */
(() => {
  "use strict";

  // One getter for all tasks, for the reason that bridge.js gives.
  const CONTEXT = Symbol("context");
  /** @type {PropertyDescriptor & ThisType<{ [CONTEXT]: { signal: AbortSignal } }>} */
  const SIGNAL = {
    enumerable: true,
    get() {
      return this[CONTEXT].signal;
    },
  };

  /** @type {(worker: (task: object) => unknown) => (task: { stop?: () => void }, context: object) => Promise<object>} */
  return (worker) => async (task, context) => {
    let stop = false;
    task.stop = () => void (stop = true);
    Object.defineProperty(task, CONTEXT, { value: context });
    try {
      return { result: await worker(Object.defineProperty(task, "signal", SIGNAL)), stop };
    } catch (error) {
      if (!stop) throw error;
      return { error: String(Object(error).message ?? error), stop };
    }
  };
})();
