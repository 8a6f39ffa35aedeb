/**
 * The JavaScript half of waker.rs. Returns the function that dispatches a wake-up or, given only a session, withdraws its own.
 *
 * @param {import("../index.js").PromptGate} gate
 */
(gate) => {
  "use strict";

  const RETRY_MS = [250, 1000, 4000];
  /** @type {Map<string, AbortController>} */
  const wanted = new Map();

  /** @type {(sessionId: string, take: () => unknown, failed: () => void, signal: AbortSignal, tries: number) => void} */
  function wake(sessionId, take, failed, signal, tries) {
    gate
      .dispatch({
        sessionId,
        signal,
        source: "agent-tack:wake",
        prepare: () => take() ?? undefined,
        onSettled(result, { mayHaveArrived }) {
          const { error, dispatchAttempted } = Object(result);
          if (mayHaveArrived || error?.code === "withdrawn" || (signal.aborted && !dispatchAttempted)) return;
          failed();
          if (tries < RETRY_MS.length)
            setTimeout(wake, RETRY_MS[tries], sessionId, take, failed, signal, tries + 1).unref();
        },
      })
      .catch(failed);
  }

  /** @param {[sessionId: string] | [sessionId: string, take: () => unknown, failed: () => void]} wakeUp */
  function dispatcher(...wakeUp) {
    const [sessionId] = wakeUp;
    const controller = wanted.get(sessionId) ?? new AbortController();
    wanted.set(sessionId, controller);
    if (wakeUp.length === 3) return wake(...wakeUp, controller.signal, 0);
    wanted.delete(sessionId);
    controller.abort();
  }
  return typeof gate.dispatch === "function" && dispatcher;
};
