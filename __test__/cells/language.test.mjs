import assert from "node:assert/strict";
import { FOREVER, assertOutput, cellTest, failsTable, printsTable, texts } from "../support/cells.mjs";

printsTable([
  ["top-level await works", "text(await Promise.resolve(1))", ["1"]],
  ["the source is a module", "export const a = 1; text(this); text(typeof import.meta)", ["undefined", "object"]],
  ["open timers and promises are dropped at the end", "setTimeout(() => text('late'), 1); text('end')", ["end"]],
  ["a dynamic import rejects", "await import('node:fs').catch((e) => text(e.message.includes('node:fs')))", ["true"]],
  ["timer ids count from 1", "text(setTimeout(() => {})); text(setTimeout(() => {}))", ["1", "2"]],
  [
    "timers fire in order of their delay, with their arguments",
    "await new Promise((done) => { setTimeout(done, 400); setTimeout(text, 200, 'b'); setTimeout(text, 1, 'a'); })",
    ["a", "b"],
  ],
  [
    "a negative or non-finite delay is 0",
    "for (const ms of [-5, NaN, Infinity, 'x', undefined]) await new Promise((done) => setTimeout(done, ms)); text('ok')",
    ["ok"],
  ],
  [
    "a cleared timer never fires, and unknown ids are ignored",
    `clearTimeout(setTimeout(() => text('no'), 0)); clearTimeout(99); clearTimeout(); clearTimeout({});
     await new Promise((done) => setTimeout(done, 5)); text('ok')`,
    ["ok"],
  ],
  [
    "a timer that keeps setting itself does not starve tool replies",
    "(function again() { setTimeout(again, 0) })(); text(await tools.echo({ a: 1 }))",
    ['{"a":1}'],
  ],
  [
    "as_settled gives records in settlement order to a slow consumer",
    `const settle = []; const promises = [0, 1, 2].map(() => new Promise((...both) => settle.push(both)));
     const records = as_settled(promises);
     settle[2][0]('c'); settle[0][1]('a'); settle[1][0]('b');
     await new Promise((done) => setTimeout(done, 1));
     for await (const record of records) text(record)`,
    [
      '{"index":2,"status":"fulfilled","value":"c"}',
      '{"index":0,"status":"rejected","reason":"a"}',
      '{"index":1,"status":"fulfilled","value":"b"}',
    ],
  ],
  [
    "as_settled takes a Map, plain values, thenables and duplicates, and keeps identity",
    `const key = {}, value = {}, shared = Promise.resolve(value);
     const map = new Map([[key, value], ['one', shared], ['two', shared], ['then', { then: (ok) => ok(value) }]]);
     for await (const r of as_settled(map)) text((r.index === key ? 'key' : r.index) + (r.value === value))`,
    ["keytrue", "onetrue", "twotrue", "thentrue"],
  ],
  [
    "break ends as_settled, and an empty one ends at once",
    `const records = as_settled([1, new Promise(() => {})]);
     for await (const r of records) break;
     text((await records.next()).done); text((await as_settled([]).next()).done)`,
    ["true", "true"],
  ],
  [
    "stream_settled awaits its function on each record in turn",
    "await stream_settled([1, 2], async (r) => { text('in' + r.value); await tools.echo(); text('out' + r.value) })",
    ["in1", "out1", "in2", "out2"],
  ],
]);

failsTable([
  ["an uncaught throw keeps earlier output", "text('a'); throw 'x'", "x", ["a"]],
  ["a string stack is preferred", "throw { stack: 'the stack', toString: () => 'no' }", "the stack"],
  ["a thrown plain object is shown as JSON", "throw { code: 7 }", '{"code":7}'],
  ["a thrown null is reported", "throw null", "null"],
  [
    "a value that cannot be described still fails the cell",
    "throw { get stack() { throw 1 } }",
    /cannot be turned into text/,
  ],
  ["a static import fails, naming the module", "text(1); import fs from 'node:fs'", /"node:fs"/],
  ["a syntax error names its line and column", "text(1)\nlet x = ;", /^SyntaxError: .*\n {4}at cell\.js:2:9$/],
  [
    "an error points at the script's line",
    "\nfunction f() {\n  throw new Error('boom') }\nf()",
    /^Error: boom\n {4}at f \(cell\.js:3:\d+\)\n/,
  ],
  [
    "an error shows no frame of the helpers",
    `setTimeout(() => { throw new Error('x') });${FOREVER}`,
    /^Error: x\n {4}at .*cell\.js:1:\d+\)?$/,
  ],
  ["endless recursion is an ordinary error", "const f = () => f() + 1; f()", /^RangeError: Maximum call stack/],
  ["setTimeout needs a function", "setTimeout('text(1)')", /^setTimeout expects a function/],
  [
    "a throw in stream_settled's function rejects it",
    "await stream_settled([1, 2], (r) => { throw 'at ' + r.value })",
    "at 1",
  ],
  ["stream_settled needs a function", "await stream_settled([1])", /^TypeError: stream_settled/],
  ["return fails with a hint", "return 1", /SyntaxError[^]*Use text\(/],
  ["a Markdown fence is named", "```js\ntext(1)\n```", /code fence/],
  ["console fails with a hint", "console.log(1)", /console is not defined[^]*Use text\(/],
  ...["require('fs')", "process.env", "fetch('/')"].map((use) => [
    `${use} fails with a hint`,
    use,
    /not defined[^]*`tools`/,
  ]),
]);

cellTest("awaiting forever is no error", async ({ run }) => {
  assert.equal((await run(FOREVER, { yieldTimeMs: 50 })).status, "yielded");
});

cellTest("only the listed globals exist", async ({ run }) => {
  const sized = (kinds, sizes) => kinds.flatMap((kind) => sizes.map((size) => `${kind}${size}Array`));
  const helpers = `ALL_TOOLS tools text image audio generatedImage notify store load exit yield_control setTimeout
    clearTimeout as_settled stream_settled`.split(/\s+/);
  const allowed = new Set([
    ...helpers,
    ...`Array ArrayBuffer BigInt Boolean DataView Date DisposableStack AsyncDisposableStack FinalizationRegistry Function
    Infinity Intl Iterator JSON Map Math NaN Number Object Promise Proxy Reflect RegExp Set String Symbol Temporal WeakMap
    WeakRef WeakSet Error Uint8ClampedArray decodeURI encodeURI decodeURIComponent encodeURIComponent escape unescape eval
    globalThis isFinite isNaN parseFloat parseInt undefined`.split(/\s+/),
    ...["Aggregate", "Eval", "Range", "Reference", "Suppressed", "Syntax", "Type", "URI"].map((kind) => `${kind}Error`),
    ...sized(["Int", "Uint"], [8, 16, 32]),
    ...sized(["Float"], [16, 32, 64]),
    ...sized(["BigInt", "BigUint"], [64]),
  ]);
  const names = texts(await run("for (const name of Object.getOwnPropertyNames(globalThis)) text(name)"));
  assert.deepEqual(
    names.filter((name) => !allowed.has(name)),
    [],
  );
  assert.deepEqual(
    helpers.filter((name) => !names.includes(name)),
    [],
  );
});

cellTest("nothing but stored values passes from one cell to the next", async ({ run }) => {
  await run(`globalThis.leak = 1; Object.prototype.leak = 2; Array.prototype.map = null; /(secret)/.test('secret');
    new FinalizationRegistry(() => text('finalizer')).register({}, 1); tools.echo(); setTimeout(() => text('timer'));
    throw { get stack() { Promise.resolve().then(() => store('job', 1)); return 'x' } }`);
  const source = `await new Promise((done) => setTimeout(done, 20));
    text([typeof leak, typeof {}.leak, typeof [].map, RegExp.$1 || 'none', await tools.echo({ mine: 1 })])`;
  assertOutput(await run(source), ['["undefined","undefined","function","none",{"mine":1}]']);
});

cellTest("replacing built-ins does not change what the helpers send", async ({ run }) => {
  const response = await run(`
    const evil = () => 'evil';
    Object.prototype.toJSON = Array.prototype.toJSON = JSON.stringify = JSON.parse = evil;
    for (const prototype of [String.prototype, Array.prototype, Map.prototype, Function.prototype]) {
      for (const name of ['toWellFormed', 'slice', 'toLowerCase', 'trim', 'push', 'get', 'set', 'call', 'apply']) prototype[name] = evil;
    }
    Array.prototype[Symbol.iterator] = Reflect.apply = Object.create = Object.defineProperty = evil;
    globalThis.Promise = globalThis.String = evil; Object.prototype.get = evil;
    store('k', { a: [1] }); text(load('k')); text(await tools.echo({ b: [2] })); text(3); image('DATA:x', 'LOW');`);
  assert.deepEqual(response.items, [
    ...['{"a":[1]}', '{"b":[2]}', "3"].map((text) => ({ type: "input_text", text })),
    { type: "input_image", imageUrl: "DATA:x", detail: "low" },
  ]);
});

cellTest("a stack trace hook cannot reach the helpers' own functions", async ({ run }) => {
  const source = `let reached = 0;
    Error.prepareStackTrace = (_, frames) => { for (const frame of frames) if (frame.getFunction()) reached++; return '' };
    text({ toJSON: () => (new Error().stack, 0) }); text(reached)`;
  assertOutput(await run(source), ["0", "0"]);
});
