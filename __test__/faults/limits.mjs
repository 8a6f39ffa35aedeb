// The stated limits, at their defaults. `at(size)` gives the text of a refusal, or nothing if that size works.
import { truncateSync, writeFileSync } from "node:fs";
import { AgentJobs, Agents, CellRuntime, ExecSessions, PromptGate, Workspace } from "../../index.js";

const MIB = 1 << 20;
const never = () => new Promise(() => {});
const refusal = (promise) => promise.then(() => {}, String);
const here = { workspace: ".", stateDir: "." };

/** Makes `count` calls in turn, and gives the first refusal. */
async function times(count, call) {
  for (let index = 0; index < count; index++) {
    const refused = await call(index);
    if (refused) return refused;
  }
}

async function script(source, options) {
  const cells = new CellRuntime({ tools: { never, take: () => 1 }, ...options });
  const { errorText, items } = await cells
    .execute({ source, yieldTimeMs: 60_000, maxOutputTokens: MIB })
    .finally(() => cells.close());
  return errorText ?? items.at(-1)?.text?.match(/^\[.*Dropped.*/)?.[0];
}

async function withExec(use) {
  const exec = new ExecSessions(here);
  return use(exec).finally(() => exec.close());
}

async function withAgents(use, options) {
  const agents = new Agents({ host: { create: ({ agentId }) => agentId, prompt: never }, ...options });
  return use(agents).finally(() => agents.close());
}

async function job(text) {
  writeFileSync("in.csv", text);
  const jobs = await AgentJobs.open({ stateDir: "." });
  return refusal(jobs.runCsv({ csvPath: "in.csv", instruction: "{c0}", worker: () => ({}) })).finally(() =>
    jobs.close(),
  );
}

const message = "Go";

/** `margin` is how far past the limit the second try goes. `peakMb` caps the host's memory. */
export const LIMITS = {
  "a cell's heap": {
    limit: 250 * MIB,
    margin: 7 * MIB,
    refused: /maxHeapBytes/,
    at: (bytes) => script(`new Uint8Array(${bytes}).fill(1)`),
  },
  "a cell's CPU time": {
    limit: 100,
    margin: 20_000,
    refused: /maxCpuTimeMs/,
    at: (ms) => script(`for (const end = Date.now() + ${ms}; Date.now() < end; );`, { maxCpuTimeMs: 200 }),
  },
  "a cell's source": { limit: 4 * MIB, refused: /maxSourceBytes/, at: (bytes) => script("1".padEnd(bytes)) },
  "stored values": {
    limit: 64 * MIB,
    peakMb: 500,
    refused: /maxStoredBytes/,
    at: (bytes) => script(`store("k", "x".repeat(${bytes - 64 - `k""`.length}))`),
  },
  "open tool calls": {
    limit: 10_000,
    refused: /maxOpenToolCalls/,
    at: (count) => script(`for (let n = 0; n < ${count}; n++) tools.never({})`),
  },
  "a tool's input": {
    limit: 64 * MIB,
    peakMb: 600,
    refused: /maxToolInputBytes/,
    at: (bytes) => script(`await tools.take({ k: "x".repeat(${bytes - `{"k":""}`.length}) })`),
  },
  timers: {
    limit: 10_000,
    refused: /maxTimers/,
    at: (count) => script(`for (let n = 0; n < ${count}; n++) setTimeout(() => {}, 1e6)`),
  },
  "a value's nesting": {
    limit: 127,
    refused: /at most 127 levels/,
    at: (depth) => script(`store("k", ${"[".repeat(depth)}${"]".repeat(depth)})`),
  },
  "a cell's text": {
    limit: MIB,
    refused: /1 bytes from the middle/,
    at: (bytes) => script(`text("x".repeat(${bytes}))`),
  },
  "a cell's images": {
    limit: 8 * MIB,
    refused: /1 images/,
    at: (bytes) => script(`image("data:".padEnd(${bytes}, "x"))`),
  },
  "live cells": {
    limit: 256,
    refused: /maxLiveCells/,
    async at(count) {
      const cells = new CellRuntime();
      const start = async () =>
        (await cells.execute({ source: "await new Promise(() => {})", yieldTimeMs: 0 })).errorText;
      return times(count, start).finally(() => cells.close());
    },
  },

  "a command line": {
    limit: 65_536,
    refused: /over 65,536 bytes/,
    at: (bytes) => withExec((exec) => refusal(exec.execCommand({ cmd: "true ".padEnd(bytes, "x") }))),
  },
  "one write to a command": {
    limit: 65_536,
    refused: /over 65,536 bytes/,
    at: (bytes) =>
      withExec(async (exec) => {
        const { sessionId } = await exec.execCommand({ cmd: "wc -c", interactive: true, yieldTimeMs: 0 });
        return refusal(exec.writeStdin({ sessionId, chars: "x".repeat(bytes), eof: true }));
      }),
  },
  "running commands": {
    limit: 64,
    refused: /maxHandles/,
    at: (count) =>
      withExec((exec) => times(count, () => refusal(exec.execCommand({ cmd: "sleep 30", yieldTimeMs: 0 })))),
  },
  "background commands": {
    limit: 64,
    refused: /too_many_sessions/,
    at: (count) =>
      withExec((exec) =>
        times(count, async () => (await exec.bash({ command: "sleep 30", runInBackground: true })).errorCode),
      ),
  },
  "bash's whole output": {
    limit: 12_000,
    refused: /output omitted/,
    at: (count) =>
      withExec(
        async (exec) => (await exec.bash({ command: `printf %0${count}d 0` })).content.replaceAll("0", "") || undefined,
      ),
  },
  "an artifact": {
    limit: 256 * MIB,
    refused: /omitted/,
    at: (bytes) =>
      withExec(async (exec) => {
        const { artifact } = await exec.bash({ command: `yes | head -c ${bytes}` });
        return (await exec.searchArtifact({ path: artifact.path, pattern: "omitted" })).matches[0]?.text;
      }),
  },

  "a file that is read": {
    limit: 512 * MIB,
    peakMb: 700,
    refused: /read limit of 512 MiB/,
    at: (bytes) => (
      writeFileSync("big", ""),
      truncateSync("big", bytes),
      refusal(new Workspace({ cwd: "." }).readFile("big"))
    ),
  },
  "a patch": {
    limit: 64 * MIB,
    peakMb: 700,
    refused: /limit of 64 MiB/,
    at(bytes) {
      const start = `*** Begin Patch\n*** Add File: ${bytes}\n+`;
      const end = "\n*** End Patch";
      return refusal(new Workspace({ cwd: "." }).applyPatch(start.padEnd(bytes - end.length, "x") + end));
    },
  },

  "queued prompts": {
    limit: 1000,
    refused: /1,?000/,
    async at(count) {
      const gate = new PromptGate({ send() {}, status: () => "busy", settleMs: 0 });
      const dispatch = async (input) => (await gate.dispatch({ sessionId: "s", source: "test", input })).error?.message;
      return times(count, dispatch).finally(() => gate.close());
    },
  },

  "turns at once": {
    limit: 8,
    refused: /agent thread limit reached/,
    at: (count) => withAgents((agents) => times(count - 1, () => refusal(agents.spawn({ message })))),
  },
  "the depth of agents": {
    limit: 2,
    refused: /depth limit/,
    at: (depth) =>
      withAgents((agents) =>
        times(depth, (level) => refusal(agents.spawn({ message, taskName: "a", from: `/root${"/a".repeat(level)}` }))),
      ),
  },
  "agents in a tree": {
    limit: 1000,
    refused: /1,000 open agents/,
    at: (count) =>
      withAgents((agents) => times(count - 1, () => refusal(agents.spawn({ message }))), { maxThreads: 2000 }),
  },
  "unread messages": {
    limit: 1000,
    refused: /1000 unread messages/,
    at: (count) =>
      withAgents(async (agents) => {
        const { path: target } = await agents.spawn({ message });
        return times(count, () => refusal(agents.sendMessage({ target, message })));
      }),
  },
  "a message": {
    limit: MIB,
    refused: /over 1 MiB/,
    at: (bytes) => withAgents((agents) => refusal(agents.spawn({ message: "x".repeat(bytes) }))),
  },

  "a CSV row": {
    limit: 16 * MIB - 1,
    margin: 2,
    peakMb: 500,
    refused: /16 MiB/,
    at: (bytes) => job(`c0\n${"x".repeat(bytes)}\n`),
  },
  "CSV columns": {
    limit: 16_384,
    refused: /over 16,384 columns/,
    at: (count) => job(`${Array.from({ length: count }, (_, index) => `c${index}`)}\n${"x,".repeat(count)}\n`),
  },
};
