// Wraps our plugin, times its start and each tool call from inside opencode, and logs the milliseconds.
import { appendFileSync } from "node:fs";

const started = new Map();
const log = (what, since) => appendFileSync(`${process.env.HOME}/times`, `${what} ${performance.now() - since}\n`);
const before = (id) => void started.set(id, performance.now());
const after = (id, tool) => log(tool, started.get(id));

/** The least that a command can cost there: no rules, no parsing and no keeper. */
async function bareEcho() {
  const child = Bun.spawn(["bash", "-c", "echo hi"]);
  return (await Promise.all([child.stdout.text(), child.exited]))[0];
}

async function startOurs(start) {
  const since = performance.now();
  const result = await start((await import("../../../dist/server.mjs")).default);
  log("start", since);
  return result;
}

export default {
  id: "timer",
  async server(input) {
    const hooks = await startOurs((plugin) => plugin.server(input));
    return {
      ...hooks,
      tool: { ...hooks.tool, floor: { description: "Echoes.", args: {}, execute: bareEcho } },
      "tool.execute.before": async (call) => (before(call.callID), hooks["tool.execute.before"](call)),
      "tool.execute.after": async ({ callID, tool }) => after(callID, tool),
    };
  },
  async setup(context) {
    if (!context.tool) return;
    await context.tool.hook("execute.before", ({ id }) => before(id));
    await context.tool.hook("execute.after", ({ id, tool }) => after(id, tool));
    const floor = { name: "floor", description: "Echoes.", input: { type: "object" }, options: { codemode: false } };
    await context.tool.transform((tools) =>
      tools.add({ ...floor, execute: async () => ({ content: await bareEcho() }) }),
    );
    return startOurs((plugin) => plugin.setup(context));
  },
};
