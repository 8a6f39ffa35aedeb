#!/usr/bin/env node
// The `agent-tack` command. It exits with 0 on success, 1 on a failure and 2 on a wrong command line.
import { manifest, UsageError } from "./commands/common.mjs";

const HELP = `Usage: agent-tack COMMAND [--help] | --version

  mcp    serve the toolbox to an MCP client, over standard input and output
  run    run a script in a cell, with the toolbox on the current folder
  jobs   list and export CSV jobs`;

// Loaded on demand, so that only `mcp` pays for the MCP library.
const commands = new Map<string, () => Promise<{ help: string; main(args: string[]): Promise<void> }>>([
  ["mcp", () => import("./commands/mcp.mjs")],
  ["run", () => import("./commands/run.mjs")],
  ["jobs", () => import("./commands/jobs.mjs")],
]);

const [name = "", ...args] = process.argv.slice(2);
const command = await commands.get(name)?.();
const help = command?.help ?? HELP;
try {
  if ([name, ...args].some((word) => word === "--help" || word === "-h")) console.log(help);
  else if (name === "--version") console.log(manifest.version);
  else if (command) await command.main(args);
  else throw new UsageError(name ? `There is no command "${name}".` : "Name a command.");
} catch (error) {
  const isMisuse = error instanceof UsageError || `${Object(error).code}`.startsWith("ERR_PARSE_ARGS");
  console.error(`agent-tack: ${Object(error).message}${isMisuse ? `\n\n${help}` : ""}`);
  process.exitCode = isMisuse ? 2 : 1;
}
