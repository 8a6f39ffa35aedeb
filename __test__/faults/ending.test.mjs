import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, isLinux, runScript, temporaryFolder, workingIn } from "../support/processes.mjs";

async function assertEndsCleanly(...args) {
  const cwd = temporaryFolder();
  assert.deepEqual(await runScript(new URL("ending.mjs", import.meta.url), args, { cwd }), { code: 0, said: "" });
  await eventually(() => workingIn(cwd).length === 0);
}

const options = { skip: !isLinux, timeout: 120_000 };

test("Workers can be terminated in each kind of call, several at once", options, () => assertEndsCleanly("terminate"));

test("objects that are dropped without close end their processes", options, () => assertEndsCleanly("drop"));

test("a closed object is collected, even if its callbacks refer to it", options, () => assertEndsCleanly("close"));

test("process.exit() works at any moment", options, async () => {
  for (const afterMs of [0, 1, 2, 4, 7, 11, 16, 25, 40, 70, 120, 250]) await assertEndsCleanly("exit", `${afterMs}`);
});
