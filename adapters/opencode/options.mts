// The plugin's options, which a user sets in opencode's config, and their validation.
import type { CellRuntimeOptions, ExecSettings, OwnerOptions, ToolboxOptions, WorkspaceOptions } from "../../index.js";

export interface PluginOptions
  extends
    CellRuntimeOptions,
    ExecSettings,
    Pick<ToolboxOptions, "show" | "stateDir" | "agents" | "agentHooks">,
    Pick<OwnerOptions, "maxReplyBytes" | "maxReplyLines">,
    Pick<WorkspaceOptions, "environments"> {
  /** Restricts commands and file tools beyond the user's rules. Default: `full-access`, like opencode's own tools. */
  sandbox?: WorkspaceOptions["sandbox"];
  /** Whether scripts can call the user's MCP servers. Default: true. */
  mcp?: boolean;
}

const NAMES = Object.keys({
  show: 0,
  agents: 0,
  environments: 0,
  sandbox: 0,
  mcp: 0,
  stateDir: 0,
  maxReplyBytes: 0,
  maxReplyLines: 0,
  tools: 0,
  agentHooks: 0,
  engine: 0,
  maxHeapBytes: 0,
  maxCpuTimeMs: 0,
  maxSourceBytes: 0,
  maxStoredBytes: 0,
  maxOpenToolCalls: 0,
  maxToolInputBytes: 0,
  maxTimers: 0,
  maxLiveCells: 0,
  maxHeldBytes: 0,
  maxYieldTimeMs: 0,
  forgiving: 0,
  bashShell: 0,
  bashEnv: 0,
  login: 0,
  allowOutsideWorkspacePaths: 0,
  strictCapture: 0,
  guard: 0,
  maxHandles: 0,
  resultTtlMs: 0,
  maxArtifactBytes: 0,
  maxTotalArtifactBytes: 0,
} satisfies Record<keyof PluginOptions, 0>);

/** Refuses unknown options. Checks only the values that the addon is not given at the start, and so cannot check. */
export function checkOptions(options: PluginOptions): void {
  const unknown = Object.keys(options).find((name) => !NAMES.includes(name));
  if (unknown) throw new Error(`Unknown option "${unknown}". The options are: ${NAMES.join(", ")}`);
  if (typeof (options.mcp ?? true) !== "boolean") throw new Error("mcp must be true or false");
  for (const name of ["maxReplyBytes", "maxReplyLines"] as const) {
    const value = options[name] ?? 1;
    if (typeof value !== "number" || value <= 0) throw new Error(`${name} must be a number above 0`);
  }
}
