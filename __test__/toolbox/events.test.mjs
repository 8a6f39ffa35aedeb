import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { untilExists } from "../support/exec.mjs";
import { eventually, latch } from "../support/processes.mjs";
import { patchTo, toolboxTest } from "../support/toolbox.mjs";

function listen() {
  const events = [];
  return { events, onEvent: (event) => void events.push(event) };
}

toolboxTest("a script's calls, its approval and its patch are events, in order", async ({ open, folder }) => {
  const { events, onEvent } = listen();
  const fail = () => Promise.reject(new Error("no"));
  const { script } = open({ onEvent, tools: { fail }, sandbox: "read-only", approve: () => true });
  const patch = JSON.stringify({ patch: patchTo("a") });
  const source = `await tools.apply_patch(${patch}); await tools.fail({});`;
  await script(source, { callId: "c" });
  const expected = [
    { type: "call_began", number: 1, tool: "exec", cellId: null, input: JSON.stringify({ source }) },
    { type: "call_began", number: 2, tool: "apply_patch", cellId: "1", input: patch },
    { type: "approval_asked", number: 3, kind: "patch", command: null, paths: [join(folder, "a")] },
    { type: "approval_answered", number: 3, isApproved: true },
    { type: "diff", diff: "--- /dev/null\n+++ a\n@@ -1,0 +1,1 @@\n+hello\n" },
    { type: "call_ended", number: 2, isError: false, error: null },
    { type: "call_began", number: 4, tool: "fail", cellId: "1", input: "{}" },
    { type: "call_ended", number: 4, isError: true, error: "no" },
    { type: "call_ended", number: 1, isError: true, error: "no" },
  ];
  assert.deepEqual(
    events,
    expected.map((event) => ({ owner: "one", callId: "c", ...event })),
  );
});

toolboxTest("a call that ignores its cancellation still ends, before its script does", async ({ open }) => {
  const { events, onEvent } = listen();
  await open({ onEvent, tools: { hang: () => new Promise(() => {}) } }).script("tools.hang({})");
  assert.deepEqual(
    events.slice(2).map(({ number, isError }) => [number, isError]),
    [
      [2, true],
      [1, false],
    ],
  );
});

toolboxTest("a cell that has yielded ends once, however often it was waited for", async ({ open }) => {
  const { events, onEvent } = listen();
  let finish;
  const { ask, script } = open({ onEvent, tools: { hold: () => new Promise((resolve) => (finish = resolve)) } });
  await script(`// @exec: {"yield_time_ms": 0}\nawait tools.hold({})`, { callId: "c" });
  await ask("wait", { cell_id: "1", yield_time_ms: 0 }, { callId: "d" });
  (await eventually(() => finish))();
  await ask("wait", { cell_id: "1" });
  const ends = () => events.filter(({ type }) => type === "cell_ended");
  await eventually(() => ends().length > 0);
  assert.deepEqual(ends(), [{ owner: "one", callId: "c", type: "cell_ended", cellId: "1" }]);
});

toolboxTest("a long input keeps its two ends", async ({ open }) => {
  const { events, onEvent } = listen();
  await open({ onEvent, tools: { take: () => 1 } }).script(`await tools.take({ text: "汉".repeat(1e6) })`);
  assert.match(events[1].input, /^\{"text":"汉{300,334}…汉{300,334}"\}$/);
});

toolboxTest("a model cannot pass the options that are only for the host", async ({ open }) => {
  const { ask } = open();
  for (const option of ["raw", "screen", "detach"]) {
    assert.match(await ask("exec_command", { cmd: "true", [option]: true }), new RegExp(`unknown field \`${option}\``));
  }
});

toolboxTest("a running command's output is an event", async ({ open, folder }) => {
  const { events, onEvent } = listen();
  const reply = open({ onEvent }).ask("exec_command", { cmd: `echo working; ${untilExists("go")}` }, { callId: "c" });
  const output = await eventually(() => events.find(({ type }) => type === "output"));
  writeFileSync(join(folder, "go"), "");
  await reply;
  assert.deepEqual(output, { owner: "one", callId: "c", type: "output", text: "working\n" });
});

toolboxTest("a question that is aborted ends as refused", async ({ open }) => {
  const { events, onEvent } = listen();
  const abort = new AbortController();
  const approve = () => (abort.abort(), new Promise(() => {}));
  await open({ onEvent, approve }).ask("exec_command", { cmd: "true", escalate: "why" }, { signal: abort.signal });
  assert.deepEqual(
    events.slice(1).map(({ type, command, isApproved, isError }) => [type, command ?? isApproved ?? isError]),
    [
      ["approval_asked", "true"],
      ["approval_answered", false],
      ["call_ended", true],
    ],
  );
});

toolboxTest(
  "a listener that falls behind loses only that conversation's events, and is told how many",
  async ({ open }) => {
    const events = [];
    const stuck = latch();
    const { script } = open({ onEvent: (event) => (events.push(event), stuck), tools: { nothing: () => 0 } });
    await script("for (let count = 0; count < 5000; count++) await tools.nothing({})");
    const delivered = events.splice(0).length;
    await script("1", { owner: "two" });
    assert.deepEqual(
      events.splice(0).map(({ owner, lost }) => [owner, lost]),
      [
        ["two", undefined],
        ["two", undefined],
      ],
    );

    stuck.open();
    let retries = -1;
    await eventually(async () => (retries++, await script("1"), events.length > 0));
    const told = events.length + events.reduce((sum, { lost = 0 }) => sum + lost, 0);
    assert.ok(delivered < 10_000);
    assert.equal(delivered + told, 10_002 + 2 * (retries + 1));
  },
);
