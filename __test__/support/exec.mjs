import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { ExecSessions } from "../../index.js";
import { eventually, isAlive, temporaryFolder } from "./processes.mjs";

/** A test with a workspace folder, sessions on it, and `open(options)` for more. All are closed afterwards. */
export function execTest(name, body, testOptions = {}) {
  test(name, { timeout: 60_000, ...testOptions }, async () => {
    const folder = temporaryFolder();
    const stateDir = join(temporaryFolder(), "state");
    const all = [];
    const open = (options) => all[all.push(new ExecSessions({ workspace: folder, stateDir, ...options })) - 1];
    const exec = open();
    const run = (cmd, options) => exec.execCommand({ cmd, ...options });
    try {
      await body({ folder, stateDir, open, exec, run });
    } finally {
      await Promise.all(all.map((sessions) => sessions.close()));
    }
  });
}

export const completed = (output, exitCode = 0) => ({ status: "completed", output, exitCode });
export const pidsIn = (text) => text.match(/\d+/g).map(Number);
export const allGone = (pids) => eventually(() => !pids.some(isAlive), 2000);
export const finalOf = (exec, id) => new Promise((resolve) => exec.subscribe(id, resolve));
export const idOf = (result) => JSON.parse(result.content).session_id;

export function assertError(result, errorCode, message = /./) {
  const content = JSON.parse(result.content);
  assert.deepEqual(
    [result.status, result.errorCode, content.ok, content.error_code],
    ["error", errorCode, false, errorCode],
  );
  assert.match(content.error, message);
}

/** Prints the ids of descendants that try every way to get away, then `ready`. Each ends by itself after 30 s. */
export const ESCAPERS = `
  sleep 30 & echo $!
  python3 -c 'import os, time; os.setsid(); print(os.getpid(), flush=True); time.sleep(30)' > setsid.pid &
  (sh -c 'sleep 30 & echo $!' &) > orphan.pid
  env -i /bin/sleep 30 & echo $!
  (trap '' TERM INT HUP; exec sleep 30) & echo $!
  until [ -s setsid.pid ] && [ -s orphan.pid ]; do sleep 0.01; done
  cat setsid.pid orphan.pid; rm setsid.pid orphan.pid; echo $$ ready`;

/** Ends by itself, or as soon as `file` exists. */
export const untilExists = (file) => `for i in $(seq 1500); do [ -e ${file} ] && break; sleep 0.02; done`;
