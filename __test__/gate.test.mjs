import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import * as dropIn from "agent-tack/gate";
import { PromptGate } from "../index.js";
import { eventually, latch, startHost } from "./support/processes.mjs";

const { dispatchInternalPrompt, releasePromptAsyncReservation: release } = dropIn;
const never = () => new Promise(() => {});
const queued = (queuedBy, position) => ({ status: "queued", queuedBy, position });
const reserved = (reservedBy) => ({ status: "reserved", reservedBy });
const MARKER = "<!-- OMO_INTERNAL_INITIATOR -->";

/** A test with a scripted client, whose methods the test can replace, and `send(source, options)` to dispatch through it. */
function gateTest(name, body) {
  test(name, { timeout: 30_000 }, async () => {
    const sent = [];
    const record = async (input) => (sent.push(input), { data: "ok" });
    const session = { promptAsync: record, prompt: record };
    const defaults = { mode: "async", client: { session }, sessionID: "s", settleMs: 0, queueRetryMs: 1 };
    const send = (source, options) => dispatchInternalPrompt({ ...defaults, source, input: source, ...options });
    const realNow = Date.now;
    try {
      await body({
        sent,
        session,
        send,
        sentAre: (expected) =>
          eventually(() => sent.length >= expected.length).then(() => assert.deepEqual(sent, expected)),
      });
    } finally {
      Date.now = realNow;
      dropIn.releaseAllPromptAsyncReservationsForTesting();
    }
  });
}

gateTest("each mode calls its own method on the session, with the input untouched", async ({ session, send }) => {
  const input = { body: {} };
  for (const [mode, method] of [
    ["async", "promptAsync"],
    ["sync", "prompt"],
  ]) {
    session[method] = function (given) {
      return [method, this === session, given === input];
    };
    assert.deepEqual(await send(mode, { mode, input, sessionID: mode }), {
      status: "dispatched",
      response: [method, true, true],
    });
  }
  const accepted = ["dispatched", "queued", "reserved", "failed", "active", "unavailable"].map((status) =>
    dropIn.isInternalPromptDispatchAccepted({ status }),
  );
  assert.deepEqual(accepted, [true, true, false, false, false, false]);
  assert.equal(createRequire(import.meta.url)("agent-tack/gate").dispatchInternalPrompt, dispatchInternalPrompt);
});

gateTest("a client without the method is unavailable", async ({ send }) => {
  for (const client of [undefined, {}, { session: { prompt() {} } }])
    assert.deepEqual(await send("a", { client }), { status: "unavailable" });
});

gateTest(
  "the first of two racing calls wins, and the loser resolves while its send is pending",
  async ({ session, send, sent }) => {
    const finish = latch();
    session.promptAsync = (input) => (sent.push(input), finish);
    const winner = send("a");
    assert.deepEqual(sent, ["a"]);
    assert.deepEqual([await send("b"), await send("c", { mode: "sync" })], [queued("b", 2), reserved("a")]);
    assert.equal((await send("d", { sessionID: "other", mode: "sync" })).status, "dispatched");
    finish.open();
    assert.equal((await winner).status, "dispatched");
  },
);

gateTest(
  "the reservation is taken before the pause and the checks, which come in order",
  async ({ session, send, sent }) => {
    session.status = () => void sent.push("status");
    session.messages = () => void sent.push("history");
    const winner = send("a", { settleMs: 5 });
    assert.deepEqual([await send("b", { mode: "sync" }), [...sent]], [reserved("a"), []]);
    await winner;
    assert.deepEqual(sent, ["status", "history", "a"]);
  },
);

gateTest(
  "the winner resumes before the next prompt is sent, and the queue is first in, first out",
  async ({ send, sent, sentAre }) => {
    const [winner] = ["a", "b", "c", "d"].map((source) => send(source, { postDispatchHoldMs: 0 }));
    await winner;
    assert.deepEqual(sent, ["a"]);
    await sentAre(["a", "b", "c", "d"]);
  },
);

for (const [name, status, blocks] of [
  ...["busy", "retry", "running"].map((type) => [type, () => ({ data: { s: { type } } }), true]),
  ["busy without the wrapper", async () => ({ s: { type: "busy" } }), true],
  ["idle", () => ({ data: { s: { type: "idle" } } }), false],
  ["another session's", () => ({ data: { t: { type: "busy" } } }), false],
  ["an error", () => Promise.reject(new Error("down")), false],
  ["a hang", never, false],
]) {
  gateTest(`a status of ${name} ${blocks ? "blocks, with no hold" : "does not block"}`, async ({ session, send }) => {
    session.status = status;
    assert.equal((await send("a", { mode: "sync", dispatchTimeoutMs: 20 })).status, blocks ? "active" : "dispatched");
    if (blocks) assert.equal((await send("a", { mode: "sync", checkStatus: false })).status, "dispatched");
  });
}

const user = (...parts) => ({ info: { role: "user" }, parts: parts.map((part) => ({ type: "text", ...part })) });
const assistant = (info, ...parts) => ({ info: { role: "assistant", ...info }, parts });
const tool = (status, fields) => ({ type: "tool", state: { status }, ...fields });
const WORDS = { type: "text", text: "words" };
const DONE = { time: { completed: 1 } };
const OPEN = assistant({}, WORDS);
const cycle = { info: { role: "assistant" } };
cycle.parts = [cycle];

for (const [name, messages, blocks] of [
  ["no messages", [], false],
  ["a real user message last", [OPEN, user({ text: "hi" })], false],
  ["a mix of internal and real text", [OPEN, user({ text: MARKER }, { text: "hi" })], false],
  [
    "internal messages after an open turn",
    [OPEN, user({ text: "<!--OMO_INTERNAL_INITIATOR  -->" }), user({ text: MARKER, synthetic: true })],
    true,
  ],
  ["internal messages after a finished turn", [assistant(DONE, WORDS), user({ text: MARKER })], false],
  ["an unmarked synthetic message", [assistant(DONE, WORDS), user({ text: "x", synthetic: true })], true],
  [
    "a synthetic no-reply message",
    [assistant(DONE, WORDS), user({ text: "<!-- OMO_INTERNAL_NOREPLY -->", synthetic: true })],
    false,
  ],
  ["a real no-reply message", [OPEN, user({ text: "<!-- OMO_INTERNAL_NOREPLY -->" })], false],
  ["finish true", [assistant({ finish: true }, tool("running"))], false],
  ["an unknown finish", [assistant({ finish: "unknown" }, WORDS)], true],
  ["tool-calls with a stateless tool", [assistant({ finish: "tool-calls" }, { type: "tool_use" })], true],
  ["tool-calls with no tool", [assistant({ finish: "tool-calls", ...DONE })], true],
  ["tool-calls that all completed", [assistant({ finish: "tool-calls" }, tool("completed"))], false],
  ...["tool_use", "tool-call", "tool", "tool-invocation"].map((type) => [
    `a pending ${type}`,
    [assistant({ finish: "stop" }, tool("pending", { type }))],
    true,
  ]),
  ["a stop", [assistant({ finish: "stop" }, tool("error"))], false],
  ["an open question", [assistant(DONE, tool("error", { toolName: "AskUserQuestion" }))], true],
  ["an answered question", [assistant(DONE, tool("completed", { tool: "question" }))], false],
  ["a completed turn with no content", [assistant(DONE, { type: "step-start" }, { type: "text", text: " " })], true],
  ["the same with an error", [assistant({ ...DONE, error: { name: "Aborted" } })], false],
  ["role and finish outside info", [{ role: "assistant", finish: "tool-calls" }], true],
  [
    "shapes that we do not know",
    [null, 1, "a", { info: 1, parts: 1 }, { role: "assistant", finish: "stop", parts: [null, 1] }],
    false,
  ],
  ["a cycle", [cycle], false],
  ["no list", { messages: 1 }, false],
]) {
  gateTest(`a history with ${name} ${blocks ? "blocks" : "is clear"}`, async ({ session, send }) => {
    for (const [sessionID, response] of [
      ["wrapped", { data: messages }],
      ["bare", messages],
    ]) {
      session.messages = async () => response;
      assert.equal((await send("a", { mode: "sync", sessionID })).status, blocks ? "active" : "dispatched");
    }
    assert.equal((await send("a", { checkToolState: false })).status, "dispatched");
  });
}

gateTest(
  "history is fetched a few at a time, from the input's directory, or with its limit",
  async ({ session, send }) => {
    const all = [OPEN, ...Array(20).fill(user({ text: MARKER }))];
    const requests = [];
    session.messages = (request) => (requests.push(request), all.slice(-request.query.limit));
    assert.equal((await send("a", { mode: "sync" })).status, "active");
    assert.equal(
      (await send("a", { mode: "sync", input: { query: { directory: "/d", limit: 3 } } })).status,
      "dispatched",
    );
    const queries = [
      { directory: "", limit: 8 },
      { directory: "", limit: 64 },
      { directory: "/d", limit: 3 },
    ];
    assert.deepEqual(
      requests,
      queries.map((query) => ({ path: { id: "s" }, query })),
    );
  },
);

gateTest("a history that hangs or fails does not block", async ({ session, send }) => {
  dropIn._setPromptGateMessagesFetchTimeoutMsForTesting(1);
  for (const messages of [never, () => assert.fail("down")]) {
    session.messages = messages;
    assert.equal((await send("a", { postDispatchHoldMs: 0 })).status, "dispatched");
  }
});

gateTest("a crashed turn stops blocking once its history has been unchanged for 10 s", async ({ session, send }) => {
  const statusAt = async (now, text) => {
    Date.now = () => now;
    session.messages = () => [assistant({}, { type: "text", text })];
    return (await send("a", { mode: "sync" })).status;
  };
  const statuses = [
    await statusAt(0, "a"),
    await statusAt(10_000, "ab"),
    await statusAt(19_999, "ab"),
    await statusAt(20_000, "ab"),
  ];
  assert.deepEqual(statuses, ["active", "active", "active", "dispatched"]);
});

gateTest("a hold follows Date.now as it is at each use", async ({ send }) => {
  Date.now = () => 1000;
  const options = { mode: "sync", postDispatchHoldMs: 1 };
  await send("a", options);
  await sleep(5);
  assert.deepEqual(await send("b", options), reserved("a"));
  Date.now = () => 1001;
  assert.equal((await send("b", options)).status, "dispatched");
});

gateTest(
  "a send that rejects, times out or resolves with an error fails, is held, and is not retried",
  async ({ session, send }) => {
    const error = new Error("no");
    for (const [sessionID, promptAsync] of Object.entries({
      rejects: () => Promise.reject(error),
      resolves: async () => ({ error }),
      hangs: never,
    })) {
      session.promptAsync = promptAsync;
      const { error: given, ...rest } = await send("a", { sessionID, dispatchTimeoutMs: 1 });
      assert.deepEqual(rest, { status: "failed", dispatchAttempted: true });
      assert.ok(sessionID === "hangs" ? /timed out/.test(given.message) : given === error);
      assert.deepEqual(await send("b", { sessionID, input: "a" }), queued("a", 1));
    }
  },
);

gateTest("two sends that never settle both fail, and both reach the client", async ({ session, send, sent }) => {
  session.promptAsync = (input) => (sent.push(input), never());
  for (let twice = 0; twice < 2; twice++)
    assert.equal((await send("a", { dispatchTimeoutMs: 1, postDispatchHoldMs: 0 })).status, "failed");
  assert.deepEqual(sent, ["a", "a"]);
});

gateTest(
  "a blocked head is retried until the session is idle, and the next waits out its hold",
  async ({ session, send, sent, sentAre }) => {
    let polls = 0;
    session.status = () => ({ s: { type: ++polls < 4 ? "busy" : "idle" } });
    const outcome = latch();
    Date.now = () => 0;
    assert.deepEqual(
      [await send("a", { onSettled: outcome.open, postDispatchHoldMs: 1 }), await send("b")],
      [queued("a", 1), queued("b", 2)],
    );
    assert.deepEqual(await send("c", { mode: "sync" }), reserved("a"));
    assert.deepEqual(await outcome, { status: "dispatched", response: { data: "ok" } });
    await sleep(10);
    assert.deepEqual(sent, ["a"]);
    Date.now = () => 1;
    await sentAre(["a", "b"]);
  },
);

gateTest("queue: false makes one attempt, past whatever is queued", async ({ session, send, sent }) => {
  session.status = () => ({ s: { type: "busy" } });
  await send("waiting", { queueRetryMs: 9999 });
  assert.deepEqual(await send("a", { queue: false }), { status: "active" });
  assert.deepEqual([(await send("b", { queue: false, checkStatus: false })).status, sent], ["dispatched", ["b"]]);
});

gateTest(
  "a repeat of a queued prompt is merged, but an equal input from another source is not",
  async ({ send, sentAre }) => {
    await send("holder");
    const input = (signal) => ({ text: "t", signal, run: function named() {} });
    const reordered = { run: function named() {}, signal: 2, text: "t" };
    const first = input(1);
    const outcomes = [];
    const options = { postDispatchHoldMs: 0, onSettled: (result) => outcomes.push(result.status) };
    const results = [
      await send("a", { input: first, ...options }),
      await send("a", { input: reordered, ...options }),
      await send("b", { input: first, ...options }),
    ];
    assert.deepEqual(results, [queued("holder", 1), queued("a", 1), queued("b", 2)]);
    assert.deepEqual(
      [await send("c", { dedupeKey: "k" }), await send("d", { dedupeKey: "k" })],
      [queued("c", 3), queued("c", 3)],
    );
    release("s", "holder");
    await sentAre(["holder", first, first, "c"]);
    assert.deepEqual(outcomes, Array(3).fill("dispatched"));
  },
);

gateTest("cyclic, deep and huge inputs do not throw, and different ones are never merged", async ({ send }) => {
  const nest = (leaf, depth) => Array.from({ length: depth }).reduce((inner) => ({ a: inner, b: inner }), leaf);
  const unreadable = Object.defineProperty({}, "a", { enumerable: true, get: () => assert.fail() });
  const inputs = [
    cycle,
    nest(1, 9999),
    nest(2, 9999),
    nest(1, 60),
    nest(2, 60),
    "\ud800".repeat(1e6),
    unreadable,
    1n,
    new Date(1),
    new Error("a"),
    new Error("b"),
    Uint8Array.of(1).buffer,
    Uint8Array.of(2).buffer,
    new Date(2),
  ];
  await send("holder");
  for (const [index, input] of inputs.entries()) assert.equal((await send("a", { input })).position, index + 1);
});

gateTest(
  "a prompt that was sent is remembered for 15 s, unless it certainly failed",
  async ({ session, send, sent }) => {
    const at = (now, options) => ((Date.now = () => now), send("a", options));
    await at(0);
    assert.deepEqual(
      [await at(1, { mode: "sync" }), await at(1), await at(14_999, { mode: "sync" })],
      [reserved("a"), queued("a", 0), queued("a", 0)],
    );
    session.promptAsync = async (input) => (sent.push(input), { error: "refused" });
    assert.deepEqual([(await at(15_000)).status, (await at(17_000)).status, sent.length], ["failed", "failed", 3]);
    assert.deepEqual(await at(17_001), queued("a", 1));
  },
);

gateTest("continuation prompts are one prompt, whatever their text or source", async ({ send }) => {
  const input = (text) => ({
    body: { parts: [{ type: "text", text: `${text} ${MARKER}`, metadata: { compaction_continue: true } }] },
  });
  await send("a", { input: input("go on") });
  assert.deepEqual(await send("b", { input: input("continue") }), queued("a", 0));
});

gateTest("only the holder, or a prefix that ends in a colon, releases", async ({ send }) => {
  await send("fallback:updated");
  const wrong = [undefined, { reservedBy: "other" }, { reservedByPrefix: "fall" }, { reservedByPrefix: "fallbackx:" }];
  assert.deepEqual(
    wrong.map((options) => release("s", "me", options)),
    [false, false, false, false],
  );
  for (const [source, options] of [
    ["fallback:updated"],
    ["me", { reservedBy: ["x", "fallback:updated"] }],
    ["me", { reservedByPrefix: ["x:", "fallback:"] }],
  ]) {
    assert.equal(release("s", source, options), true);
    assert.equal((await send("fallback:updated")).status, "dispatched");
  }
});

gateTest(
  "after a release the head goes without waiting, and the old attempt leaves the new reservation alone",
  async ({ session, send, sent, sentAre }) => {
    const finish = latch();
    session.promptAsync = (input) => (sent.push(input), input === "a" ? finish : {});
    const old = send("a", { postDispatchHoldMs: 0 });
    await send("b", { postDispatchHoldMs: 60_000 });
    release("s", "a");
    assert.deepEqual(sent, ["a"]);
    await sentAre(["a", "b"]);
    finish.open();
    assert.deepEqual([(await old).status, await send("c", { mode: "sync" })], ["dispatched", reserved("b")]);
  },
);

gateTest(
  "an attempt released before its send does not send, and a queued one keeps its place",
  async ({ send, sentAre }) => {
    const deferred = send("a", { mode: "sync", settleMs: 60_000 });
    release("s", "a");
    assert.deepEqual([(await deferred).status, (await deferred).dispatchAttempted], ["failed", false]);
    const options = { settleMs: 5, postDispatchHoldMs: 0 };
    const calls = [send("b", options), send("c", options)];
    release("s", "b");
    assert.deepEqual(await Promise.all(calls), [queued("b", 1), queued("c", 2)]);
    await sentAre(["b", "c"]);
  },
);

gateTest("a queued prompt can be cancelled, but not for another caller that shares it", async ({ send, sentAre }) => {
  await send("holder");
  const abort = new AbortController();
  const outcome = latch();
  await send("a", { signal: abort.signal, onSettled: outcome.open });
  await send("shared", { signal: abort.signal });
  await send("shared");
  abort.abort("why");
  assert.deepEqual(await outcome, { status: "failed", error: "why", dispatchAttempted: false });
  release("s", "holder");
  await sentAre(["holder", "shared"]);
});

gateTest("the queue holds 1,000 prompts", async ({ send }) => {
  await send("holder");
  const results = await Promise.all(Array.from({ length: 1001 }, (_, index) => send(`${index}`)));
  assert.deepEqual([results[999].position, results[1000].status], [1000, "failed"]);
  assert.match(results[1000].error.message, /full/);
});

gateTest("opencode's own events drive the gate", async ({ send, sentAre, sent }) => {
  dropIn.notifyPromptGate({ type: "session.status", properties: { sessionID: "s", status: { type: "retry" } } });
  assert.deepEqual([await send("a"), [...sent]], [queued("a", 1), []]);
  dropIn.notifyPromptGate({ type: "session.idle", properties: { sessionID: "s" } });
  await sentAre(["a"]);
});

/** A gate that is fed events, with a log of its sends, its status calls and its final outcomes. */
function eventTest(name, body) {
  test(name, { timeout: 30_000 }, async () => {
    const log = [];
    const gate = new PromptGate({
      events: true,
      settleMs: 0,
      semanticDedupeHoldMs: 0,
      send: (_, input) => void log.push(`send ${input}`),
    });
    const onSettled = (source) => (result) => log.push(`${source} ${result.error?.message ?? result.status}`);
    const send = (source, options) =>
      gate.dispatch({ sessionId: "s", source, input: source, onSettled: onSettled(source), ...options });
    await body({ gate, log, send, logged: (count) => eventually(() => log.length >= count) });
    await gate.close();
    await assert.rejects(send("late"), { code: "closed" });
  });
}

eventTest(
  "with events, a busy session is not polled, and idle wakes its queue",
  async ({ gate, log, send, logged }) => {
    gate.notify("s", "busy");
    await send("a", { status: () => (log.push("status"), "idle"), queueRetryMs: 1 });
    await sleep(30);
    assert.deepEqual(log, []);
    gate.notify("s", "idle");
    await logged(2);
    assert.deepEqual(log, ["status", "send a"]);
  },
);

eventTest(
  "the reservation lasts until the turn starts, whatever idle events repeat",
  async ({ gate, log, send, logged }) => {
    assert.equal((await send("a", { postDispatchHoldMs: 0 })).status, "dispatched");
    await send("b");
    for (let count = 0; count < 3; count++) await sleep(3).then(() => gate.notify("s", "idle"));
    assert.deepEqual(log, ["send a"]);
    for (const [event, count] of [
      ["busy", 2],
      ["idle", 3],
      ["busy", 4],
      ["idle", 4],
    ]) {
      gate.notify("s", event);
      await logged(count);
    }
    assert.deepEqual([log, gate.sessionIds()], [["send a", "a dispatched", "send b", "b dispatched"], []]);
  },
);

eventTest(
  "a prompt that never starts a turn is reported, on an error or at the deadline",
  async ({ gate, log, send, logged }) => {
    await send("a");
    await send("b", { turnStartTimeoutMs: 1 });
    gate.notify("s", "error");
    await logged(4);
    assert.match(log.join(), /^send a,a .*reported an error.*,send b,b .*never started a turn\.$/);
  },
);

eventTest(
  "a deleted session's prompts are reported, and nothing of it is left",
  async ({ gate, log, send, logged }) => {
    gate.notify("s", "busy");
    await send("a");
    for (const event of ["deleted", "busy", "error"]) gate.notify("s", event);
    await logged(1);
    assert.deepEqual([log, gate.sessionIds()], [["a The session was deleted."], []]);
  },
);

eventTest("prepare makes the input at the last moment, or withdraws the prompt", async ({ log, send }) => {
  await send("a", { prepare: () => undefined });
  await send("b", { prepare: () => "fresh" });
  assert.deepEqual(log, ["a There was nothing left to send.", "send fresh"]);
});

eventTest("a wrong option is named", async ({ send, gate }) => {
  assert.throws(() => new PromptGate({ sned() {} }), { code: "invalid_arguments", message: /"sned"/ });
  assert.throws(() => gate.notify("s", "done"), { code: "invalid_arguments" });
  for (const [name, value] of [
    ["settleMs", "0"],
    ["queueBehavior", "later"],
    ["sessionId", 1],
  ]) {
    await assert.rejects(send("a", { [name]: value }), { code: "invalid_arguments", message: new RegExp(name) });
  }
});

test("a timeout fires with nothing else pending, and a hold does not keep the process alive", async () => {
  const host = startHost(async ({ PromptGate }) => {
    const gate = new PromptGate({
      send: () => new Promise(() => {}),
      dispatchTimeoutMs: 50,
      postDispatchHoldMs: 600_000,
    });
    console.log((await gate.dispatch({ sessionId: "s", source: "a" })).status);
  });
  assert.deepEqual([await host.line(), await host.exited], ["failed", [0, null]]);
});

test("a status that is an object blocks by its type", async () => {
  const sent = [];
  const gate = new PromptGate({ send: (id) => void sent.push(id), status: (id) => ({ type: id }), settleMs: 0 });
  for (const sessionId of ["busy", "idle"]) await gate.dispatch({ sessionId, source: "test", input: "Go" });
  await gate.close();
  assert.deepEqual(sent, ["idle"]);
});
