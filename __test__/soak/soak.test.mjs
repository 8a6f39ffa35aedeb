import assert from "node:assert/strict";
import { test } from "node:test";
import { isLinux, runScript } from "../support/processes.mjs";

test("a short soak leaks nothing, and every call settles", { skip: !isLinux, timeout: 120_000 }, async () => {
  const { code, said } = await runScript(new URL("run.mjs", import.meta.url), ["10", "1"]);
  assert.equal(code, 0, said);
  const counts = Object.values(JSON.parse(said).counts);
  assert.equal(counts.filter((count) => count > 10).length, 11, said);
});
