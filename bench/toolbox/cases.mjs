// The same calls on a Toolbox in this process, or through `agent-tack mcp` and the official client.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { scratchFolder } from "../compare.mjs";
import { repeat, serve, time } from "../measure.mjs";

const workspace = scratchFolder();

async function inProcess() {
  const { Toolbox } = await import("../../index.js");
  const box = new Toolbox({ workspace });
  box.definitions();
  return async (name, input) => (await box.call(name, input, { owner: "bench" })).items.at(-1).text;
}

async function overMcp() {
  const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
  const { StdioClientTransport } = await import("@modelcontextprotocol/sdk/client/stdio.js");
  const client = new Client({ name: "bench", version: "1" });
  const cli = join(import.meta.dirname, "../../dist/cli.mjs");
  await client.connect(new StdioClientTransport({ command: process.execPath, args: [cli, "mcp"], cwd: workspace }));
  await client.listTools();
  return async (name, input) => (await client.callTool({ name, arguments: input })).content.at(-1).text;
}

const connect = process.argv[2] === "mcp" ? overMcp : inProcess;
let connected;

async function timed(times, name, input, expected) {
  const call = await (connected ??= connect());
  return { ms: await repeat(times, 1000, () => time(async () => assert.match(await call(name, input), expected))) };
}

await serve({
  start: async () => ({ ms: await time(connect) }),
  command: () => timed(100, "exec_command", { cmd: "true" }, /^Exit code 0/),
  commandsInCell() {
    const source = `let good = 0;
      for (let run = 0; run < 100; run++) good += (await tools.exec_command({ cmd: "true" })).exit_code === 0;
      text(good);`;
    return timed(1, "exec", { source }, /^100$/);
  },
  readsInCell() {
    for (let index = 0; index < 1000; index++) writeFileSync(join(workspace, `${index}.txt`), "x".repeat(4000));
    const source = `const { paths } = await tools.glob({ pattern: "*.txt" });
      text((await Promise.all(paths.map((path) => tools.read_file({ path })))).join("").length);`;
    return timed(3, "exec", { source }, /^4000000$/);
  },
});
