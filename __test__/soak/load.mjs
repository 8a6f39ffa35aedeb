// The mixed load of a soak: one set of services, and the things that users do with them.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { AgentJobs, CellRuntime, ExecSessions, PromptGate, Toolbox, Workspace, engines } from "../../index.js";
import { ATTACKS, prepareFolder } from "../support/hostile.mjs";

/** The text of a result that a killed worker or keeper explains. */
const KILLED = /worker process was killed|keeper|watched this command was killed/;

const MAX_ATTACK_MS = 300;
/** These start so many processes that a short soak would get little else done. */
const TOO_SLOW = /^(250 conversations|256 parked|64 endless)/;

/** `random(n)` is below n. Each operation takes a signal, and throws if an outcome is wrong. Every command ends by itself. */
export async function openLoad({ folder, stateDir, random }) {
  const pick = (choices) => choices[random(choices.length)];
  const workspace = new Workspace({ cwd: folder, sandbox: "full-access" });
  const exec = new ExecSessions({ workspace, stateDir, maxTotalArtifactBytes: 8 << 20 });
  const tools = { echo: async (input) => (await sleep(random(3)), input) };
  const sessions = engines().map(
    (engine) => new CellRuntime({ engine, tools, maxCpuTimeMs: 50, maxHeapBytes: 32 << 20 }),
  );
  const gate = new PromptGate({
    send: () => sleep(random(3)),
    status: () => random(4) === 0,
    settleMs: 0,
    queueRetryMs: 1,
    postDispatchHoldMs: 0,
  });
  const jobs = await AgentJobs.open({ stateDir });
  const agentHost = {
    create: ({ agentId }) => agentId,
    prompt: async ({ threadId: owner }, { signal }) =>
      (await box.call("exec_command", { cmd: "echo child" }, { owner, signal })).items[0].text,
  };
  const box = new Toolbox({ workspace, stateDir, agentHost, gate });
  const csvPath = join(folder, "rows.csv");
  writeFileSync(csvPath, `n\n${Array.from({ length: 40 }, (_, n) => n).join("\n")}\n`);
  prepareFolder(folder);
  let count = 0;
  let isAttacking = false;

  const operations = {
    async cell(signal) {
      const [source, expected] = pick([
        ["text((await Promise.all([1, 2, 3].map((n) => tools.echo({ n })))).length)", /^3$/],
        [
          "store('k', 'x'.repeat(1e5)); await new Promise((go) => setTimeout(go, 10)); text(load('k').length)",
          /^100000$/,
        ],
        ["text(1); exit()", /^1$/],
        ["for (;;);", /maxCpuTimeMs/],
        ["const all = []; for (;;) all.push(new Uint8Array(1e7))", /maxHeapBytes/],
        ["tools.echo({}); throw new Error('mine')", /mine/],
      ]);
      const { status, items, errorText } = await pick(sessions).execute({ source, signal, yieldTimeMs: 20_000 });
      if (status !== "terminated" && !KILLED.test(errorText)) assert.match(errorText ?? items[0].text, expected);
    },

    async command(signal) {
      const [cmd, expected] = pick([
        ["echo a | tr a b", /^b\n$/],
        ["seq 200000", /^1\n[^]*\n200000\n$/],
        ["sleep 0.02; echo late", /^late\n$/],
      ]);
      const { status, output, error } = await exec.execCommand({ cmd, signal, yieldTimeMs: 20_000 });
      assert.match(status === "error" ? error : output, status === "error" ? KILLED : expected);
    },

    async background(signal) {
      const scope = `scope ${++count}`;
      await exec
        .bash({ command: "sleep 2 & sleep 2", runInBackground: true, scope, signal })
        .finally(() => sleep(random(10)));
      await exec.closeScope(scope);
    },

    async terminal(signal) {
      const scope = `scope ${++count}`;
      const talk = async () => {
        const { sessionId } = await exec.execCommand({
          cmd: "read -t 2 line; echo got $line",
          tty: true,
          yieldTimeMs: 0,
          scope,
          signal,
        });
        const result = sessionId && (await exec.writeStdin({ sessionId, chars: "é\n", waitFor: "never", signal }));
        if (result?.status === "completed") assert.match(result.output, /got é/);
      };
      await talk().finally(() => exec.closeScope(scope));
    },

    async prompt(signal) {
      const dispatch = (onSettled) =>
        gate.dispatch({ sessionId: `s${random(5)}`, source: "soak", input: ++count, signal, onSettled });
      const { status } = await new Promise(dispatch);
      assert.ok(status === "dispatched" || signal.aborted, status);
    },

    async job(signal) {
      const worker = async ({ row }) => (await sleep(random(2)), row);
      const options = { csvPath, instruction: "{n}", outputCsvPath: join(folder, "out.csv"), worker, signal };
      const job = await jobs.runCsv(options);
      assert.equal((job.status === "cancelled" ? await jobs.resume(job.jobId, { worker }) : job).completedItems, 40);
    },

    async patch(signal) {
      const name = `file${++count}`;
      await workspace.applyPatch(`*** Begin Patch\n*** Add File: ${name}\n+needle\n*** End Patch`);
      const found = await workspace.grep("needle", { path: name, signal }).finally(() => workspace.remove(name));
      assert.equal(found.matches.length, 1);
    },

    async conversation(signal) {
      const owner = `owner ${++count}`;
      const source = `await tools.exec_command({ cmd: "sleep 2", yield_time_ms: 0 }); await tools.spawn_agent({ message: "Go" });
        let status; while ((status = (await tools.wait_agent({})).agents[0].status) === "running"); text(status)`;
      const { items } = await box.call("exec", { source }, { owner, signal }).finally(() => box.delete(owner));
      const said = items.map(({ text }) => text).join("\n");
      if (!signal.aborted && !KILLED.test(said)) assert.match(said, /^completed$/m);
    },

    /** One at a time, beside the other operations, whose outcomes must not change. */
    async hostile(aborted) {
      if (isAttacking) return;
      isAttacking = true;
      const [, attack] = pick(Object.entries(ATTACKS).filter(([name]) => !TOO_SLOW.test(name)));
      const owner = `hostile ${++count}`;
      const stop = new AbortController();
      const timer = setTimeout(() => stop.abort(), random(MAX_ATTACK_MS));
      aborted.addEventListener("abort", () => stop.abort());
      await attack(box, { owner, signal: stop.signal }).finally(() => box.delete(owner));
      clearTimeout(timer);
      isAttacking = false;
    },
  };

  return {
    operations,
    isExplained: (error, signal) =>
      (signal.aborted && error.code === "aborted") || (error.code === "command_failed" && KILLED.test(error.message)),
    close: () => Promise.all([...sessions, exec, gate, jobs, box, workspace].map((service) => service.close())),
  };
}
