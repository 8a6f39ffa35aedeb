/**
 * The JavaScript half of waker.rs. Returns the function that dispatches a wake-up or, given only a session, withdraws
 * that session's wake-ups.
 *
 * @param {import("../index.js").PromptGate} gate
 */
(gate) => {
  "use strict";

  /** @type {Map<string, AbortController>} */
  const wanted = new Map();

  /** @type {(sessionId: string, take: () => unknown, failed: () => void, signal: AbortSignal) => void} */
  function wake(sessionId, take, failed, signal) {
    gate
      .dispatch({
        sessionId,
        signal,
        source: "agent-tack:wake",
        prepare: () => take() ?? undefined,
        onSettled(result, { mayHaveArrived }) {
          const { error, dispatchAttempted } = Object(result);
          const wasWithdrawn = error?.code === "withdrawn" || (signal.aborted && !dispatchAttempted);
          if (!mayHaveArrived && !wasWithdrawn) failed();
        },
      })
      .catch(failed);
  }

  /** @param {[sessionId: string] | [sessionId: string, take: () => unknown, failed: () => void]} wakeUp */
  function dispatcher(...wakeUp) {
    const [sessionId] = wakeUp;
    const controller = wanted.get(sessionId) ?? new AbortController();
    wanted.set(sessionId, controller);
    if (wakeUp.length === 3) return wake(...wakeUp, controller.signal);
    wanted.delete(sessionId);
    controller.abort();
  }
  return typeof gate.dispatch === "function" && dispatcher;
};
