// Each conversation pays for what it makes the host hold. `bench/hostile` measures what the others feel meanwhile.
import assert from "node:assert/strict";
import { readFileSync, readdirSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { scriptedHost } from "../support/agents.mjs";
import { FOREVER, texts } from "../support/cells.mjs";
import { untilExists } from "../support/exec.mjs";
import { children, eventually, latch } from "../support/processes.mjs";
import { seeded } from "../support/random.mjs";
import { commandReply, toolboxTest } from "../support/toolbox.mjs";

const MIB = 2 ** 20;
const OVER_BUDGET = /limit of \d+ MiB \(maxHeldBytes\)/;
const OTHER = { owner: "other" };
const range = (count) => Array.from({ length: count }, (_, index) => index);
const checkers = () => children("cell-worker checker").filter(({ zombie }) => !zombie);

function randomLetters(count) {
  const random = seeded(2);
  return Buffer.from(range(count).map(() => 97 + random(2))).toString();
}

toolboxTest("run keeps 128 MiB in all, however often its script yields", async ({ open }) => {
  const source = "for (let n = 0; n < 200; n++) { text(`${n} `.padEnd(1e6)); yield_control(); }";
  const all = texts(await open().box.run(source, { owner: "one" }));
  assert.equal(
    all.pop(),
    `[The cell emitted more than it can hold. Dropped: ${2e8 - 128 * MIB} bytes from the middle of the text, 64 whole texts.]`,
  );
  assert.deepEqual(
    [all[0].trim(), all.at(-1).trim(), all.reduce((sum, text) => sum + text.length, 0)],
    ["0", "199", 128 * MIB],
  );
});

toolboxTest("uncollected output counts, and collecting it makes room", async ({ open }) => {
  const { box, ask, script } = open({ maxHeldBytes: 16 * MIB });
  const attach = `yield_control(); image("data:," + "x".repeat(6e6))`;
  for (let count = 0; count < 3; count++) {
    await script(attach);
    await eventually(() => box.cells("one").every(({ status }) => status === "finished"));
  }
  assert.equal(await script("text(1)"), "1");
  assert.equal((await box.call("exec", { source: 'image("data:," + "x".repeat(6e6))' }, OTHER)).isError, false);
  assert.match(await ask("wait", { cell_id: "3" }), OVER_BUDGET);
  assert.equal((await box.call("wait", { cell_id: "1" }, { owner: "one" })).items[1].imageUrl.length, 6e6 + 6);
  assert.doesNotMatch(await script('image("data:," + "x".repeat(6e6))'), /ERROR/);
});

toolboxTest("the number of uncollected cells has a limit", async ({ open }) => {
  const { ask, script } = open();
  let count = 0;
  while (!/limit of 1024 finished cells/.test(await script("yield_control()"))) assert.ok(++count < 1100);
  for (const id of range(64)) await ask("wait", { cell_id: id + 1 });
  assert.equal(await script("text(1)"), "1");
});

toolboxTest("stored values count, also the old ones that a parked cell still sees", async ({ open }) => {
  const { ask, script } = open({ maxHeldBytes: 16 * MIB });
  const replace = () => script('store("k", "x".repeat(6e6))');
  await replace();
  await script(`yield_control(); ${FOREVER}`);
  assert.equal(await replace(), "");
  assert.match(await replace(), OVER_BUDGET);
  await ask("wait", { cell_id: "2", terminate: true });
  assert.equal(await replace(), "");
});

toolboxTest("open calls and replies that a script does not read count", async ({ open }) => {
  const { script } = open({ maxHeldBytes: 16 * MIB, tools: { never: () => latch(), big: () => "x".repeat(MIB) } });
  assert.match(await script("await Promise.all(Array.from({ length: 9000 }, () => tools.never({})))"), OVER_BUDGET);
  assert.match(await script("for (let n = 0; n < 40; n++) tools.big({}); for (;;);"), OVER_BUDGET);
  assert.equal(
    await script("let sum = 0; for (let n = 0; n < 40; n++) sum += (await tools.big({})).length; text(sum)"),
    `${40 * MIB}`,
  );
});

toolboxTest("reads queue, and take only the lines that were asked for", async ({ open, folder }) => {
  const { script } = open({ maxHeldBytes: 16 * MIB });
  writeFileSync(join(folder, "medium"), "x".repeat(3 * MIB));
  writeFileSync(join(folder, "huge"), "first\n");
  truncateSync(join(folder, "huge"), 400e6);
  const twenty = (input) =>
    script(
      `text(await Promise.all(Array.from({ length: 20 }, async () => (await tools.read_file(${JSON.stringify(input)})).length)))`,
    );
  assert.equal(await twenty({ path: "huge", limit: 1 }), JSON.stringify(Array(20).fill(6)));
  assert.equal(await twenty({ path: "medium" }), JSON.stringify(Array(20).fill(3 * MIB)));
  for (const more of [{}, { offset: 2, limit: 1 }]) {
    assert.match(await twenty({ path: "huge", ...more }), /read fewer with offset and limit.*maxHeldBytes/);
  }
});

toolboxTest(
  "unread output stops growing when the budget is short, and the rest is in the artifact",
  async ({ open }) => {
    const source = `const { output, output_omitted_bytes, artifact } = await tools.exec_command({ cmd: "seq 2000000" });
    text(output.length + output_omitted_bytes > 14e6, output.length < 7e6, output.endsWith("\\n2000000\\n"), artifact.size_bytes)`;
    assert.equal(await open({ maxHeldBytes: 9 * MIB }).script(source), "true true true 14888896");
  },
);

toolboxTest("mail counts, and one mailbox holds 8 MiB", async ({ open }) => {
  const flood = `for (const task_name of ["a", "b", "c"]) {
      await tools.spawn_agent({ message: "Go", task_name });
      try { for (;;) await tools.send_message({ target: task_name, message: "x".repeat(1e6) }); } catch (error) { text(error); }
    }`;
  const { box } = open({ maxHeldBytes: 20 * MIB, agentHost: scriptedHost().host });
  const reply = texts(await box.call("exec", { source: flood }, { owner: "one" })).join("\n");
  assert.match(reply, /root\/a would have over 8 MiB[^]*root\/b would have over 8 MiB[^]*maxHeldBytes/);
});

toolboxTest("a conversation gets a share of the live cells, and others can still run one", async ({ open }) => {
  const { script } = open({ maxLiveCells: 40, engine: "quickjs" });
  const parked = [];
  for (const owner of ["a", "b", "c", "d"]) {
    const replies = await Promise.all(range(12).map(() => script(`yield_control(); ${FOREVER}`, { owner })));
    assert.match(replies.at(-1), /share of the limit of 40 \(maxLiveCells\)/);
    parked.push(replies.filter((reply) => reply.includes("still running")).length);
  }
  assert.deepEqual(parked, [10, 10, 10, 6]);
  assert.equal(await script("text(1)", OTHER), "1");
});

toolboxTest("many conversations leave few idle workers", async ({ open }) => {
  const { script } = open();
  for (const number of range(60)) assert.equal(await script("text(1)", { owner: `${number}` }), "1");
  // One more is the spare that belongs to nobody.
  await eventually(() => children("cell-worker").length <= 17);
});

toolboxTest("bash runs so many commands at once, and the rest wait", async ({ open, folder }) => {
  const { script } = open({ maxHandles: 4 });
  const command = "touch running.$$; ls running.* | wc -l >> counts; sleep 0.02; rm running.$$";
  const source = `text((await Promise.all(Array.from({ length: 40 }, () => tools.bash({ command: "${command}" })))).every(({ status }) => status === "success"))`;
  assert.equal(await script(source), "true");
  assert.ok(Math.max(...readFileSync(join(folder, "counts"), "utf8").split("\n").map(Number)) <= 4);
});

toolboxTest("a timeout and a process left behind are no ways round the limit on commands", async ({ open, folder }) => {
  const { ask, script } = open({ maxHandles: 2, show: ["exec", "bash"] });
  const slow = await Promise.all(range(3).map(() => ask("bash", { command: untilExists("go"), timeout: 1 })));
  assert.deepEqual(slow.map((reply) => /limit of 2 commands \(maxHandles\)/.test(reply)).sort(), [false, false, true]);
  writeFileSync(join(folder, "go"), "");
  await eventually(async () => (await ask("bash", { command: "echo free" })) === "Exit code 0.\nfree\n");
  const leave = `for (let n = 0; n < 9; n++) await tools.exec_command({ cmd: "sleep 20 >/dev/null 2>&1 &" })`;
  assert.match(await script(leave, OTHER), /8 commands still have processes running/);
});

toolboxTest("a terminal's sequences cannot make its text much longer than its bytes", async ({ open }) => {
  const { script } = open();
  const print = (piece, bytes) =>
    `(await tools.exec_command({ tty: true, yield_time_ms: 50000, cmd: "yes $'${piece}' | head -c ${bytes}" }))`;
  assert.equal(await script(`text(${print("\\\\e[999Cx", 2e6)}.output.length < 8e6)`), "true");
  assert.equal(await script(`text(${print("a\\\\e[5Cb", 14)}.output)`), "a     b\na     b\n");
});

toolboxTest("a terminal that is slow to render can still be stopped", async ({ open }) => {
  const { box, ask } = open();
  const { status } = commandReply(
    await ask("exec_command", { cmd: "timeout 30 yes $'x\\e[65535b'", tty: true, yield_time_ms: 250 }),
  );
  assert.match(status, /^Still running/);
  assert.match(await ask("exec_command", { cmd: "echo quick", tty: true }, OTHER), /quick/);
  await box.delete("one");
  assert.deepEqual(children("yes"), []);
});

toolboxTest("a wide pattern is matched in a process that ends with the wait", async ({ open, folder }) => {
  const { ask } = open();
  writeFileSync(join(folder, "ab"), randomLetters(1e6));
  const waiting = { cmd: "cat ab; sleep 20", wait_for: "a[ab]{40000}c", yield_time_ms: 500 };
  assert.match(await ask("exec_command", waiting), /^Still running/);
  await eventually(() => checkers().length === 0);
  const matching = {
    cmd: "head -c 100000 /dev/zero | tr '\\0' b; echo ac; sleep 20",
    wait_for: "b[ab]{2000}c",
    yield_time_ms: 30_000,
  };
  assert.match(await ask("exec_command", matching), /^Still running/);
});

toolboxTest("a pattern's size is checked before it is compiled", async ({ open, folder }) => {
  const { ask } = open({ show: ["grep", "exec_command"] });
  for (const [pattern, refusal] of [
    ["\\w".repeat(200_000), /over the limit of 64 KiB/],
    ["\\w".repeat(2000), /over 1,000 character classes/],
    [`(?i)${"[\\x00-\\x{10FFFF}]".repeat(999)}`, /ignores case and has over 100/],
    ["((a{1000}){1000}){1000}", /size limit/],
    ["x".repeat(3 * MIB), /over the limit of 2 MiB/],
  ]) {
    assert.match(await ask("grep", { pattern }), refusal);
    assert.match(await ask("exec_command", { cmd: "touch ran", wait_for: pattern }), refusal);
  }
  assert.deepEqual(readdirSync(folder), []);
});

toolboxTest("a wide pattern finds the same lines, short or long", async ({ open, folder }) => {
  const { script } = open();
  const lines = [
    "id7 a",
    "",
    `${"x".repeat(50_000)} id2999 b`,
    "x".repeat(50_000),
    ...Array(3000).fill("none"),
    "c id1500",
  ];
  writeFileSync(join(folder, "f"), lines.join("\r\n"));
  const source = `const names = Array.from({ length: 3000 }, (_, n) => "id" + n).join("|");
    const { matches } = await tools.grep({ pattern: "(" + names + ")( .)?$|^$" });
    text(matches.map(({ line, text }) => line + ":" + text.slice(-8)))`;
  assert.equal(await script(source), '["1:id7 a","2:","3:id2999 b","3005:c id1500"]');
});

toolboxTest("compiled patterns count", async ({ open }) => {
  const wait = `tools.exec_command({ cmd: "sleep 20", wait_for: "\\\\w{100}" + n, yield_time_ms: 20000 })`;
  assert.match(
    await open({ maxHeldBytes: 32 * MIB }).script(`await Promise.all([1, 2, 3, 4, 5].map((n) => ${wait}))`),
    OVER_BUDGET,
  );
});

toolboxTest("a search says when a line was too long for it", async ({ open, folder }) => {
  writeFileSync(join(folder, "long"), `needle\n${"x".repeat(70e6)}\nneedle\n`);
  writeFileSync(join(folder, "fits"), `${"x".repeat(5e6)}\nneedle\n`);
  const [first, second, more, note] = (await open({ show: ["grep"] }).ask("grep", { pattern: "needle" })).split("\n");
  assert.deepEqual([first, second, more.slice(0, 15)], ["fits:2:needle", "long:1:needle", "[There are more"]);
  assert.match(note, /1 files were searched only up to a line of over 64 MiB/);
});

toolboxTest("a line that names long paths many times is asked about as one with too many", async ({ open }) => {
  const asked = [];
  const { ask } = open({ approve: (request) => void asked.push(request) });
  await ask("exec_command", { cmd: `cd ${"a".repeat(20_000)}; cat${" x".repeat(15_000)}`, escalate: "Please" });
  assert.deepEqual([asked[0].hasMorePaths, asked[0].paths.length < 100], [true, true]);
});

toolboxTest("slow searches leave others their threads, and an abort ends them", async ({ open, folder }) => {
  const { box, ask } = open({ show: ["grep", "read_file"] });
  writeFileSync(join(folder, "ab"), randomLetters(4e6));
  writeFileSync(join(folder, "note"), "hello");
  const searches = range(32).map(() => ask("grep", { pattern: "a[ab]{30000}[^ab]" }));
  await eventually(() => checkers().length > 0);
  assert.equal(await ask("read_file", { path: "note" }, OTHER), "hello");
  await box.abort("one");
  assert.deepEqual(new Set(await Promise.all(searches)), new Set(["ERROR The call was aborted."]));
  await eventually(() => checkers().length === 0);
  assert.equal(await ask("read_file", { path: "note" }), "hello");
});

toolboxTest("another's read does not queue behind a script's 10,000 globs", async ({ open, folder }) => {
  range(300).forEach((number) => writeFileSync(join(folder, `${number}`), "hello"));
  const started = latch();
  const done = [];
  const { box, ask, script } = open({
    show: ["exec", "read_file"],
    tools: { started: () => started.open(), done: () => done.push(1) },
  });
  const flood =
    script(`const all = Array.from({ length: 9000 }, () => tools.glob({ pattern: "*" }).then(() => tools.done({})));
    await tools.started({}); await Promise.all(all);`);
  await started;
  assert.equal(await ask("read_file", { path: "1" }, OTHER), "hello");
  assert.ok(done.length < 4500);
  await box.abort("one");
  assert.match(await flood, /^Script terminated/);
});

toolboxTest("an input of very many values, paths or targets is refused", async ({ open }) => {
  const { script } = open({ agentHost: scriptedHost().host });
  assert.match(await script("await tools.grep({ pattern: Array(300_000).fill(0) })"), /over 250,000 values/);
  assert.match(await script("await tools.wait_agent({ targets: Array(2000).fill('a') })"), /over 1,000 targets/);
  const paths = "{ permissions: { fileSystem: { read: Array(300).fill('a') } } }";
  assert.match(await script(`await tools.request_permissions(${paths})`), /over 256 paths/);
});

toolboxTest("a conversation runs 16 jobs at once", async ({ open, folder }) => {
  writeFileSync(join(folder, "a.csv"), "n\n1\n");
  const start = `tools.spawn_agents_on_csv({ csv_path: "a.csv", instruction: "{n}", background: true })`;
  const { script } = open({ agentHost: scriptedHost().host });
  assert.match(
    await script(`for (let n = 1; ; n++) { await ${start}; text(n); }`),
    /\n16\nThe limit of 16 running CSV jobs/,
  );
});

toolboxTest("permit is asked about the host's own tools", async ({ open }) => {
  const asked = [];
  const ran = [];
  const tools = {
    "my-tool": ({ n }) => ran.push(n),
    listed: () => range(5000),
    forbidden: () => ran.push("forbidden"),
  };
  const { box, script } = open({ tools, permit: (use) => (asked.push(use), use.tool !== "forbidden") });
  assert.equal(
    await script(
      "await Promise.all([1, 2, 3].map((n) => tools.my_tool({ n }))); text((await tools.listed({})).length)",
      { callId: "c" },
    ),
    "5000",
  );
  assert.match(await script("await tools.forbidden({})"), /forbidden was refused: the user did not approve it/);
  box.setTools({ forbidden: () => ran.push("again") });
  assert.match(await script("await tools.forbidden({})"), /was refused/);
  assert.deepEqual([asked[0], ran], [{ tool: "my_tool", owner: "one", callId: "c" }, [1, 2, 3]]);
});

toolboxTest("a tool does not run if its script is stopped while permit is being asked", async ({ open }) => {
  const asked = latch();
  const answer = latch();
  const ran = [];
  const { box, script } = open({
    tools: { mine: () => ran.push(1) },
    permit: (_, { signal }) => (asked.open(signal), answer),
  });
  const reply = script("await tools.mine({})");
  const signal = await asked;
  await box.abort("one");
  answer.open(true);
  await reply;
  await script("1");
  assert.deepEqual([signal.aborted, ran], [true, []]);
});
