import assert from "node:assert/strict";
import { test } from "node:test";
import { CellRuntime, engines } from "../../index.js";

export const texts = (response) => response.items.map((item) => item.text);
export const never = () => new Promise(() => {});
export const FOREVER = "await new Promise(() => {});";

/**
 * One test for each engine. `open(options)` makes a session that is closed afterwards,
 * and `run(source, options)` runs a cell to its end in a session with an `echo` tool.
 */
export function cellTest(name, body, testOptions = {}) {
  for (const engine of engines()) {
    test(`${name} (${engine})`, { timeout: 60_000, ...testOptions }, async () => {
      const sessions = [];
      const open = (options) => sessions[sessions.push(new CellRuntime({ engine, ...options })) - 1];
      const cells = open({ tools: { echo: (input) => input } });
      const run = (source, options) => cells.execute({ source, yieldTimeMs: 50_000, ...options });
      // A cell that nobody waits on does not hold the event loop open.
      const alive = setInterval(() => {}, 60_000);
      try {
        await body({ engine, open, cells, run });
      } finally {
        clearInterval(alive);
        await Promise.all(sessions.map((session) => session.close()));
      }
    });
  }
}

export function assertOutput(response, expected) {
  const { status, errorText } = response;
  assert.deepEqual(
    { status, errorText, texts: texts(response) },
    { status: "result", errorText: undefined, texts: expected },
  );
}

export function assertFailure(response, pattern, output = []) {
  assert.deepEqual([response.status, texts(response)], ["result", output]);
  if (typeof pattern === "string") assert.equal(response.errorText, pattern);
  else assert.match(response.errorText, pattern);
}

/** One test for each row of `[name, source, the texts that it prints]`. */
export function printsTable(rows) {
  for (const [name, source, expected] of rows)
    cellTest(name, async ({ run }) => assertOutput(await run(source), expected));
}

/** One test for each row of `[name, source, its error, the texts that it prints first]`. */
export function failsTable(rows) {
  for (const [name, source, error, output] of rows) {
    cellTest(name, async ({ run }) => assertFailure(await run(source), error, output));
  }
}
