import assert from "node:assert/strict";
import { FOREVER, assertOutput, cellTest, texts } from "../support/cells.mjs";
import { latch } from "../support/processes.mjs";

const LATE = "text('late'); store('k', 'late');";
const timer = "await new Promise((done) => setTimeout(done, 1));";

for (const [place, source] of [
  ["inside an endless loop", "for (;;) exit()"],
  ["before an endless loop", "exit(); for (;;);"],
  ["before a bad image, under a catch that loops", "try { exit(); image('bad') } catch { for (;;); }"],
  ["under catch and finally", `try { exit() } catch { ${LATE} } finally { ${LATE} }`],
  ["with a microtask queued", `Promise.resolve().then(() => { ${LATE} }); exit()`],
  ["in an unawaited chain with a handler", `Promise.resolve().then(() => exit()).catch(() => { ${LATE} }); ${FOREVER}`],
  ["after an await, under finally", `try { await 1; exit() } finally { ${LATE} }`],
  [
    "in the first of two branches",
    `await Promise.all([(async () => { await 1; exit() })(), (async () => { await 1; ${LATE} })()])`,
  ],
  ["in a timer", `setTimeout(() => { try { exit() } catch { ${LATE} } finally { ${LATE} } }); ${FOREVER}`],
  [
    "in a microtask queued by a timer",
    `setTimeout(() => Promise.resolve().then(() => { exit(); ${LATE} })); ${FOREVER}`,
  ],
  ["after an awaited timer", `try { ${timer} exit() } catch { ${LATE} }`],
  ["in toJSON of a text", "text({ toJSON() { exit(); return 'late' } })"],
  ["in toJSON of a stored value", "store('k', { toJSON() { exit(); return 'late' } })"],
  ["in toString of a key", "store({ toString() { exit(); return 'k' } }, 'late')"],
  ["in the getter of an image", "image({ get image_url() { exit(); return 'data:late' } })"],
  [
    "in the stack getter of what is thrown",
    "store('k', 0); throw { get stack() { store('k', 'early'); exit() }, toString() { for (;;); } }",
  ],
]) {
  cellTest(`exit() ends the cell ${place}`, async ({ open }) => {
    const reply = latch();
    const cells = open({ tools: { wait_for_test: () => reply } });
    const first = await cells.execute({
      source: `text('first'); yield_control(); await tools.wait_for_test(); text('early'); store('k', 'early');\n${source}\n${LATE}`,
    });
    assert.deepEqual([first.status, texts(first)], ["yielded", ["first"]]);
    reply.open();
    assertOutput(await cells.wait({ cellId: first.cellId }), ["early"]);
    assertOutput(await cells.execute({ source: "text(load('k'))" }), ["early"]);
  });
}
