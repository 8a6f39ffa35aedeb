import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { FOREVER, assertFailure, assertOutput, cellTest, never, texts } from "../support/cells.mjs";
import { children, eventually, isAlive, isLinux, latch, procStatus, startHost } from "../support/processes.mjs";

const MIB = 1 << 20;
let sessions = 0;

/** A session whose workers can be told apart, by the heap size on their command line. */
function traceable(open, options) {
  const maxHeapBytes = 64 * MIB + ++sessions;
  return [open({ maxHeapBytes, ...options }), () => children(` ${maxHeapBytes} `).map((child) => child.pid)];
}

/** Runs a cell that must fail alone: its output, a waiting sibling and the stored values all survive. */
async function failsAlone(cells, source, error, options) {
  await cells.execute({ source: "store('kept', 1)" });
  const release = latch();
  const sibling = await cells.execute({
    source: "yield_control(); text(await tools.park())",
    tools: { park: () => release },
  });
  assertFailure(await cells.execute({ source: `text('before'); ${source}`, yieldTimeMs: 50_000, ...options }), error, [
    "before",
  ]);
  release.open("alive");
  assertOutput(await cells.wait({ cellId: sibling.cellId }), ["alive"]);
  assertOutput(await cells.execute({ source: "text(load('kept'))" }), ["1"]);
}

const HEAP = /heap memory limit of 64 MiB \(maxHeapBytes\)/;
const BOMBS = {
  "small objects": "const a = []; for (let i = 0; ; i++) a.push({ i })",
  "large arrays": "const a = []; for (;;) a.push(new Array(2 ** 20).fill(0.5))",
  "one huge array": "new Array(2 ** 28).fill(0)",
  "a split": "'x'.repeat(2 ** 26).split('')",
  "one long string": "'x'.repeat(100e6).indexOf('y')",
  "a map": "const m = new Map(); for (let i = 0; ; i++) m.set(i, i)",
  "typed arrays, under a catch": "const a = []; for (;;) try { a.push(new Uint8Array(2 ** 24).fill(1)) } catch {}",
  "a resizable buffer": "new ArrayBuffer(0, { maxByteLength: 2 ** 30 }).resize(2 ** 30)",
};
for (const [name, source] of Object.entries(BOMBS)) {
  cellTest(`a memory bomb of ${name} ends its cell alone`, ({ open }) =>
    failsAlone(open({ maxHeapBytes: 64 * MIB }), source, HEAP),
  );
}

for (const [option, value, source] of [
  ["maxCpuTimeMs", 200, "for (;;);"],
  ["maxCpuTimeMs", 200, "for (;;) await 1"],
  ["maxStoredBytes", MIB, "for (let i = 0; ; i++) store(i, 'x'.repeat(1000))"],
  ["maxOpenToolCalls", undefined, "for (let i = 0; i <= 10000; i++) tools.hang()"],
  ["maxToolInputBytes", MIB, "for (;;) tools.hang({ a: 'x'.repeat(1000) })"],
  ["maxTimers", undefined, "for (let i = 0; i <= 10000; i++) setTimeout(() => {}, 1e6)"],
]) {
  cellTest(`${option} ends this cell alone: ${source}`, ({ open }) =>
    failsAlone(open({ [option]: value }), source, new RegExp(`limit of .*\\(${option}\\)`), { tools: { hang: never } }),
  );
}

cellTest("just under the limits, everything works", async ({ run, open }) => {
  const source = `const timers = Array.from({ length: 10000 }, () => new Promise((done) => setTimeout(done, 1)));
    text((await Promise.all([...timers, ...timers.map((_, i) => tools.echo({ i }))])).at(-1))`;
  assertOutput(await run(source), ['{"i":9999}']);
  assertOutput(await run("text(1)//".padEnd(4 * MIB)), ["1"]);
  const garbage = "for (let i = 0; i < 8; i++) new Uint8Array(40 << 20); text(new Uint8Array(56 << 20).length >> 20)";
  assertOutput(await open({ maxHeapBytes: 64 * MIB }).execute({ source: garbage }), ["56"]);
  assertOutput(await open({ maxHeapBytes: 8 * MIB }).execute({ source: "text(1)" }), ["1"]);
});

cellTest("a source over the limit is refused", async ({ run }) => {
  assertFailure(await run("text(1)//".padEnd(4 * MIB + 1)), /4 MiB \(maxSourceBytes\)/);
});

cellTest("waiting costs no CPU time, and each cell has its own", async ({ open }) => {
  const cells = open({ maxCpuTimeMs: 250 });
  assertOutput(await cells.execute({ source: "await new Promise((done) => setTimeout(done, 300)); text(1)" }), ["1"]);
  const source = "for (const end = Date.now() + 100; Date.now() < end; ); text(1)";
  for (let round = 0; round < 4; round++) assertOutput(await cells.execute({ source }), ["1"]);
});

cellTest("two cells cannot overfill the store together", async ({ open }) => {
  const go = latch();
  const cells = open({ maxStoredBytes: MIB, tools: { go: () => go } });
  const slow = await cells.execute({ source: "store('a', 'x'.repeat(600e3)); yield_control(); await tools.go()" });
  await cells.execute({ source: "store('b', 'x'.repeat(600e3))" });
  go.open();
  assertFailure(await cells.wait({ cellId: slow.cellId }), /maxStoredBytes/);
  assertOutput(await cells.execute({ source: "store('b', null); store('c', 'x'.repeat(600e3)); text(load('a'))" }), [
    "undefined",
  ]);
});

cellTest("endless output stays bounded, and ends at the CPU limit", async ({ open }) => {
  const response = await open({ maxCpuTimeMs: 300 }).execute({
    source: "for (;;) text('x'.repeat(1000))",
    yieldTimeMs: 50_000,
  });
  assert.match(response.errorText, /maxCpuTimeMs/);
  assert.match(texts(response).at(-1), /Dropped/);
  assert.ok(texts(response).join("").length < 41_000);
});

cellTest("endless notifications wait for the host", async ({ cells, run }) => {
  let open = 0;
  await run("for (;;) notify('x')", { onNotify: () => (open++, never()), yieldTimeMs: 0 });
  await eventually(() => open >= 64);
  assert.deepEqual([(await cells.terminate("1")).status, open], ["terminated", 64]);
});

cellTest("replies that a busy script never reads count as its memory", ({ open }) =>
  failsAlone(open({ maxHeapBytes: 64 * MIB }), "for (let i = 0; i < 200; i++) tools.big(); for (;;);", HEAP, {
    tools: { big: () => "x".repeat(MIB) },
  }),
);

cellTest("live cells are limited across sessions, and finished ones do not count", async ({ open }) => {
  const first = open({ maxLiveCells: 2 });
  const second = open({ maxLiveCells: 2 });
  for (let count = 0; count < 3; count++) {
    await first.execute({ source: "1", yieldTimeMs: 0 });
    await eventually(() => first.list().every((cell) => cell.status === "finished"));
  }
  for (const cells of [first, second])
    assert.equal((await cells.execute({ source: `yield_control(); ${FOREVER}` })).status, "yielded");
  assertFailure(await second.execute({ source: "text(1)" }), /limit of 2 \(maxLiveCells\)/);
  await first.close();
  assertOutput(await second.execute({ source: "text(1)" }), ["1"]);
});

cellTest("eight endless loops do not starve a new cell", async ({ run }) => {
  await Promise.all(Array.from({ length: 8 }, () => run("yield_control(); for (;;);")));
  assertOutput(await run("text(1)"), ["1"]);
});

cellTest("a worker killed from outside costs one cell, or none if it was idle", async ({ open }) => {
  const [cells, workers] = traceable(open);
  await cells.execute({ source: "store('kept', 1)" });
  const tools = { kill: () => (process.kill(workers()[0], "SIGKILL"), never()) };
  const killed = await cells.execute({ source: "text('before'); store('kept', 2); await tools.kill()", tools });
  assertFailure(killed, /killed by SIGKILL/, ["before"]);
  await cells.execute({ source: "1" });
  const [idle] = workers();
  process.kill(idle, "SIGKILL");
  await eventually(() => !isAlive(idle));
  assertOutput(await cells.execute({ source: "text(load('kept'))" }), ["1"]);
});

cellTest(
  "a worker is reused within its session only, and leaves on close or after using much memory",
  async ({ open }) => {
    const [cells, workers] = traceable(open);
    await cells.execute({ source: "1" });
    const first = workers();
    await cells.execute({ source: "1" });
    assert.deepEqual([first.length, workers()], [1, first]);
    const twin = open({ maxHeapBytes: 64 * MIB + sessions });
    await twin.execute({ source: "1" });
    assert.equal(workers().length, 2);
    await Promise.all([cells.close(), twin.close()]);
    assert.deepEqual(workers(), []);

    await open({ maxHeapBytes: 255 * MIB }).execute({ source: "globalThis.big = new Uint8Array(200 << 20)" });
    await eventually(() => children(` ${255 * MIB} `).length === 0);
  },
);

cellTest(
  "a worker has no secrets, no other descriptors, a system-call filter and a hard memory limit",
  async ({ open }) => {
    process.env.TACK_SECRET = "hunter2";
    const [cells, workers] = traceable(open);
    await cells.execute({ source: "1" });
    const [pid] = workers();
    assert.doesNotMatch(readFileSync(`/proc/${pid}/environ`, "utf8"), /hunter2|PATH|HOME/);
    assert.deepEqual(readdirSync(`/proc/${pid}/fd`), ["0", "1", "2"]);
    assert.deepEqual(
      ["Seccomp", "NoNewPrivs", "Threads"].map((key) => procStatus(pid, key)),
      [2, 1, 1],
    );
    const limit = Number(readFileSync(`/proc/${pid}/limits`, "utf8").match(/Max data size\s+(\d+)/)[1]);
    assert.ok(limit - procStatus(pid, "VmData") * 1024 <= 2.1 * 64 * MIB, `the limit is ${limit}`);
  },
  { skip: !isLinux },
);

cellTest(
  "under every bomb, a worker's real memory stays below 2.5 times the heap limit",
  async ({ open }) => {
    for (const [name, source] of Object.entries(BOMBS)) {
      const [cells, workers] = traceable(open);
      await cells.execute({ source: "1" });
      const [pid] = workers();
      let peakKb = 0;
      const sampler = setInterval(() => (peakKb = procStatus(pid, "VmHWM") ?? peakKb), 1);
      await cells.execute({
        source: `await new Promise((done) => setTimeout(done, 10)); ${source}`,
        yieldTimeMs: 50_000,
      });
      clearInterval(sampler);
      assert.ok(peakKb < 2.5 * 64 * 1024, `${name} reached ${peakKb} KB`);
    }
  },
  { skip: !isLinux },
);

cellTest("no worker outlives a host that is killed", async ({ engine }) => {
  const host = startHost(
    async ({ CellRuntime }, engine) => {
      const cells = new CellRuntime({ engine, maxCpuTimeMs: 20_000 });
      for (const source of ["for (;;);", "/^(a+)+\\1$/.test('a'.repeat(99) + '!')", "await new Promise(() => {})"]) {
        await cells.execute({ source: `yield_control(); ${source}` });
      }
      await cells.execute({ source: "1" });
      console.log("ready");
      await cells.wait({ cellId: "1", yieldTimeMs: 60_000 });
    },
    { args: [engine] },
  );
  await host.line();
  const workers = children("cell-worker", host.child.pid);
  assert.ok(workers.length >= 4);
  host.child.kill("SIGKILL");
  await eventually(() => !workers.some(({ pid }) => isAlive(pid)), 2000);
});

cellTest("a session that nobody waits on does not keep the host alive", async ({ engine }) => {
  const host = startHost(
    async ({ CellRuntime }, engine) => {
      const cells = new CellRuntime({ engine, tools: { echo: (input) => input } });
      await cells.execute({ source: "yield_control(); await new Promise(() => {})" });
      console.log(
        (await cells.execute({ source: "await new Promise((done) => setTimeout(done, 50)); text('waited')" })).items[0]
          .text,
      );
    },
    { args: [engine] },
  );
  assert.deepEqual([await host.line(), await host.exited], ["waited", [0, null]]);
});

cellTest("a Worker thread that is terminated in mid-call takes its cells with it", async ({ engine }) => {
  const { Worker } = await import("node:worker_threads");
  const heap = 64 * MIB + ++sessions;
  const thread = new Worker(
    `const { parentPort, workerData: { path, engine, heap } } = require("node:worker_threads");
     const cells = new (require(path).CellRuntime)({ engine, maxHeapBytes: heap, tools: { ping: () => parentPort.postMessage(1) } });
     cells.execute({ source: "for (;;) await tools.ping()", yieldTimeMs: Infinity });`,
    { eval: true, workerData: { path: new URL("../../index.js", import.meta.url).pathname, engine, heap } },
  );
  await new Promise((resolve) => thread.once("message", resolve));
  assert.equal(children(` ${heap} `).length, 1);
  await thread.terminate();
  await eventually(() => children(` ${heap} `).length === 0);
});

cellTest("garbage, cyclic too, does not count against a heap that is mostly full", async ({ open }) => {
  const source = `const keep = new Uint8Array(48 << 20);
    for (let i = 0; i < 3000; i++) { const o = { b: new Uint8Array(1e5) }; o.o = o }
    text(keep.length >> 20)`;
  assertOutput(await open({ maxHeapBytes: 64 * MIB }).execute({ source }), ["48"]);
});
