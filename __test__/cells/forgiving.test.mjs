// Scripts as models write them: what a `Toolbox` accepts, and a `CellRuntime` with `forgiving`.
import assert from "node:assert/strict";
import { assertFailure, assertOutput, cellTest, texts } from "../support/cells.mjs";

const tools = { echo: (input) => input, fail: () => Promise.reject(new Error("It broke.")) };

function forgivingTest(name, body) {
  cellTest(name, ({ open }) => {
    const cells = open({ forgiving: true, tools });
    return body((source) => cells.execute({ source, yieldTimeMs: 50_000 }), cells);
  });
}

const PRINTS = {
  "types are erased": [
    [`text([1].map((v) => v as number), [2].map((v) => v!), [3].map((v) => [v] as const))`, "[1] [2] [[3]]"],
    [`interface A { n: number }\ntype B = A[];\nconst b: B = [{ n: 1 }] as B; text(b[0]!.n satisfies number)`, "1"],
    [`text([...new Set<string>(["a"])], new Map<string, number>().size)`, `["a"] 0`],
    [`const f = async <T,>(x?: T, ...r: T[]): Promise<\nT> => x!; text(await f<number>(2))`, "2"],
    [`function g(this: void, a: 1): 1;\nfunction g(a: any) { return a }\ntext(g(1), <any>{ b: 2 })`, `1 {"b":2}`],
    [
      `let a = 1 as number\n;[2].forEach(text)\nlet b!: number; try { throw 1 } catch (e: unknown) { text(e) }`,
      "2",
      "1",
    ],
    [`import type { X } from "x"; declare const y: X; export type Z = 1; export const z: Z = 1; text(z)`, "1"],
    [
      `enum E { A, B = 4, C, D = "d", "e-f" = B | 1, delete } text(E.A, E.C, E[4], E.D, E["e-f"], E.delete)`,
      "0 5 B d 5 6",
    ],
    [
      `abstract class A<T> { abstract f(): T; protected static readonly k: number = 1; constructor(public x: T) {} }
       class B extends A<number> implements I, J { private z?: string; declare w: 1; [key: string]: any
         constructor(x: number, private readonly y = 2) { super(x) } override f(): number { return this.x + this.y + A.k } }
       text(new B(1).f())`,
      "4",
    ],
    [`const a = 1, b = 2; text(a < b, b > (a), "x: y as z")`, "true true x: y as z"],
  ],
  "a fence is removed": [
    ["```js\ntext(1)\n```", "1"],
    ["\n````TypeScript\nconst a: string = `\\`\\`\\``; text(a)\n````\n", "```"],
    ['```\n// @exec: {"max_output_tokens": 50}\ntext(1)\n```', "1"],
    ['// @exec: {"max_output_tokens": 50}\n```ts\ntext(1)\n```', "1"],
  ],
  "what a script returns, defines or ends with is shown": [
    [`text("first"); return await tools.echo({ a: 1 })`, "first", `{"a":1}`],
    [`try { if (1) return; text("no") } finally { text("finally") } // end`, "finally"],
    [`export const a = 1; export interface I {}\nreturn a`, "1"],
    [`async (): Promise<number> => 1`, "1"],
    [`const n = 2;\nasync function main() { return helper() }\nfunction helper() { return n }`, "2"],
    [`const main = async () => { console.log("once") };`, "once"],
    [`text("top"); export default async function () { return 3 }`, "top", "3"],
    [`export default async function main() { text("once") }\nawait main()`, "once"],
    [`export default { a: 1 }`, `{"a":1}`],
    [`async function main() { text(await tools.echo({})) }\nmain()`, "{}"],
    [`(async () => { await tools.echo({}); text("done") })();`, "done"],
    [`const run = async () => { await tools.fail() }\nrun().catch(console.error)`, "It broke."],
    [`const result = await tools.echo({ a: 1 })\nresult.a`, "1"],
    [`function cleanUp() { text("no") }\nif (1 > 2) text("no")`],
    [`const wipe = () => text("no"); text("yes"); wipe`, "yes"],
    [`interface A {}\nfunction alone(): A { return 1 }`, "1"],
    [`void main()\nasync function main() { text(await tools.echo({})) }`, "{}"],
    [`export default async function main() { text(await tools.echo({})) }\nmain()`, "{}"],
    [`function unused() { text("no") }\ntext("yes")`, "yes"],
  ],
  "console prints": [
    [
      `console.log("a", 1, { b: [2] }); console.error(new TypeError("x")); console.warn()`,
      `a 1 {"b":[2]}`,
      "TypeError: x",
      "",
    ],
    [
      `console.log("%s is %d%% %o", "a", 5, [1], "more"); console.log("5%s"); ["%s"].forEach(console.log)`,
      "a is 5% [1] more",
      "5%s",
      "%s",
    ],
    [`console.table([{ a: 1 }, { a: 2, b: "x" }])`, "(index) | a | b\n0 | 1 | \n1 | 2 | x"],
  ],
  "a failure is an Error that prints as its message": [
    [
      `try { await tools.fail() } catch (e) { text(e instanceof Error, e.message, \`\${e}\`, e, { e }) }`,
      `true It broke. It broke. It broke. {"e":"It broke."}`,
    ],
    [`try { image(1) } catch (e) { text(e.message.slice(0, 13)) }`, "image expects"],
    [`text((await tools.echo(1).catch((e) => e)).message)`, "tools.echo expects an object as its input"],
  ],
  "time passes, and intervals repeat": [
    [
      `const t = performance.now(); await new Promise((r) => setTimeout(r, 20)); text(performance.now() - t >= 19)`,
      "true",
    ],
    [
      `let n = 0; await new Promise((r) => { const id = setInterval(() => ++n === 3 && r(clearInterval(id)), 1) }); text(n)`,
      "3",
    ],
    [
      `text(/^[\\da-f]{8}-[\\da-f]{4}-4[\\da-f]{3}-[89ab][\\da-f]{3}-[\\da-f]{12}$/.test(crypto.randomUUID()), crypto.randomUUID() === crypto.randomUUID())`,
      "true false",
    ],
    [`const URL = "mine"; text(URL); globalThis.Buffer = 1; text(Buffer, btoa("a"))`, "mine", "1 YQ=="],
  ],
};

for (const [name, rows] of Object.entries(PRINTS)) {
  forgivingTest(name, async (run) => {
    for (const [source, ...expected] of rows) {
      const response = await run(source);
      assert.deepEqual([source, response.errorText, texts(response)], [source, undefined, expected]);
    }
  });
}

// The host's own globals give the expected values.
const EXPRESSIONS = [
  `new URL("../b c?x=1#h", "https://u:p@Bücher.example:443/a/d/").href`,
  `(({ origin, host, port, pathname, search, hash }) => [origin, host, port, pathname, search, hash])(new URL("http://a.b:81/c?d#e"))`,
  `((u) => (u.searchParams.append("q", "a b&c"), u.searchParams.delete("x"), (u.pathname = "/é"), (u.port = 9), [u, \`\${u}\`]))(new URL("http://a/?x=1&y=2"))`,
  `((u) => ((u.search = "?k=1&k=2"), u.searchParams.getAll("k")))(new URL("http://a/?x=1"))`,
  `[URL.canParse("nope"), URL.canParse("/a", "http://b")]`,
  `((p) => (p.set("b", "3"), p.sort(), [p.toString(), p.get("z"), p.has("a"), Object.fromEntries(p), [...p.keys()]]))(new URLSearchParams("?b=1&a=%C3%A9+x&b=2"))`,
  `[new URLSearchParams({ a: 1, b: "ü" }).toString(), new URLSearchParams([["a", "1"]]).size]`,
  `[...new TextEncoder().encode("aé😀")]`,
  `new TextDecoder().decode(new Uint8Array([0xef, 0xbb, 0xbf, 0x61, 0xff, 0xc3, 0xa9]).buffer)`,
  `((d) => [...new TextEncoder().encode("é😀a")].map((b) => d.decode(Uint8Array.of(b), { stream: true })))(new TextDecoder())`,
  `new TextDecoder("utf-16le").decode(new Uint8Array([0x61, 0, 0xe9, 0]))`,
  `[btoa("a\\xff"), atob(" YQ "), atob("Yf8=")]`,
  `["utf8", "hex", "base64", "base64url", "latin1"].map((e) => Buffer.from("é?>~😀").toString(e))`,
  `["hex", "base64", "latin1", "utf16le", "utf-8"].map((e) => [...Buffer.from("c3a9 _-8=", e)])`,
  `[Buffer.concat([Buffer.from("ab"), Buffer.from([99])]).slice(1).toString(), Buffer.byteLength("é"), Buffer.isBuffer(Buffer.alloc(1)), Buffer.alloc(3, "ab"), Buffer.from("abc").indexOf("c")]`,
  `[Buffer.from([0, 0, 1, 2]).readUInt32BE(0), Buffer.from([9, 255, 255]).subarray(1).readInt16LE(), Buffer.from("a").equals(Buffer.from("a"))]`,
  `await Promise.all(["SHA-1", "SHA-256", "SHA-384", "SHA-512"].map(async (a) => Buffer.from(await crypto.subtle.digest(a, new TextEncoder().encode("é"))).toString("hex")))`,
  `((o) => ((o.self = o), ((c) => [c !== o, c.self === c, c.d.getTime(), [...c.m], c.r.flags, [...c.b], c.m.get(1) !== o.m.get(1)])(structuredClone(o))))({ d: new Date(5), m: new Map([[1, {}]]), r: /a/g, b: Uint8Array.of(1) })`,
  ...[
    `new URL("nope")`,
    `btoa("€")`,
    `atob("*")`,
    `structuredClone(() => {})`,
    `new TextDecoder("utf-8", { fatal: true }).decode(Uint8Array.of(255))`,
  ].map((failing) => `(() => { try { ${failing} } catch (error) { return error.name } })()`),
];

forgivingTest("the web's globals give what the host's own give", async (run) => {
  for (const expression of EXPRESSIONS) {
    const expected = JSON.stringify(await Function(`return async () => ${expression}`)()());
    const response = await run(`text(JSON.stringify(${expression}))`);
    assert.deepEqual([expression, response.errorText, texts(response)], [expression, undefined, [expected]]);
  }
});

forgivingTest("an error names the script's own line", async (run) => {
  assertFailure(
    await run("```ts\ninterface A {\n  a: 1\n}\nconst a: A = missing;\n```"),
    /^ReferenceError.*\n.*cell\.js:5:/,
  );
  assertFailure(await run("const a: number = 1;\nconst b: = 2;"), /^SyntaxError.*\n.*cell\.js:2:10$/);
  assertFailure(await run("if (0) return;\n\nnull.x"), /^TypeError.*\n.*cell\.js:3:/);
  assertFailure(await run("namespace N { export const a = 1 }"), /namespace\. Declare its members/);
  assertFailure(await run("```python\nprint(1)\n```"), /is python\. Pass JavaScript/);
  assertFailure(await run(`import fs from "node:fs";\nreturn 1`), /Cannot import "node:fs"/);
  assertFailure(await run("await echo({})"), /Call it as tools\.echo/);
  assertFailure(await run("await tools.fail()"), "It broke.");
  assertFailure(await run("(".repeat(200_000)), /^(Range|Syntax)Error/);
});

forgivingTest("a helper function is kept for later scripts", async (run) => {
  const keep = `store("one", async (n: number) => (await tools.echo({ n })).n + 1);
    store("many", { k: 2, twice(n) { return n * this.k }, Box: class { v = 3 } }); store("text", " () => 1")`;
  assertOutput(await run(keep), []);
  const use = `const many = load("many"); text(await load("one")(1), many.twice(2), new many.Box().v, load("text"))`;
  assertOutput(await run(use), ["2 4 3  () => 1"]);
  assertFailure(await run(`store("max", Math.max)`), /built-in or bound function cannot be stored/);
});

forgivingTest("work that is left behind is named in the reply", async (_, cells) => {
  const reply = await cells.call("exec", {
    source: `setTimeout(() => text("late"), 9000); tools.echo({}); text("end")`,
  });
  assert.match(texts(reply).join("\n"), /end\n\[Cancelled 1 tool calls.*echo.*\n\[1 timers never fired/);
});
