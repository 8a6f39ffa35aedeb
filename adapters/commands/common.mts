// What the commands have in common.
import { statSync } from "node:fs";
import { createRequire } from "node:module";
import { resolve } from "node:path";
import { Toolbox, type ToolboxOptions } from "../../index.js";

export const manifest: { name: string; version: string } = createRequire(import.meta.url)("../../package.json");

export class UsageError extends Error {}

const SANDBOXES = ["read-only", "workspace-write", "full-access"] as const;

export const WORKSPACE_HELP = `  --workspace FOLDER   default: the current folder
  --sandbox POLICY     ${SANDBOXES.join(", ")}; default: workspace-write
  --yes                approve whatever is asked for beyond the sandbox`;

export const WORKSPACE_FLAGS = {
  workspace: { type: "string" },
  sandbox: { type: "string" },
  yes: { type: "boolean" },
} as const;

export function workspaceOptions(flags: { workspace?: string; sandbox?: string; yes?: boolean }): ToolboxOptions {
  const workspace = resolve(flags.workspace ?? ".");
  if (!statSync(workspace, { throwIfNoEntry: false })?.isDirectory())
    throw new UsageError(`${workspace} is not a folder.`);
  const sandbox = SANDBOXES.find((name) => name === (flags.sandbox ?? "workspace-write"));
  if (!sandbox) throw new UsageError(`There is no sandbox "${flags.sandbox}".`);
  return { workspace, sandbox, ...(flags.yes && { approve: () => true }) };
}

export function openToolbox(options: ToolboxOptions): Toolbox {
  try {
    return new Toolbox(options);
  } catch (error) {
    throw Object(error).code === "invalid_arguments" ? new UsageError(Object(error).message) : error;
  }
}

/** Aborted by the first SIGINT or SIGTERM, so that a command can clean up. */
export function stopSignal(): AbortSignal {
  const controller = new AbortController();
  for (const name of ["SIGINT", "SIGTERM"]) process.once(name, () => controller.abort());
  return controller.signal;
}
