import assert from "node:assert/strict";
import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import { AgentJobs } from "../../index.js";
import { never } from "../support/cells.mjs";
import { counts, exported, jobsTest, numbers } from "../support/jobs.mjs";
import { entry, eventually, latch, startHost } from "../support/processes.mjs";
import { seeded } from "../support/random.mjs";

const square = ({ row }) => ({ square: row.n ** 2 });

/** Resumes a job with agents that log each start, and each report once it is accepted. It takes 60 rows at most. */
async function runner(tack, path, jobId, log) {
  const { appendFileSync } = await import("node:fs");
  console.log("loaded");
  const jobs = await tack.AgentJobs.open({ path });
  let threads = 0;
  let taken = 0;
  async function prompt({ threadId, text }) {
    if (++taken > 60) await new Promise(() => {});
    const [, itemId, n] = text.match(/Item ID: (.*)\n[^]*\{"n":"(\d+)"\}/);
    appendFileSync(log, `start ${itemId}\n`);
    const { accepted } = await jobs.report({ threadId, jobId, itemId, result: { square: n ** 2 } });
    appendFileSync(log, `${accepted ? "accepted" : "refused"} ${itemId}\n`);
    console.log("working");
  }
  await jobs.resume(jobId, { worker: new tack.Agents({ host: { create: () => `thread-${++threads}`, prompt } }) });
}

jobsTest(
  "after SIGKILL at 200 random moments, no accepted result is lost or run again",
  async ({ run, jobs, path, folder }) => {
    const rows = numbers(12_500);
    const log = join(folder, "log");
    const random = seeded(13);
    const undisturbed = await run(rows, { worker: square });
    const { jobId } = await run(rows, { worker: never, background: true });
    await jobs.cancel(jobId);
    for (let kills = 0; kills < 200; kills++) {
      const host = startHost(runner, { args: [path, jobId, log] });
      // Some die while they open the database or take over from the last, and the rest in mid-work.
      for (let lines = random(4) ? 2 + random(30) : 1; lines > 0; lines--) assert.ok(await host.line());
      if (random(2)) await sleep(random(4));
      host.child.kill("SIGKILL");
      assert.equal((await host.exited)[1], "SIGKILL");
      const [{ active, runningItems, failedItems }] = await jobs.list();
      assert.deepEqual([active, runningItems, failedItems], [false, 0, 0]);
    }
    const last = [];
    const job = await jobs.resume(jobId, { worker: (task) => (last.push(`start ${task.itemId}`), square(task)) });
    const accepted = new Set();
    for (const line of [...readFileSync(log, "utf8").trimEnd().split("\n"), ...last]) {
      const [event, itemId] = line.split(" ");
      assert.ok(event !== "refused" && !accepted.has(itemId), line);
      if (event === "accepted") accepted.add(itemId);
    }
    assert.ok(accepted.size > 200);
    const withoutAttempts = (each) => exported(each).replaceAll(/,completed,\d+,/g, ",completed,");
    assert.equal(withoutAttempts(job), withoutAttempts(undisturbed));
  },
  240_000,
);

jobsTest("a job whose import was killed is not listed", async ({ jobs, path, csvPath }) => {
  writeFileSync(csvPath, numbers(1_000_000));
  const importer = async (tack, database, file) => {
    const own = await tack.AgentJobs.open({ path: database });
    await own.runCsv({ csvPath: file, instruction: "Do it", worker: () => ({}) });
  };
  const host = startHost(importer, { args: [path, csvPath] });
  await eventually(() => statSync(`${path}-wal`).size > 500_000);
  host.child.kill("SIGKILL");
  await host.exited;
  const reopened = await AgentJobs.open({ path });
  assert.deepEqual([await jobs.list(), await reopened.list()], [[], []]);
  await reopened.close();
});

jobsTest("two processes share a job, and no item runs twice", async ({ run, jobs, path }) => {
  const other = latch();
  const worker = () => other.then(() => ({ by: "first" }));
  const { jobId } = await run(numbers(2000), { worker, background: true });
  const joiner = async (tack, database, id) => {
    const own = await tack.AgentJobs.open({ path: database });
    const job = await own.resume(id, { worker: () => ({ by: "second" }) });
    console.log(job.status);
  };
  const host = startHost(joiner, { args: [path, jobId] });
  await eventually(async () => (await jobs.get(jobId)).completedItems > 0);
  other.open();
  assert.deepEqual([counts(await jobs.wait(jobId)), await host.line()], [["completed", 2000, 0, 0, 0], "completed"]);
  const items = await jobs.items(jobId, { limit: 2000 });
  const seen = new Set(items.map(({ result, attemptCount }) => `${result.by} ${attemptCount}`));
  assert.deepEqual([...seen], ["first 1", "second 1"]);
  await host.exited;
});

jobsTest("closing leaves a job to be resumed, without its input file", async ({ run, jobs, path, csvPath }) => {
  const { jobId } = await run(numbers(3), { worker: never, background: true });
  await jobs.close();
  writeFileSync(csvPath, "");
  const reopened = await AgentJobs.open({ path });
  assert.deepEqual(counts(await reopened.get(jobId)), ["running", 0, 0, 3, 0]);
  assert.deepEqual(counts(await reopened.resume(jobId, { worker: square })), ["completed", 3, 0, 0, 0]);
  await reopened.close();
});

jobsTest("a damaged, newer or foreign database is refused and left as it is", async ({ folder, csvPath }) => {
  const path = join(folder, "sample.db");
  writeFileSync(csvPath, numbers(2000));
  const maker = async (tack, database, file) => {
    const own = await tack.AgentJobs.open({ path: database });
    await own.runCsv({ csvPath: file, instruction: "Do it", worker: () => ({}) });
    await own.close();
  };
  await startHost(maker, { args: [path, csvPath] }).exited;
  const sound = readFileSync(path);
  // SQLite's header has the user version at byte 60, and the application's id at byte 68.
  for (const [index, [bytes, cause]] of [
    [Buffer.from(sound).fill(9, 63, 64), /format 9, from a newer/],
    [Buffer.from(sound).fill(0, 68, 72), /another program/],
    [Buffer.from(sound).fill(0xff, 40_960, 61_440), /damaged|malformed/],
    [sound.subarray(0, 20_000), /damaged|malformed/],
    [Buffer.from(numbers(500)), /not a database/],
  ].entries()) {
    const bad = join(folder, `bad-${index}.db`);
    writeFileSync(bad, bytes);
    await assert.rejects(AgentJobs.open({ path: bad }), { code: "database", message: cause });
    assert.ok(readFileSync(bad).equals(bytes));
  }
});

jobsTest("the end of a Worker thread fails no item", async ({ jobs, path, csvPath }) => {
  writeFileSync(csvPath, numbers(100_000));
  const code = `import(${JSON.stringify(entry)}).then(async ({ AgentJobs }) => {
    const { workerData: { path, csvPath } } = await import("node:worker_threads");
    await (await AgentJobs.open({ path })).runCsv({ csvPath, instruction: "Do it", worker: async () => ({}) });
  })`;
  const thread = new Worker(code, { eval: true, workerData: { path, csvPath } });
  await eventually(async () => (await jobs.list())[0]?.completedItems > 0);
  await thread.terminate();
  const job = await eventually(async () => (await jobs.list()).find(({ active }) => !active));
  assert.deepEqual([job.status, job.failedItems], ["running", 0]);
});

jobsTest("a cancel from elsewhere has stopped the workers when it resolves", async ({ run, jobs, path }) => {
  const { jobId } = await run(numbers(3), { worker: never, background: true });
  await eventually(async () => (await jobs.get(jobId)).runningItems === 3);
  const other = await AgentJobs.open({ path });
  assert.deepEqual(counts(await other.cancel(jobId)), ["cancelled", 0, 0, 3, 0]);
  const both = await Promise.allSettled([1, 2].map(() => other.resume(jobId, { worker: never, background: true })));
  assert.deepEqual(both.map(({ status }) => status).toSorted(), ["fulfilled", "rejected"]);
  await other.close();
  await assert.rejects(other.list(), { code: "closed" });
});
