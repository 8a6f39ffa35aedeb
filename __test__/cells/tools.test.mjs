import assert from "node:assert/strict";
import { test } from "node:test";
import { CellRuntime } from "../../index.js";
import { FOREVER, assertFailure, assertOutput, cellTest, failsTable, never, texts } from "../support/cells.mjs";
import { latch } from "../support/processes.mjs";

const run = () => null;

cellTest("calls overlap, and have ids from 1 in each cell", async ({ open }) => {
  const second = latch();
  const id = async ({ first }, { callId, cellId }) => (first ? await second : second.open(), `${cellId}:${callId}`);
  const cells = open({ tools: { id } });
  const source = "text(await Promise.all([tools.id({ first: true }), tools.id()]))";
  assertOutput(await cells.execute({ source }), ['["1:tool-1","1:tool-2"]']);
  assertOutput(await cells.execute({ source }), ['["2:tool-1","2:tool-2"]']);
});

cellTest("any JSON reply arrives as it was", async ({ run }) => {
  const replies = [undefined, null, 0, false, "", '"é😀\0\n', "\ud800", [1, { a: null }], "x".repeat(3 << 20)];
  const source = `const all = await Promise.all(Array.from({ length: ${replies.length} }, (_, at) => tools.reply({ at })));
    text(all.pop().length); text(all)`;
  const response = await run(source, { tools: { reply: ({ at }) => replies[at] } });
  assertOutput(response, [String(3 << 20), JSON.stringify(replies.slice(0, -1))]);
});

cellTest("what a tool throws rejects its call with a plain string", async ({ run }) => {
  const tools = {
    throws: () => assert.fail("sync"),
    rejects: () => Promise.reject("plain"),
    object: () => Promise.reject({ code: 1 }),
    bigint: () => 1n,
  };
  const source = "for (const tool of Object.values(tools)) await tool().catch((e) => text(typeof e + ' ' + e))";
  const [sync, plain, object, bigint] = texts(await run(source, { tools }));
  assert.deepEqual([sync, plain, object], ["string sync", "string plain", 'string {"code":1}']);
  assert.match(bigint, /^string .*BigInt/);
});

failsTable(
  ["'a'", "1", "null", "[]"].map((input) => [
    `a function tool refuses ${input}`,
    `await tools.echo(${input})`,
    /^tools\.echo expects an object/,
  ]),
);

cellTest("a freeform tool takes a string, and nothing else", async ({ run }) => {
  const tools = { patch: { freeform: true, run: (input) => `got ${input}` } };
  assertOutput(await run("text(await tools.patch('a\"b'))", { tools }), ['got a"b']);
  for (const input of ["", "{}"])
    assertFailure(await run(`await tools.patch(${input})`, { tools }), /^tools\.patch expects a string/);
});

cellTest("names are normalised for the script, and the host gets the original", async ({ run }) => {
  const who = (_, { name, namespace }) => [name, namespace];
  const tools = {
    "my-tool.é": { description: "Mine", run: who },
    "1st": who,
    "": who,
    exec: who,
    wait: who,
    k: { name: "a b", namespace: "mcp", run: who },
  };
  const source =
    "text(ALL_TOOLS); text(await tools.my_tool__()); text(await tools.mcp__a_b()); text(typeof tools.exec)";
  const [all, ...rest] = texts(await run(source, { tools }));
  const unnamed = ["_st", "_", "mcp__a_b"].map((name) => ({ name, description: "" }));
  assert.deepEqual(JSON.parse(all), [{ name: "my_tool__", description: "Mine" }, ...unnamed]);
  assert.deepEqual(rest, ['["my-tool.é",null]', '["a b","mcp"]', "undefined"]);
});

cellTest("a tool's run method keeps its object", async ({ run }) => {
  class Counter {
    count = 41;
    run() {
      return ++this.count;
    }
  }
  assertOutput(await run("text(await tools.counter())", { tools: { counter: new Counter() } }), ["42"]);
});

cellTest("a cell reaches only its enabled tools", async ({ open }) => {
  const cells = open({ tools: { a: run, "b-b": run } });
  assertOutput(await cells.execute({ source: "text(Object.keys(tools))", enabledTools: ["b-b"] }), ['["b_b"]']);
  await assert.rejects(cells.execute({ source: "1", enabledTools: ["c"] }), {
    code: "invalid_arguments",
    message: /"c"/,
  });
});

cellTest("calling a tool that does not exist names the closest ones", async ({ run: runCell }) => {
  const tools = Object.fromEntries(["glob", "grep", "list_issues", "read_file", "shell"].map((name) => [name, run]));
  assertFailure(await runCell("await tools.readFile({})", { tools }), /no tool named "readFile"\. Closest: read_file,/);
});

test("two names that normalise alike are refused, naming both", () => {
  assert.throws(() => new CellRuntime({ tools: { "a-b": run, "a.b": run } }), {
    code: "invalid_arguments",
    message: /"a-b" and "a\.b"/,
  });
});

test("a wrong option is named", async () => {
  for (const [options, message] of [
    [{ engine: "rhino" }, /no engine "rhino".*quickjs/],
    [{ maxHeapByte: 1 }, /Unknown option "maxHeapByte"/],
    [{ maxHeapBytes: "1" }, /maxHeapBytes has the wrong type: it is a string/],
    [{ maxHeapBytes: 1 }, /maxHeapBytes must be from 8 MiB/],
    [{ maxTimers: -1 }, /maxTimers must be 0 or more/],
    [{ tools: { a: 1 } }, /"a" is not valid/],
    [{ tools: { a: { description: "" } } }, /"a" is not valid.*run/],
    [{ tools: { a: { run: 1 } } }, /"a" is not valid.*run/],
    [{ tools: [run] }, /not an array/],
    [{ tools: "a" }, /tools has the wrong type/],
    ["v8", /must be an object/],
  ]) {
    assert.throws(() => new CellRuntime(options), { code: "invalid_arguments", message });
  }
  const cells = new CellRuntime();
  for (const [options, message] of [
    [undefined, /source/],
    [{ source: 1 }, /source has the wrong type: it is a number/],
    [{ source: "1", yieldTimeMs: NaN }, /yieldTimeMs/],
    [{ source: "1", signal: {} }, /signal must be an AbortSignal/],
    [{ source: "1", onNotify: "a" }, /onNotify has the wrong type/],
  ]) {
    await assert.rejects(cells.execute(options), { code: "invalid_arguments", message });
  }
  await assert.rejects(cells.execute(Object.defineProperty({}, "source", { get: () => assert.fail() })));
  await assert.rejects(cells.terminate(1), { code: "invalid_arguments", message: /cellId/ });
  await cells.close();
});

const string = { type: "string" };
const node = { type: "object", properties: { next: { $ref: "#/$defs/a~1b" } }, required: ["next"] };
for (const [name, schema, expected] of [
  ["scalars", { type: ["string", "integer", "boolean", "null"] }, "string | number | boolean | null"],
  ["false", false, "never"],
  ["true", true, "unknown"],
  ["no schema", undefined, "unknown"],
  ["const, before the type", { const: "a", type: "number" }, '"a"'],
  ["enum", { enum: ["a", 1, null] }, '"a" | 1 | null'],
  ["anyOf and oneOf", { anyOf: [string, { oneOf: [{ const: 1 }, { const: 2 }] }] }, "string | 1 | 2"],
  ["allOf", { allOf: [{ enum: [1, 2] }, { type: "number" }] }, "(1 | 2) & number"],
  ["an array", { type: "array", items: string }, "Array<string>"],
  ["a tuple", { type: "array", prefixItems: [string, false] }, "[string, never]"],
  ["any array", { type: "array" }, "unknown[]"],
  [
    "an object",
    { type: "object", properties: { b: string, "x-y": true, a: string }, required: ["a"] },
    '{ a: string; b?: string; "x-y"?: unknown; }',
  ],
  ["any object", { type: "object" }, "{ [key: string]: unknown; }"],
  ["a closed object", { type: "object", additionalProperties: false }, "{}"],
  [
    "extra keys",
    { type: "object", properties: { a: string }, additionalProperties: string },
    "{ a?: string; [key: string]: string; }",
  ],
  [
    "descriptions",
    { type: "object", properties: { a: { ...string, description: "One\nTwo" } } },
    "{\n  // One\n  // Two\n  a?: string;\n}",
  ],
  ["a recursive reference", { $ref: "#/$defs/a~1b", $defs: { "a/b": node } }, "{ next: { next: unknown; }; }"],
  ["a foreign reference", { $ref: "other.json#/a" }, "unknown"],
  [
    "33 references",
    { type: "array", prefixItems: Array.from({ length: 33 }, () => ({ $ref: "#/$defs/s" })), $defs: { s: string } },
    `[${"string, ".repeat(32)}unknown]`,
  ],
  ["a huge type", { const: "x".repeat(16_000) }, "unknown"],
]) {
  test(`a tool's declaration shows ${name}`, async () => {
    const cells = new CellRuntime({ tools: { t: { inputSchema: schema, outputSchema: string, run } } });
    const declaration = `declare const tools: { t(args: ${expected}): Promise<string>; };`;
    assert.equal(cells.definitions()[0].description.trim().split("\n\n").at(-1), declaration);
    assertOutput(await cells.execute({ source: "text(ALL_TOOLS[0].declaration)" }), [declaration]);
    await cells.close();
  });
}

cellTest("the exec description explains every helper, and declares a freeform tool", async ({ open }) => {
  const [exec, wait] = open({ tools: { patch: { description: "Edits.", freeform: true, run } } }).definitions();
  assert.deepEqual([exec.name, wait.name, wait.inputSchema.required], ["exec", "wait", ["cell_id"]]);
  const helpers =
    "ALL_TOOLS text image audio generatedImage notify store load exit yield_control setTimeout as_settled stream_settled";
  for (const helper of helpers.split(" ")) assert.ok(exec.description.includes(`\`${helper}`), helper);
  assert.ok(exec.description.includes("// Edits.\ndeclare const tools: { patch(input: string): Promise<unknown>; };"));
});

cellTest("the pragma sets the yield time and the budget, and keeps line numbers", async ({ cells }) => {
  const execute = (source) => cells.execute({ source });
  assert.equal((await execute('// @exec: {"yield_time_ms": 0}\ntext(1)')).status, "yielded");
  assertOutput(await execute(' // @exec: {"max_output_tokens": 1}\r\ntext(12345678)'), [
    "12\n[… 1 of 2 tokens omitted …]\n78",
  ]);
  assertFailure(await execute("// @exec: {}\nnull.a"), /cell\.js:2:/);
});

failsTable([
  ["blank source is an error", " \n", /source is blank/],
  ...[
    "{",
    "[]",
    '{"other": 1}',
    '{"yield_time_ms": -1}',
    '{"yield_time_ms": 1.5}',
    '{"max_output_tokens": 9007199254740992}',
  ].map((json) => [`the pragma ${json} is an error that names it`, `// @exec: ${json}\ntext(1)`, /@exec: pragma/]),
  ["a pragma needs code after it", "// @exec: {}\n ", /@exec: pragma must be followed/],
]);

cellTest("a model's reply opens with the status and the time, and ends with the error", async ({ open }) => {
  const cells = open({ tools: { hang: never } });
  const call = async (name, input) => {
    const reply = await cells.call(name, input);
    return [
      reply.isError,
      texts(reply)
        .join("|")
        .replace(/Wall time \d+\.\d s/, "TIME"),
    ];
  };
  assert.deepEqual(await call("exec", { source: "text(1)" }), [false, "Script completed. TIME.|1"]);
  assert.deepEqual(await call("exec", "text(1); throw 'why'"), [true, "Script failed. TIME.|1|why"]);
  assert.match((await call("exec", "tools.hang()"))[1], /did not await: hang/);
  assert.match((await call("exec", `yield_control(); ${FOREVER}`))[1], /^Script still running as cell 4/);
  assert.match(
    (await call("wait", { cell_id: "4", yield_time_ms: 1, max_tokens: 5 }))[1],
    /^Script still running as cell 4/,
  );
  assert.deepEqual(await call("wait", { cell_id: "4", terminate: true }), [false, "Script terminated. TIME."]);
  assert.match((await call("wait", { cell_id: "4" })).join(), /^true,.*exec cell 4 not found/);
  assert.match((await call("wait", { cell_id: 4 })).join(), /^true,.*exec cell 4 not found/);
  assert.match((await call("exec", "Promise.reject('lost')")).join(), /^false,.*did not await has failed: lost/);
  assert.match((await call("exec", { source: "1", yield_time_ms: 1 })).join(), /^true,.*first line: \/\/ @exec/);
  assert.match((await call("wait", { cell_id: [4] })).join(), /^true,Invalid input for wait: cell_id/);
});

cellTest("a long list arrives as JSON would have it, alone or as a field", async ({ open }) => {
  const list = Array.from({ length: 30_000 }, (_, n) => (n % 7 ? { n, text: "é".repeat(n % 50) } : undefined));
  const values = [
    list,
    { before: new Date(0), list, after: list.slice(0, 2000) },
    JSON.parse(`{"__proto__": ${JSON.stringify(list)}}`),
    Object.assign([...list], { toJSON: () => "short" }),
    { list, toJSON: () => "short" },
  ];
  const cells = open({
    tools: {
      get: ({ n }) => values[n],
      check: ({ n, json }) => json === JSON.stringify(values[n]),
      bad: () => [...list, 1n],
    },
  });
  const source = `const all = await Promise.all([0, 1, 2, 3, 4].map((n) => tools.get({ n })));
    text(await Promise.all(all.map((value, n) => tools.check({ n, json: JSON.stringify(value) }))));
    text(await tools.bad({}).catch((error) => /BigInt/.test(error)));`;
  assertOutput(await cells.execute({ source, yieldTimeMs: 50_000 }), ["[true,true,true,true,true]", "true"]);
});

cellTest("a stream of quick calls leaves the event loop its turns", async ({ open }) => {
  let hasTurned = false;
  const start = () => void setTimeout(() => (hasTurned = true));
  const cells = open({ tools: { start, hasTurned: () => hasTurned } });
  const source = "await tools.start({}); while (!(await tools.hasTurned({}))); text('turned')";
  assertOutput(await cells.execute({ source, yieldTimeMs: 50_000 }), ["turned"]);
});

cellTest("a rejection that nothing handles is reported, and does not fail the cell", async ({ open }) => {
  const cells = open({ tools: { fail: () => Promise.reject("no"), fine: () => 1 } });
  const caught = "for (let n = 0; n < 100; n++) try { await (async () => { throw n })() } catch {}";
  for (const [source, expected] of [
    ["tools.fail(); await tools.fail().catch(() => {}); await tools.fine()", /^no$/],
    ["[1, 2].forEach(async (n) => { throw new Error('boom ' + n) })", /^Error: boom 1\n.*cell\.js/],
    [`${caught}; Promise.reject("x".repeat(1e6))`, /^x{900,1000}[^x].{0,80}x{900,1000}$/s],
    ["const late = Promise.reject(1); await tools.fine(); await late.catch(() => {})", /^undefined$/],
    ["await Promise.all([tools.fail(), tools.fail()]).catch(() => {})", /^undefined$/],
    ["await import('x').catch(() => {})", /^undefined$/],
    ["function deep() { Promise.reject(1); deep() } try { deep() } catch {}", /^1$/],
  ]) {
    const { status, errorText, unhandledRejection } = await cells.execute({ source });
    assert.deepEqual([status, errorText], ["result", undefined], source);
    assert.match(`${unhandledRejection}`, expected, source);
  }
  const failed = await cells.execute({ source: "Promise.reject(1); throw 'own'" });
  assert.deepEqual([failed.errorText, failed.unhandledRejection], ["own", undefined]);
  assert.equal((await cells.execute({ source: "1" })).unhandledRejection, undefined);
});
