import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { test } from "node:test";
import { runScript, temporaryFolder } from "../support/processes.mjs";
import { LIMITS } from "./limits.mjs";

for (const name of Object.keys(LIMITS)) {
  test(`${name}: the limit works, and just past it is refused`, { timeout: 120_000 }, async () => {
    // Processor time, so that a busy machine fails nothing.
    const cwd = temporaryFolder();
    const wrapper = ["sh", "-c", 'ulimit -t 20; exec "$@"', "sh"];
    const outcome = await runScript(new URL("at-limit.mjs", import.meta.url), [name], { cwd, wrapper });
    rmSync(cwd, { recursive: true });
    assert.deepEqual(outcome, { code: 0, said: "" });
  });
}
