// What a model chooses about a job cannot crash the host, hang the job or take all the memory.
import assert from "node:assert/strict";
import { counts, identity, jobsTest, numbers } from "../support/jobs.mjs";
import { children, eventually } from "../support/processes.mjs";

/** `$defs` in which each level refers to the next in the way that `link` gives, down to `last`. */
function levels(count, link, last) {
  const level = (_, index) => [`d${index}`, index < count ? link({ $ref: `#/$defs/d${index + 1}` }) : last];
  return Object.fromEntries(Array.from({ length: count + 1 }, level));
}

const NEEDS_M = { type: "object", required: ["m"] };
const COSTLY = {
  "a chain of 8,000 references": levels(8000, (next) => ({ allOf: [next] }), NEEDS_M),
  "30 levels that each double": levels(30, (next) => ({ allOf: [next, next] }), NEEDS_M),
};

for (const [name, $defs] of Object.entries(COSTLY)) {
  jobsTest(
    `a schema with ${name} gives an answer or an error that says why`,
    async ({ run, jobs, openAgents, turn }) => {
      const outcome = await run(numbers(1), { outputSchema: { $defs, $ref: "#/$defs/d0" } }).catch((error) => error);
      assert.match(
        outcome.message ?? outcome.failedItemErrors[0].lastError,
        /too much time, memory or nesting|does not fit/,
      );

      // Below a property, an empty result does not show what the schema costs.
      const outputSchema = { $defs, properties: { deep: { $ref: "#/$defs/d0" } } };
      const job = await run(numbers(1), { outputSchema, worker: openAgents(), background: true }).catch(
        (error) => error,
      );
      if (job instanceof Error) return assert.match(job.message, /too much time, memory or nesting/);
      const worker = identity(await turn(0));
      const { accepted, reason } = await jobs.report({ ...worker, result: { deep: {} } });
      assert.deepEqual([accepted, /too much time, memory or nesting|does not fit/.test(reason)], [false, true]);
      assert.deepEqual(await jobs.report({ ...worker, result: {} }), { accepted: true });
    },
  );
}

jobsTest("a checker that is killed costs no row, and none is left afterwards", async ({ run }) => {
  const checkers = () => children("cell-worker checker").filter(({ zombie }) => !zombie);
  const worker = ({ rowIndex }) => (
    rowIndex === 1 && checkers().forEach(({ pid }) => process.kill(pid, "SIGKILL")),
    { m: 1 }
  );
  const job = await run(numbers(3), { outputSchema: NEEDS_M, maxConcurrency: 1, worker });
  assert.deepEqual(counts(job), ["completed", 3, 0, 0, 0]);
  await eventually(() => checkers().length === 0);
});

jobsTest("a schema over 1 MiB is refused", async ({ run }) => {
  await assert.rejects(run(numbers(1), { outputSchema: { description: "x".repeat(2 ** 20) } }), /limit of 1 MiB/);
});

jobsTest("an instruction that would be filled to 100 GB fails its row alone", async ({ run }) => {
  const job = await run(`a\n${"x".repeat(1e6)}\nshort\n`, { instruction: "{a}".repeat(100_000), worker: () => ({}) });
  assert.deepEqual(counts(job), ["completed", 1, 1, 0, 0]);
  assert.match(job.failedItemErrors[0].lastError, /over 64 MiB/);
});

jobsTest(
  "no text of a worker's error or of a row's id changes the job's outcome",
  async ({ run, jobs, openAgents, turn }) => {
    for (const message of ["the host has gone", "The job was cancelled.", "The export failed."]) {
      const job = await run(numbers(2), { worker: () => Promise.reject(new Error(message)) });
      assert.deepEqual([counts(job), job.failedItemErrors[0].lastError], [["completed", 0, 2, 0, 0], message]);
    }
    const delegated = run(numbers(1), { worker: openAgents() });
    (await turn(0)).fail(new Error("the host has gone"));
    assert.deepEqual(counts(await delegated), ["completed", 0, 1, 0, 0]);

    const stopped = await run("id\nThe export failed.\nb\n", {
      idColumn: "id",
      maxConcurrency: 1,
      worker: ({ stop }) => (stop(), {}),
    });
    await jobs.exportCsv(stopped.jobId);
    assert.equal((await jobs.get(stopped.jobId)).jobError, "The worker of item The export failed. stopped the job.");
  },
);
