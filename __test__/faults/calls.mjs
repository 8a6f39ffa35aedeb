// Each kind of call, kept going. `start(folder, underWay)` calls `underWay` in its middle, and never ends by itself within 30 s.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { AgentJobs, Agents, CellRuntime, ExecSessions, PromptGate, Toolbox, Workspace } from "../../index.js";

const never = () => new Promise(() => {});
const sessionsIn = (folder) => new ExecSessions({ workspace: folder, stateDir: folder });
const stuckHost = (underWay) => ({ create: ({ agentId }) => agentId, prompt: () => (underWay(), never()) });

async function again(underWay, work) {
  for (const end = Date.now() + 30_000; Date.now() < end; underWay()) await work();
}

function rows(folder, count) {
  const csvPath = join(folder, `${crypto.randomUUID()}.csv`);
  writeFileSync(csvPath, `name\n${"Ada\n".repeat(count)}`);
  return { csvPath, instruction: "{name}" };
}

export const CALLS = {
  "a busy cell": (_, underWay) =>
    new CellRuntime({ tools: { underWay }, maxCpuTimeMs: 30_000 }).execute({
      source: "await tools.underWay({}); for (;;);",
    }),

  "a stream of tool calls": (_, underWay) =>
    new CellRuntime({ tools: { underWay } }).execute({
      source: "for (;;) await Promise.all(Array.from({ length: 50 }, () => tools.underWay({})))",
    }),

  "a stream of commands"(folder, underWay) {
    const exec = sessionsIn(folder);
    return again(underWay, () => exec.execCommand({ cmd: "seq 50000" }));
  },

  async "a terminal"(folder, underWay) {
    const exec = sessionsIn(folder);
    const { sessionId } = await exec.execCommand({
      cmd: "setsid sleep 30 & echo up; sleep 30",
      tty: true,
      waitFor: "up",
    });
    await Promise.all([exec.writeStdin({ sessionId, yieldTimeMs: 30_000 }), underWay()]);
  },

  async "a background command"(folder, underWay) {
    const exec = sessionsIn(folder);
    const { metadata } = await exec.bash({ command: "sleep 30", runInBackground: true });
    await new Promise((resolve) => (exec.subscribe(metadata.sessionId, resolve), underWay()));
    await exec.close();
  },

  "an approval": (folder, underWay) =>
    new Workspace({ cwd: folder, sandbox: "read-only", approve: () => (underWay(), never()) }).writeFile("a", ""),

  "patches and searches"(folder, underWay) {
    const ws = new Workspace({ cwd: folder });
    const add = () => ws.applyPatch(`*** Begin Patch\n*** Add File: ${crypto.randomUUID()}.txt\n+a\n*** End Patch`);
    return again(underWay, () => Promise.all([add(), ws.grep("a", { include: "*.txt" })]));
  },

  "a prompt": (_, underWay) =>
    new PromptGate({ settleMs: 0, send: () => (underWay(), never()) }).dispatch({
      sessionId: "s",
      source: "test",
      input: 1,
    }),

  async "a subagent"(_, underWay) {
    const agents = new Agents({ host: stuckHost(underWay) });
    await agents.spawn({ message: "Go" });
    await agents.wait();
  },

  async "a job"(folder, underWay) {
    const jobs = await AgentJobs.open({ stateDir: folder });
    await again(
      () => {},
      () => jobs.runCsv({ ...rows(folder, 2000), worker: () => (underWay(), {}) }),
    );
  },

  "a toolbox's job, from a cell"(folder, underWay) {
    const box = new Toolbox({
      workspace: folder,
      stateDir: folder,
      sandbox: "full-access",
      agentHost: stuckHost(underWay),
    });
    const source = `await tools.exec_command({ cmd: "sleep 30", yield_time_ms: 0 });
      await tools.spawn_agents_on_csv({ csv_path: ${JSON.stringify(rows(folder, 9).csvPath)}, instruction: "Go" })`;
    return box.run(source, { owner: "one" });
  },
};

/** Whether a new cell and a new command still work. */
export async function stillWorks(folder) {
  const box = new Toolbox({ workspace: folder, stateDir: folder, sandbox: "full-access" });
  const { items } = await box.run(`text((await tools.exec_command({ cmd: "echo fine" })).output)`, { owner: "one" });
  await box.close();
  return items[0]?.text === "fine\n";
}
