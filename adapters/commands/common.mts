// What the commands have in common.
import { statSync } from "node:fs";
import { createRequire } from "node:module";
import { resolve } from "node:path";
import type { parseArgs } from "node:util";
import { Toolbox, type ToolboxOptions } from "../../index.js";

export const manifest: { name: string; version: string } = createRequire(import.meta.url)("../../package.json");

export class UsageError extends Error {}

const SANDBOXES = ["read-only", "workspace-write", "full-access"] as const;

export const WORKSPACE_HELP = `  --workspace FOLDER   default: the current folder
  --sandbox POLICY     ${SANDBOXES.join(", ")}; default: workspace-write
  --allow-host HOST    reach this host with no question, such as *.example.com or localhost:5432
  --readable PATH      also read this path
  --writable PATH      also write this path
  --hide GLOB          hide these files, such as "*.pem"
  --pass-env NAME      pass on this variable although it looks like a secret
                       (each of these five can be repeated)
  --network            open the whole network, and every local service
  --yes                approve whatever is asked for beyond the sandbox`;

export const WORKSPACE_FLAGS = {
  workspace: { type: "string" },
  sandbox: { type: "string" },
  "allow-host": { type: "string", multiple: true },
  readable: { type: "string", multiple: true },
  writable: { type: "string", multiple: true },
  hide: { type: "string", multiple: true },
  "pass-env": { type: "string", multiple: true },
  network: { type: "boolean" },
  yes: { type: "boolean" },
} as const;

type WorkspaceFlags = ReturnType<typeof parseArgs<{ options: typeof WORKSPACE_FLAGS }>>["values"];

export function workspaceOptions(flags: WorkspaceFlags): ToolboxOptions {
  const workspace = resolve(flags.workspace ?? ".");
  if (!statSync(workspace, { throwIfNoEntry: false })?.isDirectory())
    throw new UsageError(`${workspace} is not a folder.`);
  const base = SANDBOXES.find((name) => name === (flags.sandbox ?? "workspace-write"));
  if (!base) throw new UsageError(`There is no sandbox "${flags.sandbox}".`);
  const sandbox = {
    base,
    // No host has a comma in it, so a list can also be given at once.
    allowedHosts: flags["allow-host"]?.flatMap((hosts) => hosts.split(",")),
    readableRoots: flags.readable,
    writableRoots: flags.writable,
    hide: flags.hide,
    passEnv: flags["pass-env"]?.flatMap((names) => names.split(",")),
    network: flags.network,
  };
  return { workspace, sandbox, ...(flags.yes && { approve: () => true }) };
}

export function openToolbox(options: ConstructorParameters<typeof Toolbox>[0]): Toolbox {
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
