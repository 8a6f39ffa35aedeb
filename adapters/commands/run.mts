import { readFile } from "node:fs/promises";
import { parseArgs } from "node:util";
import { Toolbox } from "../../index.js";
import { UsageError, WORKSPACE_FLAGS, WORKSPACE_HELP, workspaceOptions } from "./arguments.mjs";

export const help = `Usage: agent-tack run FILE [options]

Runs FILE in a cell, and prints its output when it ends. Images and audio are printed as data URLs.

${WORKSPACE_HELP}`;

export async function main(args: string[]): Promise<void> {
  const { values, positionals } = parseArgs({ args, options: WORKSPACE_FLAGS, allowPositionals: true });
  if (positionals.length !== 1) throw new UsageError("Name one file.");
  const source = await readFile(positionals[0], "utf8");
  await using toolbox = new Toolbox(workspaceOptions(values));
  const { items, errorText } = await toolbox.run(source, { owner: "run" });
  for (const item of items) {
    console.log(item.type === "input_text" ? item.text : item.type === "input_image" ? item.imageUrl : item.audioUrl);
  }
  if (errorText !== undefined) throw new Error(errorText);
}
