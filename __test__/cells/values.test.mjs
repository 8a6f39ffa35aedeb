// Nothing that a script prints, passes or gets is dropped or mangled without a word.
import assert from "node:assert/strict";
import { assertFailure, assertOutput, cellTest, failsTable, printsTable } from "../support/cells.mjs";

printsTable([
  ["text prints all its arguments", `text("count:", 3, { a: 1 }, undefined)`, ['count: 3 {"a":1} undefined']],
  [
    "text prints only the item when forEach calls it",
    `["a", "b"].forEach(text); new Set([1]).forEach(text); new Map([["k", 2]]).forEach(text); text("x", 0, ["y"])`,
    ["a", "b", "1", "2", 'x 0 ["y"]'],
  ],
  [
    "collections, bytes and errors are printed with their content",
    `text(new Map([["a", new Set([1])]])); text(new Map([[1, 2]])); text(new Uint8Array([7]), new Uint8Array([8]).buffer);
     text([/a/g, Object.assign(new TypeError("no"), { code: 1 })]); text(new Map([["k", 1]]).keys())`,
    ['{"a":[1]}', "[[1,2]]", "[7] [8]", '["/a/g",{"name":"TypeError","message":"no","code":1}]', '["k"]'],
  ],
  [
    "what JSON would print as null or {} says what it is",
    "text({ mean: 0 / 0, max: -Infinity }); text([Promise.resolve(1)])",
    ['{"mean":"NaN","max":"-Infinity"}', '["[a Promise that was not awaited]"]'],
  ],
  [
    "tool inputs and stored values keep their content",
    `store("k", new Set(["s"])); text(load("k"), await tools.echo({ map: new Map([["a", 1]]), bytes: new Uint8Array([7]), empty: {} }))`,
    ['["s"] {"map":{"a":1},"bytes":[7],"empty":{}}'],
  ],
  [
    "a nested BigInt and an error's cause are printed",
    `text({ n: 1n }, new Error("x", { cause: "c" }))`,
    ['{"n":"1"} Error: x (cause: c)'],
  ],
  ["a tool can be passed to map", "text(await Promise.all([{ a: 1 }].map(tools.echo)))", ['[{"a":1}]']],
  ...[
    "async () => { text(await tools.echo({})); return 2 }",
    "// Look.\n/* Twice. */ async () => {\n  text({});\n  return 2;\n};\n",
    "() => (text({}), 2)",
    "(async () => { text({}); return 2 })",
    "async function main() { await 0; text({}); return 2 }",
    "function () { text({}); return 2 }",
    "const two = 2;\nexport default async function () { text({}); return two }",
  ].map((source) => [`a script that is only a function runs: ${JSON.stringify(source)}`, source, ["{}", "2"]]),
  ...[
    "(() => { text(1) })()",
    "(() => text(1))()",
    "(function () { text(1) })();",
    "function main() { text(1) }\nmain()",
    "function never() { text(2) }\nfunction nor() {}\ntext(1)",
    "export default function main() { text(1) }\nmain()",
  ].map((source) => [`a function runs no more often than it is called: ${JSON.stringify(source)}`, source, ["1"]]),
  ["a helper beside other statements is not run", "function helper() { text(1) }\nconst unused = 1", []],
]);

failsTable([
  ["a lone function's error has its line", "\nasync () => {\n  throw new Error('mine');\n}", /mine[^]*cell\.js:3/],
  ["a tool's second argument is refused", "await tools.echo({}, { more: 1 })", /takes one argument/],
  ["a promise in a tool's input is refused", "await tools.echo({ text: tools.echo({}) })", /Await it first/],
]);

cellTest("a tool's reply keeps its content", async ({ open }) => {
  const long = Array.from({ length: 2000 }, () => new Set([1]));
  const replies = {
    bytes: new Uint8Array([7]),
    nested: { map: new Map([["a", 1]]), error: new Error("no") },
    long,
    weak: new WeakMap(),
  };
  const cells = open({ tools: { get: ({ name }) => replies[name] } });
  const print = (name, more = "") => cells.execute({ source: `text((await tools.get({ name: "${name}" }))${more})` });
  assertOutput(await print("bytes"), ["[7]"]);
  assertOutput(await print("nested"), ['{"map":{"a":1},"error":{"name":"Error","message":"no"}}']);
  assertOutput(await print("long", ".at(-1)"), ["[1]"]);
  assertFailure(await print("weak"), /WeakMap cannot be written as JSON/);
});

cellTest("notify passes on all its arguments", async ({ run }) => {
  const heard = [];
  await run(`notify("step", 2)`, { onNotify: (text) => heard.push(text) });
  assert.deepEqual(heard, ["step 2"]);
});

cellTest("long values cross whole, in parts", async ({ run }) => {
  const source = `const long = "é😀".repeat(150_000);
    store("k", long); image("data:," + long); text(long); text((await tools.echo({ long })).long === long)`;
  const [image, long, same] = (await run(source, { maxOutputTokens: 1e6 })).items;
  assert.ok(long.text === "é😀".repeat(150_000) && image.imageUrl === `data:,${long.text}` && same.text === "true");
  assertOutput(await run(`text(load("k") === "é😀".repeat(150_000))`), ["true"]);
});
