// A host that runs out of something and gets it back, in its working folder: scarcity.mjs descriptors | processes | disk
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";
import { descendants } from "../support/processes.mjs";

const [scarce, entry] = process.argv.slice(2);
const { AgentJobs, CellRuntime, ExecSessions, Workspace } = createRequire(import.meta.url)(entry);
// Root may start any number of processes.
if (scarce === "processes" && process.getuid() === 0) {
  process.setgid(65_534);
  process.setuid(65_534);
}

const cwd = process.cwd();
const stateDir = process.cwd();
const workspace = new Workspace({ cwd });
const jobs = await AgentJobs.open({ stateDir });
const exec = new ExecSessions({ workspace: cwd, stateDir });
writeFileSync("in.csv", `name\n${"Ada\n".repeat(500)}`);
writeFileSync("old.txt", "old\n");

/** Each gives `true`, or the text that says why not. */
const ATTEMPTS = {
  async cell() {
    const cells = new CellRuntime({ maxHeapBytes: 64 << 20 });
    const { items, errorText } = await cells.execute({ source: "text(1)" }).finally(() => cells.close());
    return errorText ?? items[0].text === "1";
  },
  async command(tty = false) {
    const { output, error, note, artifact } = await exec.execCommand({ cmd: "seq 50000", tty });
    return error ?? note ?? (artifact ? output.endsWith("\n50000\n") : output);
  },
  terminal: () => ATTEMPTS.command(true),
  async patch() {
    const before = await workspace.readFile("old.txt");
    const patch = `*** Begin Patch\n*** Update File: old.txt\n+${"x".repeat(50_000)}\n*** End Patch`;
    const applied = await workspace.applyPatch(patch).catch((error) => error);
    // With no descriptor to spare, this throws the same cause.
    assert.equal((await workspace.readFile("old.txt")).equals(before), applied instanceof Error);
    return applied.message ?? true;
  },
  async search() {
    const { matches } = await workspace.grep("^old$");
    return matches.length === 1 || JSON.stringify(matches);
  },
  async job() {
    const job = await jobs.runCsv({ csvPath: "in.csv", instruction: "{name}", worker: () => ({}) });
    return job.jobError ?? job.completedItems === 500;
  },
};

async function attemptAll() {
  const outcomes = {};
  for (const [name, attempt] of Object.entries(ATTEMPTS))
    outcomes[name] = await attempt().catch((error) => error.code + " " + error.message);
  return outcomes;
}

/** Each makes it scarce, runs `check`, and undoes that. */
const SHORTAGES = {
  async descriptors(check) {
    const held = [];
    for (let spare = 0; spare <= 6; spare++) {
      assert.throws(
        () => {
          for (;;) held.push(openSync("/dev/null", "r"));
        },
        { code: "EMFILE" },
      );
      held.splice(0, spare).forEach((descriptor) => closeSync(descriptor));
      await check(/Too many open files|unable to open database/, spare === 0 ? Object.keys(ATTEMPTS) : []);
    }
    held.forEach((descriptor) => closeSync(descriptor));
  },

  async processes(check) {
    const usual = readFileSync("/proc/self/limits", "utf8").match(/Max processes\s+(\w+)/)[1];
    // Started now, because afterwards nothing can be.
    const restorer = spawn("sh", ["-c", `read go; prlimit --nproc=${usual}: --pid $PPID`]);
    const keepers = descendants(process.pid).filter(({ command }) => command.endsWith("/keeper"));
    for (const { pid } of [...keepers, process]) execFileSync("prlimit", ["--nproc=1:", "--pid", `${pid}`]);
    // Threads count too, and idle ones leave after 250 ms.
    await sleep(600);
    await check(/Resource temporarily unavailable|Try again/, ["cell", "command", "terminal"]);
    restorer.stdin.end("\n");
    await once(restorer, "exit");
    for (const { pid } of keepers)
      execFileSync("sh", ["-c", `prlimit --nproc=${usual}: --pid ${pid} || true`], { stdio: "ignore" });
  },

  async disk(check) {
    assert.throws(() => writeFileSync("ballast", Buffer.alloc(32 << 20)), { code: "ENOSPC" });
    await check(/No space left|disk is full/, ["command", "terminal", "patch", "job"]);
    rmSync("ballast");
  },
};

const allFine = Object.fromEntries(Object.keys(ATTEMPTS).map((name) => [name, true]));
assert.deepEqual(await attemptAll(), allFine);
await SHORTAGES[scarce](async (cause, mustFail) => {
  for (const [name, outcome] of Object.entries(await attemptAll()))
    if (outcome !== true || mustFail.includes(name)) assert.match(`${name}: ${outcome}`, cause);
});
assert.deepEqual(await attemptAll(), allFine);
