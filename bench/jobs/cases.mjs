// Runs in one contender's process: cases.mjs CONTENDER
import assert from "node:assert/strict";
import { createReadStream, mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { AgentJobs } from "../../index.js";
import { now, procSum, serve, sleep, watch } from "../measure.mjs";

const { BENCH_FOLDER: inputs } = process.env;
const megabytes = (key) => (procSum([process.pid], "status", key) * 1024) / 1e6;
const instant = async ({ row }) => ({ verdict: `checked-${row.id}` });

/** Counts the exported rows. Each must be in its place and hold its own result. */
async function exportedRows(path) {
  let id = -1;
  for await (const line of createInterface({ input: createReadStream(path) })) {
    assert.ok(id < 0 || (line.startsWith(`${id},`) && line.includes(`"checked-${id}"`)), line);
    id++;
  }
  return id;
}

/** Runs `name.csv` in a new database. The clock covers the import, the workers and the export. */
async function runJob(name, options) {
  const folder = mkdtempSync(join(inputs, "job-"));
  const csvPath = join(inputs, `${name}.csv`);
  const outputCsvPath = join(folder, "results.csv");
  const before = megabytes("VmRSS");
  const jobs = await AgentJobs.open({ path: join(folder, "jobs.db") });
  const { value: job, ...times } = await watch(() =>
    jobs.runCsv({ csvPath, outputCsvPath, instruction: "Review {path}. {note}", worker: instant, ...options }),
  );
  const addedMb = megabytes("VmHWM") - before;
  await jobs.close();
  const answer = await exportedRows(outputCsvPath);
  assert.deepEqual([job.status, job.totalItems, job.completedItems], ["completed", answer, answer]);
  rmSync(folder, { recursive: true });
  return { ...times, rate: (answer / times.ms) * 1000, addedMb, answer };
}

await serve({
  small: () => runJob("small"),
  large: () => runJob("large"),
  wide: () => runJob("wide", { maxConcurrency: 64 }),
  checked: () => runJob("checked", { maxConcurrency: 64, outputSchema: { required: ["verdict"] } }),
  million: () => runJob("million", { maxConcurrency: 64 }),
  async slots() {
    const maxConcurrency = 64;
    let busyMs = 0;
    async function worker(task) {
      const start = now();
      await sleep(100);
      busyMs += now() - start;
      return instant(task);
    }
    const { ms, answer } = await runJob("slots", { worker, maxConcurrency });
    return { percent: (100 * busyMs) / (maxConcurrency * ms), answer };
  },
});
