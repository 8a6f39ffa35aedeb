import { existsSync } from "node:fs";
import { parseArgs } from "node:util";
import { AgentJobs, type Job } from "../../index.js";
import { UsageError } from "./common.mjs";

export const help = `Usage: agent-tack jobs [options]                    list the jobs, newest first
       agent-tack jobs export ID [FILE] [options]   write a job's results, and print where

  --database FILE   default: jobs.db in the state folder
  --json            list as JSON`;

function line({ jobId, status, active, completedItems, failedItems, totalItems, csvPath }: Job): string {
  const state = status === "running" && !active ? "interrupted" : status;
  return `${jobId}  ${state.padEnd(11)}  ${completedItems} of ${totalItems} done, ${failedItems} failed  ${csvPath}`;
}

export async function main(args: string[]): Promise<void> {
  const options = { database: { type: "string" }, json: { type: "boolean" } } as const;
  const { values, positionals } = parseArgs({ args, options, allowPositionals: true });
  const [action, id, outputCsvPath, extra] = positionals;
  if (action && (action !== "export" || !id || extra)) throw new UsageError(`"${positionals.join(" ")}" is no action.`);
  if (values.database && !existsSync(values.database)) throw new Error(`${values.database} does not exist.`);

  await using jobs = await AgentJobs.open({ path: values.database });
  const all = await jobs.list();
  if (action) {
    // An export's file name has only the start of its job's id.
    const found = all.filter(({ jobId }) => jobId.startsWith(id));
    return console.log(await jobs.exportCsv(found.length === 1 ? found[0].jobId : id, { outputCsvPath }));
  }
  const none = `There are no jobs in ${values.database ?? "the default database. --database names another"}.`;
  console.log(values.json ? JSON.stringify(all, null, 2) : all.map(line).join("\n") || none);
}
