import assert from "node:assert/strict";
import { FOREVER, assertFailure, assertOutput, cellTest, printsTable } from "../support/cells.mjs";
import { latch } from "../support/processes.mjs";

const RESERVED = "failed to serialize JavaScript value: reserved JSON object key";
const nested = (depth) => `let deep = []; for (let i = 1; i < ${depth}; i++) deep = [deep];`;

printsTable([
  ["a key is turned into a string", "store(1, 'a'); text(load('1')); text(load('other'))", ["a", "undefined"]],
  [
    "any string can be a key",
    "store('__proto__', 1); text(load('__proto__')); text(load('constructor'))",
    ["1", "undefined"],
  ],
  ["a value is a copy", "const v = { n: 1 }; store('k', v); v.n = 2; load('k').n = 3; text(load('k'))", ['{"n":1}']],
]);

cellTest("a stored value is JSON, and outlives its cell", async ({ run, open }) => {
  await run(
    "store('k', [undefined, NaN, Infinity, null, 1.25, 1e100, { toJSON: () => 'own' }, '\\ud800é']); store('n', null)",
  );
  assertOutput(await run("text(load('k')); text(load('n'))"), [
    '[null,null,null,null,1.25,1e+100,"own","\\ud800é"]',
    "null",
  ]);
  assertOutput(await open().execute({ source: "text(load('k'))" }), ["undefined"]);
});

cellTest("an uncaught error commits, and termination does not", async ({ cells, run }) => {
  await run("store('thrown', 1); throw 'x'");
  const { cellId } = await run(`store('terminated', 1); yield_control(); ${FOREVER}`);
  const read = "text([load('thrown'), load('terminated')])";
  assertOutput(await run(read), ["[1,null]"]);
  await cells.terminate(cellId);
  assertOutput(await run(read), ["[1,null]"]);
});

cellTest("a cell reads a snapshot, and the last finisher wins only the keys that it wrote", async ({ open }) => {
  const go = latch();
  const cells = open({ tools: { go: () => go } });
  await cells.execute({ source: "store('a', 'old'); store('b', 'old')" });
  const slow = await cells.execute({
    source: "yield_control(); await tools.go(); text(load('a')); store('b', 'slow')",
  });
  await cells.execute({ source: "store('a', 'quick'); store('b', 'quick')" });
  go.open();
  assertOutput(await cells.wait({ cellId: slow.cellId }), ["old"]);
  assertOutput(await cells.execute({ source: "text([load('a'), load('b')])" }), ['["quick","slow"]']);
});

for (const [name, value, error] of [
  ["undefined", "undefined", 'Unable to store "k". Only plain serializable objects can be stored.'],
  ["a function", "() => {}", /^Unable to store "k"/],
  ["a BigInt", "1n", /BigInt/],
  ["a cycle", "((o) => o.o = o)({})", /^Converting circular structure to JSON/],
  ["a reserved first key", "{ '$serde_json::private::RawValue': '1' }", RESERVED],
  ["a reserved key further in", "{ a: [{ b: 1, '$serde_json::private::Number': '1' }] }", RESERVED],
]) {
  cellTest(`storing ${name} throws and keeps the old value`, async ({ run }) => {
    assertFailure(await run(`store('k', 'old'); store('k', ${value})`), error);
    assertOutput(await run("text(load('k'))"), ["old"]);
  });
}

cellTest("a reserved key's text is fine in a string or a longer key", async ({ run }) => {
  const value = JSON.stringify({ "x$serde_json::private::Number": '"$serde_json::private::RawValue":' });
  assertOutput(await run(`store('k', ${value}); text(await tools.echo(load('k')))`), [value]);
});

cellTest("127 levels round-trip, and more are refused", async ({ run }) => {
  await run(`${nested(127)} store('k', deep)`);
  assertOutput(await run("text(load('k'))"), ["[".repeat(127) + "]".repeat(127)]);
  for (const depth of [128, 100_000])
    assertFailure(await run(`${nested(depth)} store('k', deep)`), /recursion limit exceeded/);
});

cellTest("tool input has the same checks", async ({ run }) => {
  assertFailure(await run("await tools.echo({ '$serde_json::private::Number': '1' })"), RESERVED);
  assertFailure(await run(`${nested(127)} await tools.echo({ deep })`), /recursion limit exceeded/);
  const afterRefusal = `${nested(127)} await tools.echo({ deep }).catch(() => {}); text(await tools.echo({ a: 1 }))`;
  assert.equal((await run(afterRefusal)).items[0].text, '{"a":1}');
});
