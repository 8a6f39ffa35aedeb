import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { FOREVER, assertOutput, cellTest, never, texts } from "../support/cells.mjs";
import { eventually, latch } from "../support/processes.mjs";

const brief = (response) => [response.status, ...texts(response)];
const finished = (cells) => eventually(() => cells.list().every((cell) => cell.status === "finished"));

cellTest("each session numbers its cells from 1", async ({ open, run }) => {
  const responses = [await run("1"), await run("1"), await open().execute({ source: "1" })];
  assert.deepEqual(
    responses.map((response) => response.cellId),
    ["1", "2", "1"],
  );
});

cellTest("an unobserved result is kept, says for how long, and is delivered once", async ({ cells, run }) => {
  assert.equal((await run("1")).resultBufferedFor, 0);
  const { cellId } = await run("text('kept'); store('k', 1)", { yieldTimeMs: 0, toolCallId: "c" });
  await finished(cells);
  assert.deepEqual(
    cells.list().map((cell) => [cell.cellId, cell.toolCallId]),
    [[cellId, "c"]],
  );
  assertOutput(await run("text(load('k'))"), ["1"]);
  const response = await cells.wait({ cellId });
  assertOutput(response, ["kept"]);
  assert.ok(response.resultBufferedFor > 0);
  assert.deepEqual([(await cells.wait({ cellId })).status, cells.list()], ["missing", []]);
});

cellTest("an unknown cell is an outcome, not an exception", async ({ cells }) => {
  const expected = { status: "missing", cellId: "42", items: [], errorText: "exec cell 42 not found" };
  assert.deepEqual(await cells.wait({ cellId: "42" }), expected);
  assert.deepEqual(await cells.waitToPending({ cellId: "42" }), expected);
  assert.deepEqual(await cells.terminate("42"), expected);
});

cellTest("a timeout yields during a busy loop, with the output so far, and stops nothing", async ({ cells, run }) => {
  const { cellId } = await run("yield_control(); text('busy'); for (;;);");
  const seen = await eventually(async () => texts(await cells.wait({ cellId, yieldTimeMs: 20 }))[0]);
  assert.deepEqual([seen, cells.list()[0].status], ["busy", "running"]);
});

cellTest("a cap of 0 yields at once, and tool calls still start", async ({ open }) => {
  const called = latch();
  const cells = open({ maxYieldTimeMs: 0, tools: { ping: called.open } });
  assert.deepEqual(brief(await cells.execute({ source: "tools.ping(); for (;;);", yieldTimeMs: 60_000 })), ["yielded"]);
  await called;
  assert.deepEqual(brief(await cells.wait({ cellId: "1", yieldTimeMs: 600_000 })), ["yielded"]);
});

cellTest("the longest yield time does not overflow", async ({ run }) => {
  for (const yieldTimeMs of [2 ** 64, Infinity])
    assertOutput(await run("text(await tools.echo())", { yieldTimeMs }), ["{}"]);
});

cellTest("interrupt yields now, and the cell and its tool call go on", async ({ cells, run }) => {
  const interrupt = new AbortController();
  const reply = latch();
  const slow = async (_, { signal }) => (interrupt.abort(), await reply, signal.aborted);
  const first = await run("text('a'); text(await tools.slow())", { tools: { slow }, interrupt: interrupt.signal });
  assert.deepEqual(brief(first), ["yielded", "a"]);
  assert.deepEqual(brief(await cells.wait({ cellId: "1", interrupt: interrupt.signal })), ["yielded"]);
  reply.open();
  assertOutput(await cells.wait({ cellId: "1" }), ["false"]);
});

cellTest("the signal of execute or of wait terminates the cell", async ({ cells, run }) => {
  const abort = new AbortController();
  const tools = { stop: () => (abort.abort(), never()) };
  assert.deepEqual(brief(await run("text('a'); await tools.stop()", { tools, signal: abort.signal })), [
    "terminated",
    "a",
  ]);
  assert.deepEqual(brief(await run("text('never')", { signal: abort.signal })), ["terminated"]);
  const { cellId } = await run("yield_control(); for (;;);");
  assert.deepEqual([brief(await cells.wait({ cellId, signal: abort.signal })), cells.list()], [["terminated"], []]);
});

cellTest("a signal is let go when its call returns", async ({ cells, run }) => {
  const abort = new AbortController();
  const { cellId } = await run("yield_control(); text(await tools.echo())", { signal: abort.signal });
  assert.equal(getEventListeners(abort.signal, "abort").length, 0);
  abort.abort();
  assertOutput(await cells.wait({ cellId }), ["{}"]);
});

cellTest("yield_control hands over the output so far, without pausing", async ({ cells, run }) => {
  assert.deepEqual(brief(await run("text('a'); yield_control(); text('b')")), ["yielded", "a"]);
  await finished(cells);
  assertOutput(await cells.wait({ cellId: "1" }), ["b"]);
});

cellTest("a second observer fails, and the first stays", async ({ cells, run }) => {
  const reply = latch();
  const first = run("text(await tools.slow())", { tools: { slow: () => reply } });
  await assert.rejects(cells.wait({ cellId: "1" }), { code: "cell_has_observer", message: /already has an observer/ });
  reply.open("done");
  assertOutput(await first, ["done"]);
});

cellTest("terminate and a waiting observer both get the undelivered output", async ({ cells, run }) => {
  const started = latch();
  const observer = run("text('a'); tools.started(); for (;;);", { tools: { started: started.open } });
  await started;
  const [first, second] = await Promise.all([cells.terminate("1"), observer]);
  assert.deepEqual(
    [brief(first), brief(second)],
    [
      ["terminated", "a"],
      ["terminated", "a"],
    ],
  );
  assert.equal((await cells.terminate("1")).status, "missing");
});

cellTest("terminating a finished cell gives its result", async ({ cells, run }) => {
  await run("text('done')", { yieldTimeMs: 0 });
  await finished(cells);
  assertOutput(await cells.terminate("1"), ["done"]);
});

cellTest("the closed callback fires once for each cell, however it ends", async ({ cells, run }) => {
  const closed = [];
  const options = (name) => ({ onClosed: (cellId) => closed.push(`${name} ${cellId}`) });
  await run("throw 1", options("thrown"));
  await run("for (;;);", { ...options("terminated"), yieldTimeMs: 0 });
  await Promise.all([cells.terminate("2"), cells.terminate("2")]);
  await run(FOREVER, { ...options("shut down"), yieldTimeMs: 0 });
  await cells.close();
  assert.deepEqual(closed, ["thrown 1", "terminated 2", "shut down 3"]);
});

/** A callback that logs when it is cancelled and, a turn of the event loop later, when it ends. */
const slowToStop =
  (log, name, started) =>
  (_, { signal }) => {
    started?.open();
    return new Promise((resolve) =>
      signal.addEventListener("abort", () => setImmediate(() => resolve(log.push(`${name} stopped`)))),
    );
  };

cellTest("open tool calls are cancelled and awaited, and notifications awaited, before the result", async ({ run }) => {
  const log = [];
  const onNotify = async (_, { signal }) => (await sleep(300), log.push(`notified, aborted: ${signal.aborted}`));
  const tools = { slow: slowToStop(log, "tool") };
  const response = await run("tools.slow(); notify('n')", { tools, onNotify, onClosed: () => log.push("closed") });
  assert.deepEqual(log, ["tool stopped", "notified, aborted: false", "closed"]);
  assert.deepEqual(response.openToolCalls, [{ callId: "tool-1", name: "slow" }]);
});

cellTest("terminate cancels notifications too", async ({ cells, run }) => {
  const log = [];
  const started = latch();
  const observer = run(`notify('n'); ${FOREVER}`, {
    onNotify: slowToStop(log, "notify", started),
    onClosed: () => log.push("closed"),
  });
  await started;
  await Promise.all([cells.terminate("1"), observer]);
  assert.deepEqual(log, ["notify stopped", "closed"]);
});

cellTest("callbacks that ignore their signal, throw or reject hold nothing up", async ({ cells, run }) => {
  const fail = () => assert.fail("the host's own bug");
  assertOutput(await run("notify('n'); tools.hang(); text(1)", { tools: { hang: never }, onNotify: never }), ["1"]);
  assertOutput(await run("notify('n'); text(1)", { onNotify: fail, onClosed: async () => fail() }), ["1"]);
  const { cellId } = await run("notify('n'); tools.hang(); yield_control(); for (;;);", {
    tools: { hang: never },
    onNotify: never,
  });
  assert.equal((await cells.terminate(cellId)).status, "terminated");
});

cellTest("terminate stops a built-in that cannot be interrupted", async ({ cells, run }) => {
  const { cellId } = await run("yield_control(); /^(a+)+\\1$/.test('a'.repeat(99) + '!')");
  assert.equal((await cells.wait({ cellId, yieldTimeMs: 20 })).status, "yielded");
  assert.equal((await cells.terminate(cellId)).status, "terminated");
});

cellTest("closing stops every cell, busy ones too, and refuses new ones", async ({ cells, run }) => {
  const observers = [run("for (;;);"), run(FOREVER)];
  await cells[Symbol.asyncDispose]();
  assert.deepEqual((await Promise.all(observers)).map(brief), [["terminated"], ["terminated"]]);
  await assert.rejects(run("1"), { code: "closed", message: "code mode session is shutting down" });
});

const step = (response) => [...brief(response), response.pendingToolCallIds];

cellTest("stepping ignores the yield time, and completes a script that can", async ({ cells }) => {
  const source = "for (const end = Date.now() + 30; Date.now() < end; ); yield_control(); text('done')";
  assertOutput(await cells.executeToPending({ source, yieldTimeMs: 0 }), ["done"]);
  assert.deepEqual(step(await cells.executeToPending({ source: `text('a'); ${FOREVER}` })), ["pending", "a", []]);
});

cellTest("a pending cell is frozen, and each step lists only its own calls", async ({ open }) => {
  let calls = 0;
  const cells = open({ tools: { hang: () => (calls++, never()) } });
  const source = "setTimeout(() => tools.hang(), 300); await Promise.all([tools.hang(), tools.hang()])";
  assert.deepEqual(step(await cells.executeToPending({ source })), ["pending", ["tool-1", "tool-2"]]);
  // The timer falls due meanwhile, and must not fire.
  await sleep(400);
  assert.deepEqual([calls, cells.list()[0].status], [2, "pending"]);
  assert.deepEqual(step(await cells.waitToPending({ cellId: "1" })), ["pending", ["tool-3"]]);
  assert.deepEqual(step(await cells.waitToPending({ cellId: "1" })), ["pending", []]);
  assert.equal((await cells.terminate("1")).status, "terminated");
});

cellTest("a reply waits for the next step, and a plain wait lets the cell run", async ({ cells }) => {
  const source = "for (let i = 0; i < 4; i++) text((await tools.echo({ i })).i)";
  assert.deepEqual(step(await cells.executeToPending({ source })), ["pending", ["tool-1"]]);
  await new Promise(setImmediate);
  assert.deepEqual(step(await cells.waitToPending({ cellId: "1" })), ["pending", "0", ["tool-2"]]);
  assertOutput(await cells.wait({ cellId: "1" }), ["1", "2", "3"]);
});

cellTest("a cell that runs freely can be stepped", async ({ cells, run }) => {
  await run(`yield_control(); text('a'); ${FOREVER}`);
  assert.deepEqual(step(await cells.waitToPending({ cellId: "1" })), ["pending", "a", []]);
});
