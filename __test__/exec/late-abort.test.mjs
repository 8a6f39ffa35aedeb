import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { ExecSessions } from "../../index.js";
import { allGone, pidsIn } from "../support/exec.mjs";
import { toolboxTest } from "../support/toolbox.mjs";

const command = "echo $$ > pid.new; mv pid.new pid; exec sleep 20";
const block = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
const viaToolbox = (tool, input) => async (_, signal, ask) => {
  if ((await ask(tool, input, { signal })) === "ERROR The call was aborted.") throw { code: "aborted" };
};

for (const [name, start] of Object.entries({
  execCommand: (exec, signal) => exec.execCommand({ cmd: command, yieldTimeMs: 0, signal }),
  bash: (exec, signal) => exec.bash({ command, runInBackground: true, signal }),
  start: (exec, signal) => exec.start({ command, signal }),
  spawn: (exec, signal) => exec.spawn({ argv: ["sh", "-c", command], signal }),
  "the tool exec_command": viaToolbox("exec_command", { cmd: command, yield_time_ms: 0 }),
  "the tool bash": viaToolbox("bash", { command, run_in_background: true }),
})) {
  toolboxTest(`an abort while the result of ${name} is on its way kills the command`, async (context) => {
    const { folder, stateDir, open } = context;
    const exec = new ExecSessions({ workspace: folder, stateDir });
    const { ask } = open({ sandbox: "full-access", approve: undefined, show: ["exec_command", "bash"] });
    const abort = new AbortController();
    const started = start(exec, abort.signal, ask);
    // While this thread is blocked, the result is made and cannot be delivered.
    const pidFile = join(folder, "pid");
    for (let waits = 0; waits < 1000 && !existsSync(pidFile); waits++) block(10);
    block(400);
    abort.abort();
    await assert.rejects(started, { code: "aborted" });
    await allGone(pidsIn(readFileSync(pidFile, "utf8")));
    await exec.close();
  });
}
