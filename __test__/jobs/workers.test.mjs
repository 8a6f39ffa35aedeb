import assert from "node:assert/strict";
import { never } from "../support/cells.mjs";
import { counts, exported, identity, jobsTest, numbers } from "../support/jobs.mjs";
import { eventually, latch } from "../support/processes.mjs";

const outputSchema = { type: "object", properties: { n: { type: "integer" } }, required: ["n"] };

jobsTest("items start in order, as many at once as is allowed", async ({ run, jobs }) => {
  for (const [maxConcurrency, expected] of [
    [undefined, 16],
    [0, 1],
    [3, 3],
    [1000, 64],
  ]) {
    const started = [];
    const release = latch();
    const worker = ({ rowIndex }) => (started.push(rowIndex), release);
    const { jobId } = await run(numbers(100), { worker, maxConcurrency, background: true });
    await eventually(() => started.length >= expected);
    assert.deepEqual(counts(await jobs.get(jobId)), ["running", 0, 0, 100 - expected, expected]);
    release.open({});
    assert.deepEqual(counts(await jobs.wait(jobId)), ["completed", 100, 0, 0, 0]);
    assert.deepEqual(started, [...Array(100).keys()]);
  }
});

jobsTest("a report is accepted once, from the item's own thread", async ({ run, jobs, openAgents, turn, turns }) => {
  const ended = run(numbers(2), { worker: openAgents(), instruction: "Square {n}", outputSchema });
  await turn(1);
  const [first, second] = turns.toSorted((a, b) => identity(a).itemId.localeCompare(identity(b).itemId));
  assert.match(
    first.text,
    /^You are a worker.*\nJob ID: .*\nItem ID: row-1\n[^]*Square 0[^]*\{"n":"0"\}[^]*"required":\["n"\][^]*exactly once/,
  );
  const report = (more) => jobs.report({ ...identity(first), result: { n: 0 }, ...more });
  for (const wrong of [
    { threadId: second.threadId },
    { threadId: "root" },
    { itemId: "row-2" },
    { itemId: "row-9" },
    { jobId: "other" },
    { result: [1] },
    { result: "{}" },
  ]) {
    assert.equal((await report({ ...wrong, stop: true })).accepted, false);
  }
  assert.match((await report({ result: { n: "0" } })).reason, /result\/n: "0" is not of type "integer"/);
  assert.deepEqual(counts(await jobs.get(identity(first).jobId)), ["running", 0, 0, 0, 2]);

  assert.deepEqual(await report(), { accepted: true });
  assert.deepEqual((await jobs.items(identity(first).jobId))[0].result, { n: 0 });
  assert.equal((await report({ result: { n: 1 }, stop: true })).accepted, false);
  for (const each of turns) each.answer("Done");
  const job = await ended;
  assert.deepEqual(counts(job), ["completed", 1, 1, 0, 0]);
  assert.match(job.failedItemErrors[0].lastError, /ended without calling report_agent_job_result/);
  assert.equal((await report(identity(second))).accepted, false);
});

jobsTest("stop keeps that result and starts no more", async ({ run, jobs, openAgents, host, created }) => {
  const prompt = (turn) => jobs.report({ ...identity(turn), result: {}, stop: true });
  const job = await run(numbers(3), { worker: openAgents({ host: { ...host, prompt } }), maxConcurrency: 1 });
  assert.deepEqual([counts(job), created.length], [["cancelled", 1, 0, 2, 0], 1]);
  assert.match(job.jobError, /row-1 stopped the job/);
  assert.deepEqual(exported(job).match(/completed,1|pending,0/g), ["completed,1", "pending,0", "pending,0"]);
});

jobsTest("workers that are running at a stop finish", async ({ run, jobs }) => {
  const slow = latch();
  const worker = ({ rowIndex, stop }) => (rowIndex === 0 ? slow : (stop(), {}));
  const { jobId } = await run(numbers(5), { worker, maxConcurrency: 2, background: true });
  await eventually(async () => (await jobs.get(jobId)).status === "cancelled");
  slow.open({});
  assert.deepEqual(counts(await jobs.wait(jobId)), ["cancelled", 2, 0, 3, 0]);
});

jobsTest("at the agent limit items wait, and workers leave nothing", async ({ run, jobs, openAgents, turn }) => {
  const agents = openAgents({ maxThreads: 2 });
  await agents.spawn({ message: "Hold the only slot" });
  const { jobId } = await run(numbers(3), { worker: agents, background: true });
  assert.deepEqual(counts(await jobs.get(jobId)), ["running", 0, 0, 3, 0]);
  assert.equal((await jobs.get(jobId)).active, true);
  await assert.rejects(jobs.resume(jobId, { worker: agents }), /running here already/);
  (await turn(0)).answer("Done");
  for (const index of [1, 2, 3]) {
    const worker = await turn(index);
    assert.deepEqual(counts(await jobs.get(jobId)), ["running", index - 1, 0, 3 - index, 1]);
    await jobs.report({ ...identity(worker), result: {} });
    worker.answer("Done");
  }
  assert.deepEqual(counts(await jobs.wait(jobId)), ["completed", 3, 0, 0, 0]);
  await eventually(() => agents.list().length === 2);
  assert.equal(agents.takeMail().messages.length, 1);
});

jobsTest("an item fails with its reason", async ({ run, openAgents, host, aborted }) => {
  const broken = () => Promise.reject(new Error("no service"));
  const cases = [
    [/could not be started: no service/, { worker: openAgents({ host: { ...host, create: broken } }) }],
    [/worker failed: no service/, { worker: openAgents({ host: { ...host, prompt: broken } }) }],
    [/time limit of 1 s/, { worker: openAgents(), maxRuntimeSeconds: 0 }],
    [/time limit of 1 s/, { worker: never, maxRuntimeSeconds: 1 }],
    [/must be a JSON object/, { worker: () => undefined }],
    [/"n" is a required property/, { worker: () => ({}), outputSchema }],
    [/BigInt/, { worker: () => ({ n: 1n }) }],
  ];
  for (const [reason, options] of cases) {
    const job = await run(numbers(6), options);
    assert.deepEqual([counts(job), job.failedItemErrors.length], [["completed", 0, 6, 0, 0], 5]);
    assert.match(job.failedItemErrors[0].lastError, reason);
  }
  await eventually(() => aborted.length === 12);
});

jobsTest("failed items are tried again, up to maxAttempts", async ({ run, jobs }) => {
  const tries = [0, 0, 0];
  const worker = ({ rowIndex }) => (tries[rowIndex]++ < rowIndex ? Promise.reject(new Error("flaky")) : {});
  const { jobId } = await run(numbers(3), { worker, maxAttempts: 2 });
  assert.deepEqual(
    (await jobs.items(jobId)).map((item) => `${item.status} ${item.attemptCount} ${item.lastError}`),
    ["completed 1 null", "completed 2 null", "failed 2 flaky"],
  );
});

jobsTest("a job in the background shows progress, is cancelled, and resumes", async ({ run, jobs }) => {
  const progress = [];
  const signals = [];
  const worker = ({ rowIndex, signal }) => (rowIndex < 2 ? {} : (signals.push(signal), never()));
  const onProgress = (job) => progress.push(counts(job).join());
  const { jobId } = await run(numbers(6), { worker, onProgress, maxConcurrency: 2, background: true });
  await eventually(() => progress.includes("running,2,0,2,2"));
  assert.deepEqual(counts(await jobs.cancel(jobId)), ["cancelled", 2, 0, 4, 0]);
  await eventually(() => signals.every((signal) => signal.aborted));
  const rows = [];
  const resumed = await jobs.resume(jobId, { worker: ({ rowIndex }) => ({ n: rows.push(rowIndex) }) });
  assert.deepEqual([counts(resumed), resumed.jobError, rows], [["completed", 6, 0, 0, 0], null, [2, 3, 4, 5]]);
});

jobsTest("a signal, or an abort of the parent agent, cancels the job", async ({ run, openAgents, turn }) => {
  const controller = new AbortController();
  const signalled = await run(numbers(3), { worker: () => (controller.abort(), never()), signal: controller.signal });
  assert.deepEqual(counts(signalled), ["cancelled", 0, 0, 3, 0]);
  const agents = openAgents();
  const ended = run(numbers(20), { worker: agents });
  await turn(6);
  await agents.abort();
  assert.deepEqual(counts(await ended), ["cancelled", 0, 0, 20, 0]);
});

jobsTest("an abort also cancels a job whose workers have not started", async ({ run, jobs, openAgents, host }) => {
  const creating = openAgents({ host: { ...host, create: never } });
  const full = openAgents({ maxThreads: 2 });
  await full.spawn({ message: "Hold the only slot" });
  for (const agents of [creating, full]) {
    const { jobId } = await run(numbers(3), { worker: agents, background: true });
    await eventually(() => agents.list().length > 1);
    await agents.abort();
    assert.deepEqual(counts(await jobs.wait(jobId)), ["cancelled", 0, 0, 3, 0]);
  }
});

jobsTest("a worker that fails can stop the job too", async ({ run }) => {
  const worker = ({ stop }) => (stop(), Promise.reject(new Error("quota")));
  const job = await run(numbers(3), { worker, maxConcurrency: 1 });
  assert.deepEqual([counts(job), job.failedItemErrors[0].lastError], [["cancelled", 0, 1, 2, 0], "quota"]);
});
