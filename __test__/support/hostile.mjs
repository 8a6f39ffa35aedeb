// What one conversation can do to hurt its host or the others. The benchmark times each, and the soak mixes some in.
import { mkdirSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { seeded } from "./random.mjs";

const range = (count) => Array.from({ length: count }, (_, index) => index);

/** The files that the attacks use. */
export function prepareFolder(folder) {
  const random = seeded(2);
  writeFileSync(join(folder, "ab"), Buffer.from(range(1e6).map(() => 97 + random(2))));
  writeFileSync(join(folder, "huge"), "first line\n");
  truncateSync(join(folder, "huge"), 400e6);
  writeFileSync(join(folder, "one.csv"), "n\n1\n");
  mkdirSync(join(folder, "many"), { recursive: true });
  for (const number of range(1000)) writeFileSync(join(folder, "many", `${number}.txt`), "text\n");
}

/** Workers report `{ deep: {} }` once. `box()` gives the toolbox. */
export const reportingHost = (box) => ({
  create: ({ agentId }) => agentId,
  async prompt({ threadId: owner, text }, { signal }) {
    const [job_id, item_id] = [/Job ID: (.*)/, /Item ID: (.*)/].map((line) => text.match(line)?.[1]);
    if (!job_id) return new Promise((resolve) => signal.addEventListener("abort", () => resolve("")));
    await box().call("report_agent_job_result", { job_id, item_id, result: { deep: {} } }, { owner, signal });
    return "Done";
  },
});

const jobWithSchema = (levels, link) => `
  const $defs = { d${levels}: { required: ["missing"] } };
  for (let level = 0; level < ${levels}; level++) { const next = { $ref: "#/$defs/d" + (level + 1) }; $defs["d" + level] = ${link}; }
  const output_schema = { $defs, properties: { deep: { $ref: "#/$defs/d0" } } };
  text((await tools.spawn_agents_on_csv({ csv_path: "one.csv", instruction: "{n}", output_schema })).failed_items);`;
const atOnce = (count, call) => `await Promise.allSettled(Array.from({ length: ${count} }, () => ${call}));`;
const script = (source) => (box, options) => box.run(source, options);
const exec = (box, source, options) => box.call("exec", { source }, options);

/** Each takes a toolbox and `{ owner, signal }`, and goes on until it is done or aborted. */
export const ATTACKS = {
  "a schema of 8,000 $refs": script(jobWithSchema(8000, "{ allOf: [next] }")),
  "a schema that doubles 30 times": script(jobWithSchema(30, "{ allOf: [next, next] }")),
  "endless output with yields": script("for (;;) { text('x'.repeat(1e6)); yield_control(); }"),
  "a terminal's expansion": script(
    String.raw`await tools.exec_command({ tty: true, yield_time_ms: 60000, cmd: "yes $'\\e[999Cx' | head -c 14000000" })`,
  ),
  "a terminal's repeats": script(
    String.raw`await tools.exec_command({ tty: true, yield_time_ms: 60000, cmd: "timeout 10 yes $'x\\e[65535b'" })`,
  ),
  async "22 uncollected cells of 68 MB"(box, options) {
    const source = `yield_control(); audio("data:," + "x".repeat(60e6)); image("data:," + "x".repeat(8e6));`;
    for (let count = 0; count < 22 && !options.signal.aborted; count++) {
      await exec(box, source, options);
      while (box.cells(options.owner).some(({ status }) => status !== "finished"))
        await new Promise((go) => setTimeout(go, 10));
    }
  },
  "20 reads of one line of 400 MB": script(atOnce(20, `tools.read_file({ path: "huge", offset: 2, limit: 1 })`)),
  "a wide wait_for": script(`await tools.exec_command({ cmd: "cat ab; sleep 10", wait_for: "a[ab]{40000}c" })`),
  "a grep for 200,000 classes": script(atOnce(50, String.raw`tools.grep({ pattern: "\\w".repeat(200000) })`)),
  "32 slow greps": script(atOnce(32, `tools.grep({ pattern: "a[ab]{30000}[^ab]", path: "ab" })`)),
  "10,000 globs": script(atOnce(10_000, `tools.glob({ pattern: "*.none" })`)),
  "256 parked cells": (box, options) =>
    Promise.all(range(256).map(() => exec(box, "yield_control(); await new Promise(() => {})", options))),
  "64 endless loops": (box, options) => Promise.all(range(64).map(() => exec(box, "for (;;);", options))),
  "200 commands at once": script(atOnce(200, `tools.bash({ command: "sleep 0.5" })`)),
  "64 commands of 50 MB": script(atOnce(64, `tools.exec_command({ cmd: "yes | head -c 50000000" }).then(() => 0)`)),
  "8 commands of 16 MB of NULs": script(
    atOnce(8, `tools.exec_command({ cmd: "head -c 16000000 /dev/zero" }).then(() => 0)`),
  ),
  "40 large patterns": script(atOnce(40, String.raw`tools.exec_command({ cmd: "sleep 2", wait_for: "\\w{200}x" })`)),
  async "250 conversations with a cell each"(box, { owner, signal }) {
    for (const number of range(250)) await exec(box, "text(1)", { owner: `${owner} ${number}`, signal });
  },
  "a patch of 200,000 loose chunks": script(`
    const numbers = Array.from({ length: 200000 }, (_, n) => n), name = "loose" + Math.random();
    const patch = (...lines) => tools.apply_patch({ patch: ["*** Begin Patch", ...lines, "*** End Patch"].join("\\n") });
    await patch("*** Add File: " + name, numbers.map((n) => "+  line " + n).join("\\n"));
    await patch("*** Update File: " + name, numbers.map((n) => "@@\\n-line " + n + "\\n+new " + n).join("\\n"));
    await patch("*** Delete File: " + name);`),
  "mail that nobody reads": script(`
    const { path: target } = await tools.spawn_agent({ message: "Wait" }), message = "x".repeat(1e6);
    for (let round = 0; round < 10; round++) ${atOnce(50, "tools.send_message({ target, message })")}`),
};
