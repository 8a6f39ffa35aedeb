// A host that ends things rudely, in its working folder: ending.mjs terminate | drop | close | exit AFTER_MS
import assert from "node:assert/strict";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { Worker, isMainThread, parentPort, workerData } from "node:worker_threads";
import { descendants, eventually } from "../support/processes.mjs";
import { seeded } from "../support/random.mjs";

const folder = process.cwd();
const load = () => import("./calls.mjs");

/** All but one spare worker and one idle keeper. */
const leftOver = () =>
  descendants(process.pid)
    .filter(({ command }) => !command.startsWith("ps "))
    .slice(2);

const ENDINGS = {
  // The main thread loads the addon last, so that the first and only user of it is a Worker that has ended.
  async terminate() {
    const random = seeded(7);
    async function interrupt(kind) {
      const worker = new Worker(new URL(import.meta.url), { workerData: kind });
      const [kinds] = await once(worker, "message");
      await sleep(random(20));
      await worker.terminate();
      return kinds;
    }
    const kinds = await interrupt("a busy cell");
    for (const kind of kinds) await Promise.all([kind, kind, kinds[random(kinds.length)]].map(interrupt));
    await eventually(() => leftOver().length === 0);
    assert.ok(await (await load()).stillWorks(folder));
  },

  async drop() {
    const { AgentJobs, Agents, CellRuntime, ExecSessions, PromptGate, Toolbox, Workspace } =
      await import("../../index.js");
    async function useAndForget() {
      const workspace = new Workspace({ cwd: folder, sandbox: "full-access" });
      const stateDir = folder;
      const yieldTimeMs = 0;
      const host = { create: ({ agentId }) => agentId, prompt: () => "Done" };
      await new CellRuntime({ maxCpuTimeMs: 30_000 }).execute({ source: "for (;;);", yieldTimeMs });
      await new ExecSessions({ workspace, stateDir }).execCommand({ cmd: "sleep 30", tty: true, yieldTimeMs });
      await new ExecSessions({ workspace, stateDir }).bash({ command: "sleep 30", runInBackground: true });
      await new Agents({ host, gate: new PromptGate() }).spawn({ message: "Go" });
      await AgentJobs.open({ stateDir });
      const source = `await tools.exec_command({ cmd: "sleep 30", yield_time_ms: 0 }); await tools.spawn_agent({ message: "Go" })`;
      await new Toolbox({ workspace, stateDir, agentHost: host, gate: new PromptGate() }).run(source, { owner: "one" });
    }
    await useAndForget();
    await eventually(() => (globalThis.gc(), leftOver().length === 0));
  },

  async close() {
    const { Agents, CellRuntime, ExecSessions, PromptGate, Toolbox, Workspace } = await import("../../index.js");
    const MAKERS = [
      (own) => new CellRuntime({ tools: { own } }),
      (own) => new ExecSessions({ workspace: folder, guard: own }),
      (own) => new Workspace({ cwd: folder, approve: own }),
      (own) => new Agents({ host: { create: own, prompt: own }, gate: new PromptGate({ send: own }), onEvent: own }),
      (own) => new Toolbox({ workspace: folder, approve: own, permit: own, guard: own, tools: { own } }),
      (own) => {
        const box = new Toolbox({ workspace: folder });
        return (box.setTools({ own }), box);
      },
    ];
    async function useAndClose(make) {
      const service = make(() => service);
      await service.close();
      await service.close();
      return new WeakRef(service);
    }
    const closed = await Promise.all(Array.from({ length: 20 }, () => MAKERS.map(useAndClose)).flat());
    // Bun scans its stack conservatively, and may keep one or two.
    await eventually(() => (globalThis.gc(), closed.filter((service) => service.deref()).length < 5));
  },

  async exit(afterMs) {
    for (const start of Object.values((await load()).CALLS)) void start(folder, () => {});
    setTimeout(() => process.exit(0), Number(afterMs));
  },
};

if (isMainThread) {
  await ENDINGS[process.argv[2]](process.argv[3]);
} else {
  const { CALLS } = await load();
  // A call that waits only for a callback does not keep its thread alive.
  setTimeout(() => {}, 30_000);
  await CALLS[workerData](folder, () => parentPort.postMessage(Object.keys(CALLS)));
}
