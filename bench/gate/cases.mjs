// Runs in one contender's process: cases.mjs CONTENDER
import assert from "node:assert/strict";
import {
  dispatchInternalPrompt,
  notifyPromptGate,
  releaseAllPromptAsyncReservationsForTesting as reset,
} from "../../dist/gate.cjs";
import { PromptGate } from "../../index.js";
import { now, repeat, serve, sleep, time } from "../measure.mjs";

const notify = (sessionID, type) =>
  notifyPromptGate({ type: "session.status", properties: { sessionID, status: { type } } });

let prompts = 0;
const dispatch = (session, sessionID) =>
  dispatchInternalPrompt({
    mode: "async",
    client: { session },
    sessionID,
    source: "bench",
    input: { body: { parts: [{ type: "text", text: `Task ${prompts++} has ended.` }] } },
    settleMs: 0,
  });

/** An opencode client's `session` that answers at once. Its conversation ends with a finished turn. */
function host(length, { ignoresLimit = false } = {}) {
  const messages = Array.from({ length }, (_, index) => ({
    info: (length - index) % 2 ? { role: "assistant", finish: "stop", time: { completed: 1 } } : { role: "user" },
    parts: [{ type: "text", text: `Message ${index}. `.repeat(20) }],
  }));
  return {
    reads: 0,
    status: async () => ({ data: {} }),
    async messages({ query }) {
      this.reads++;
      return { data: ignoresLimit ? messages : messages.slice(-query.limit) };
    },
    promptAsync: async () => ({ data: "ok" }),
  };
}

/** Microseconds for each of 500 dispatches, while `waiting` other sessions are busy and have a prompt queued. */
async function dispatchCost(waiting, session) {
  for (let index = 0; index < waiting; index++) {
    notify(`other-${index}`, "busy");
    assert.equal((await dispatch(session, `other-${index}`)).status, "queued");
  }
  const samples = await repeat(500, Infinity, async () => {
    let result;
    const ms = await time(async () => (result = await dispatch(session, "s")));
    assert.equal(result.status, "dispatched");
    notify("s", "busy");
    notify("s", "idle");
    return ms * 1000;
  });
  assert.ok(session.reads >= samples.length);
  reset();
  return samples;
}

/** The status calls that one prompt causes while its session stays busy. It must leave once the session is idle. */
async function statusCalls(events) {
  const { promise: sent, resolve } = Promise.withResolvers();
  let state = "busy";
  let calls = 0;
  const gate = new PromptGate({ events, settleMs: 0, status: () => (calls++, state), send: () => resolve(state) });
  if (events) gate.notify("s", state);
  await gate.dispatch({ sessionId: "s", source: "bench" });
  await sleep(10_500);
  const counted = calls;
  state = "idle";
  if (events) gate.notify("s", state);
  assert.equal(await sent, "idle");
  await gate.close();
  return counted;
}

await serve({
  async idle() {
    const session = host(5);
    const ms = await repeat(100, Infinity, async () => {
      const { promise: sentAt, resolve } = Promise.withResolvers();
      session.promptAsync = async () => resolve(now());
      notify("s", "busy");
      assert.equal((await dispatch(session, "s")).status, "queued");
      await sleep(2);
      const start = now();
      notify("s", "idle");
      const delay = (await sentAt) - start;
      assert.ok(delay > 0);
      await sleep(1);
      return delay;
    });
    reset();
    return { ms, worst: Math.max(...ms), answer: session.reads };
  },
  async busy() {
    const [told, untold] = await Promise.all([statusCalls(true), statusCalls(false)]);
    return { told, untold };
  },
  sessions: async () => ({ small: await dispatchCost(10, host(5)), large: await dispatchCost(10_000, host(5)) }),
  history: async () => ({
    small: await dispatchCost(10, host(5)),
    large: await dispatchCost(10, host(5000)),
    unlimited: await dispatchCost(10, host(5000, { ignoresLimit: true })),
  }),
});
