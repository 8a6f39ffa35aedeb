import { randomUUID } from "node:crypto";
import { readFile } from "node:fs/promises";
import { parseArgs } from "node:util";
import { UsageError, WORKSPACE_FLAGS, WORKSPACE_HELP, openToolbox, stopSignal, workspaceOptions } from "./common.mjs";

export const help = `Usage: agent-tack run FILE [options]

Runs FILE in a cell, and prints its output when it ends. Images and audio are printed as data URLs.
Its commands end with it, and exec_command waits only 10 s for one unless it is given yield_time_ms.

${WORKSPACE_HELP}`;

export async function main(args: string[]): Promise<void> {
  const { values, positionals } = parseArgs({ args, options: WORKSPACE_FLAGS, allowPositionals: true });
  if (positionals.length !== 1) throw new UsageError("Name one file.");
  const source = await readFile(positionals[0], "utf8");
  await using toolbox = openToolbox(workspaceOptions(values));
  const owner = randomUUID();
  const signal = stopSignal();
  const { status, items, errorText, unhandledRejection } = await toolbox.run(source, { owner, signal });
  await toolbox.delete(owner);
  for (const item of items) {
    console.log(item.type === "input_text" ? item.text : item.type === "input_image" ? item.imageUrl : item.audioUrl);
  }
  if (errorText !== undefined || status !== "result") throw new Error(errorText ?? "The script was stopped.");
  if (unhandledRejection !== undefined) throw new Error(`Unhandled rejection: ${unhandledRejection}`);
}
