// What the commands' command lines have in common.
import { statSync } from "node:fs";
import { resolve } from "node:path";
import type { ToolboxOptions } from "../../index.js";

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
