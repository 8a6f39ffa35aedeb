/**
 * The JavaScript half of waker.rs. Returns the function that dispatches a wake-up or, given nothing, withdraws them all.
 *
 * @param {import("../../index.js").PromptGate} gate
 */
(gate) => {
  "use strict";

  const RETRY_MS = [250, 1000, 4000];
  let wanted = new AbortController();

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

  /** @param {[] | [sessionId: string, take: () => unknown, failed: () => void]} wakeUp */
  function dispatcher(...wakeUp) {
    if (wakeUp.length === 3) return wake(...wakeUp, wanted.signal, 0);
    wanted.abort();
    wanted = new AbortController();
  }
  return typeof gate.dispatch === "function" && dispatcher;
};
