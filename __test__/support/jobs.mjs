import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { AgentJobs, Agents } from "../../index.js";
import { scriptedHost } from "./agents.mjs";
import { temporaryFolder } from "./processes.mjs";

/**
 * A test with jobs in a new folder. `run(content, options)` runs a job on that file, by default with a worker that
 * returns its row. `openAgents(options)` makes a tree of agents on a scripted host.
 */
export function jobsTest(name, body, timeout = 60_000) {
  test(name, { timeout }, async () => {
    const folder = temporaryFolder();
    const script = scriptedHost();
    const trees = [];
    const path = join(folder, "jobs.db");
    const csvPath = join(folder, "in.csv");
    const jobs = await AgentJobs.open({ path });
    const run = (content, options) => {
      writeFileSync(csvPath, content);
      return jobs.runCsv({ csvPath, instruction: "Do it", worker: ({ row }) => row, ...options });
    };
    const openAgents = (options) => trees[trees.push(new Agents({ host: script.host, ...options })) - 1];
    try {
      await body({ ...script, folder, path, csvPath, jobs, run, openAgents });
    } finally {
      await jobs.close();
      await Promise.all(trees.map((agents) => agents.close()));
    }
  });
}

export const numbers = (count) => `n\n${Array.from({ length: count }, (_, index) => `${index}\n`).join("")}`;
export const counts = (job) => [job.status, job.completedItems, job.failedItems, job.pendingItems, job.runningItems];

/** A job's export, with its id and times replaced by `JOB` and `TIME`. */
export const exported = (job) =>
  readFileSync(job.outputCsvPath, "utf8")
    .replaceAll(job.jobId, "JOB")
    .replaceAll(/\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z/g, "TIME");

/** What a worker agent knows of itself from its prompt. */
export const identity = ({ threadId, text }) => ({
  threadId,
  jobId: text.match(/^Job ID: (.*)$/m)[1],
  itemId: text.match(/^Item ID: (.*)$/m)[1],
});
