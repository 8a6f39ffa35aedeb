// One script that calls a host's tool, in each code mode. `strict` is our own Toolbox with `forgiving: false`.
import assert from "node:assert/strict";
import { scratchFolder } from "../compare.mjs";
import { repeat, serve, time } from "../measure.mjs";

const add = ({ a, b }) => a + b;

async function toolbox(forgiving) {
  const { Toolbox } = await import("../../index.js");
  const box = new Toolbox({ workspace: scratchFolder(), tools: { add }, forgiving });
  return async (script) => {
    const source = forgiving ? script : script.replace(/return (\w+);$/, "text($1);");
    return Number((await box.call("exec", { source }, { owner: "bench" })).items.at(-1).text);
  };
}

/** Each gives a function that runs a script, and resolves with what that returns. */
const CONTENDERS = {
  tack: () => toolbox(true),
  "tack-bun": () => toolbox(true),
  strict: () => toolbox(false),
  async run() {
    const { run } = await import("run");
    return async (source) => (await run({ source, hostFunctions: { tools: { add } } })).value;
  },
  async "ai-sdk"() {
    const { experimental_runCodeMode } = await import("@ai-sdk/code-mode");
    const { jsonSchema, tool } = await import("ai");
    const tools = { add: tool({ inputSchema: jsonSchema({ type: "object" }), execute: add }) };
    return (js) => experimental_runCodeMode({ js, tools });
  },
  async pi() {
    const { CodemodeSandbox } = await import("@earendil-works/pi-codemode");
    const sandbox = new CodemodeSandbox({ tools: [{ name: "add", execute: add }] });
    return async (code) => (await sandbox.execute(code)).value;
  },
};

const execute = await CONTENDERS[process.argv[2]]();

async function timed(script, expected) {
  return { ms: await repeat(200, 400, () => time(async () => assert.equal(await execute(script), expected))) };
}

const calls = (count) =>
  timed(`let sum = 0; for (let n = 0; n < ${count}; n++) sum = await tools.add({ a: sum, b: 1 }); return sum;`, count);

/** A script of 50 lines. What is between `«` and `»` is TypeScript's. */
function fiftyLines(withTypes) {
  const helper = (index) => `«interface Row${index} { name: string; size?: number }»
function total${index}«<T extends Row${index}>»(rows«: T[]», least«: number» = 0)«: number» {
  const sizes = rows.map((row«: T») => (row.size ?? 0)« as number»);
  return sizes.filter((size«: number») => size >= least).reduce((sum, size) => sum + size, 0);
}
sum += total${index}([{ name: "a", size: 1 }]);`;
  const body = Array.from({ length: 8 }, (_, index) => helper(index)).join("\n");
  const script = `let sum«: number» = await tools.add({ a: 1, b: 1 });\n${body}\nreturn sum;`;
  return timed(script.replace(/«(.*?)»/g, withTypes ? "$1" : ""), 10);
}

await serve({
  oneCall: () => calls(1),
  manyCalls: () => calls(200),
  javaScript: () => fiftyLines(false),
  typeScript: () => fiftyLines(true),
});
