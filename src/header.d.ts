/* Written by `npm run build` from src/ and crates/core. Do not edit. */
/// <reference lib="esnext.disposable" />

// The types that hold functions, signals or our own classes come first. Those of plain data are derived from the core.

export interface Abortable {
  signal?: AbortSignal;
}

/** The second argument of a cell's callbacks. */
export interface CellContext {
  /** Aborted if the cell ends while this call is open. */
  readonly signal: AbortSignal;
  cellId: string;
  /** What `execute` was given. */
  toolCallId?: string;
}

export interface ToolContext extends CellContext {
  /** `tool-1`, `tool-2`, … in each cell. */
  callId: string;
  /** As it was registered, not as the script spells it. */
  name: string;
  namespace?: string;
  /** The conversation, when the cell runs in a `Toolbox`. */
  owner?: string;
}

/**
 * Gets the script's input, which nothing has validated, and returns anything that JSON can hold.
 * The script's call rejects with the message of what this throws.
 */
// Taken from a method, so that a tool may declare the input that it expects.
export type ToolFunction = { run(input: unknown, context: ToolContext): unknown }["run"];

export type Tools = Record<string, ToolFunction | ToolDefinition>;

/** A tool with what a model needs to know about it. */
export interface ToolDefinition extends ToolDescription {
  run: ToolFunction;
}

export interface CellRuntimeOptions extends CellSettings {
  /** What scripts can call as `tools.name(input)`. */
  tools?: Tools;
}

export interface CellSignals {
  /** Terminates the cell. */
  signal?: AbortSignal;
  /** Makes the call yield now. The cell goes on. */
  interrupt?: AbortSignal;
}

export interface ExecuteOptions extends ScriptOptions, YieldOptions, CellSignals {
  /** This cell's own tools, in place of the session's. */
  tools?: Tools;
  /** Gets what the script passes to `notify()`, at once. */
  onNotify?: (text: string, context: CellContext) => unknown;
  /** Called once, last, when the cell's final response is delivered or the session closes. */
  onClosed?: (cellId: string) => unknown;
}

export interface WaitOptions extends YieldOptions, CellSignals {
  cellId: string;
}

export interface CellCallOptions extends CellSignals {
  /** The id of the model's call, passed on to the tools that its cell calls. */
  callId?: string;
}

export type TextItem = Extract<OutputItem, { type: "input_text" }>;
export type ImageItem = Extract<OutputItem, { type: "input_image" }>;
export type AudioItem = Extract<OutputItem, { type: "input_audio" }>;

export interface StateOptions {
  /** Where artifacts and jobs go. Default: `agent-tack` in `$XDG_STATE_HOME` or `~/.local/state`. */
  stateDir?: string;
}

export interface ExecSessionsOptions extends StateOptions {
  /** With a path, commands start inside that folder and are not confined. */
  workspace: string | Workspace;
  /** Names the folder of this owner's artifacts, so that they can be read after a restart. Default: a random id. */
  owner?: string;
}

export interface ExecSettings extends CommandOptions {
  /** Replaces the guard against dangerous commands. It returns a reason to refuse one. `false` turns it off. */
  guard?: false | ((command: GuardedCommand) => MaybePromise<string | undefined>);
}

export interface CellRuntime extends AsyncDisposable {}
export interface ExecSessions extends AsyncDisposable {}
export interface CapturedProcess extends AsyncDisposable {}
export interface Workspace extends AsyncDisposable {}

export type MaybePromise<T> = T | Promise<T>;

export type Sandbox = "read-only" | "workspace-write" | "full-access" | SandboxSettings;
export type FileKind = "file" | "directory" | "symlink" | "other";

/** `true` is `once`. Anything else that is not listed denies, and so does a throw. */
export type Approval =
  | boolean
  | "deny"
  | "once"
  | "turn"
  | "session"
  /** Grants part of a `permissions` request. */
  | { permissions: Permissions; scope?: "turn" | "session" }
  /** Allows a `grep`, but not in these absolute paths. `*` is any text, `?` any character, and a leading `!` undoes earlier patterns. */
  | { hide: string[] };

export type Approve = (request: ApprovalRequest, context: { readonly signal: AbortSignal }) => MaybePromise<Approval>;

export interface WorkspaceOptions extends WorkspaceSettings {
  /** Asks the user. Without it, whatever needs approval is refused. */
  approve?: Approve;
}

/** What every file call takes. An option that a call has no use for is ignored. */
export interface FileOptions extends FileAccess, TreeOptions, Omit<GrepRequest, "pattern"> {
  /** Ends the wait. A write that has begun still completes. */
  signal?: AbortSignal;
}

export interface PromptGate extends AsyncDisposable {}

/** A gate's defaults, which each dispatch can override. */
export interface GateSettings {
  /** Sends one prompt. A result with an `error` is a failure. */
  send?(sessionId: string, input: unknown, context: { readonly signal: AbortSignal }): unknown;
  /** `true`, `"busy"`, `"retry"` and `"running"` block, also as a `type`. A failure or a hang does not. */
  status?(
    sessionId: string,
    context: { readonly signal: AbortSignal },
  ): MaybePromise<boolean | string | { type: string } | undefined>;
  /** The newest `limit` messages, oldest first, each as `{ info, parts }`. A failure or a hang does not block. */
  history?(sessionId: string, context: { limit: number; readonly signal: AbortSignal }): MaybePromise<unknown>;
  /** `defer` neither waits in the queue nor jumps it. Default: `enqueue`. */
  queueBehavior?: "enqueue" | "defer";
  /** `false` makes one attempt, whatever is queued. */
  queue?: boolean;
  /** `false` sends even to a busy session. */
  checkStatus?: boolean;
  /** `false` skips the history. */
  checkToolState?: boolean;
  /** The pause before the checks. Default: 150. */
  settleMs?: number;
  /** How long the reservation lasts after a send, when no event says more. Default: 2,000. */
  postDispatchHoldMs?: number;
  /** Default: 30,000. 0 means none. */
  dispatchTimeoutMs?: number;
  /** Default: 5,000. */
  historyTimeoutMs?: number;
  /** Default: 250. */
  queueRetryMs?: number;
  /** How long a repeat of a sent prompt is dropped. Default: 15,000, or 0 if the hold is 0. */
  semanticDedupeHoldMs?: number;
  /** How long an idle session's unchanged history can block. Default: 10,000. */
  staleHistoryMs?: number;
  /** With events: how long an accepted prompt has to start a turn. Default: 15,000. */
  turnStartTimeoutMs?: number;
}

export interface PromptGateOptions extends GateSettings {
  /** The host will call `notify`. Without this, the gate finds out at the first call. */
  events?: boolean;
}

export interface DispatchOptions extends GateSettings {
  sessionId: string;
  /** Who is sending. It labels the reservation. */
  source: string;
  /** Passed to `send` untouched. */
  input?: unknown;
  /** Makes the input right before the send. Returning `undefined` withdraws the prompt. */
  prepare?(): unknown;
  /** Prompts with one key are one prompt. Default: the source and the input. */
  dedupeKey?: string;
  /** Gets the final outcome, exactly once. */
  onSettled?(result: DispatchResult, delivery: { mayHaveArrived: boolean }): unknown;
  /** Cancels a prompt that has not been sent. */
  signal?: AbortSignal;
}

export type DispatchResult =
  | { status: "dispatched"; response: unknown }
  /** Position 0: it repeats a prompt that is being sent, or was just sent. */
  | { status: "queued"; queuedBy: string; position: number }
  | { status: "reserved"; reservedBy: string }
  | { status: "failed"; error: unknown; dispatchAttempted: boolean }
  /** The session is busy, and the prompt was not queued. */
  | { status: "active" }
  /** There is nothing to send with. */
  | { status: "unavailable" };

export interface ReleaseOptions {
  /** Default: the `source` argument. */
  reservedBy?: string | readonly string[];
  /** Must end in `:`. */
  reservedByPrefix?: string | readonly string[];
}

export interface Toolbox extends AsyncDisposable {}
export interface Agents extends AsyncDisposable {}
export interface AgentJobs extends AsyncDisposable {}

export interface ToolboxOptions extends StateOptions {
  /** A folder, or a `Workspace` with its own sandbox and approvals. */
  workspace: string | Workspace;
  /** For a folder. Default: `workspace-write`. */
  sandbox?: Sandbox;
  /** For a folder. Without it, whatever the sandbox does not allow is refused. */
  approve?: Approve;
  /**
   * The tools to offer a model. Default: `exec`, `wait`, `exec_command`, `write_stdin` and, with an `agentHost`,
   * `spawn_agent`, `wait_agent` and `spawn_agents_on_csv`. Cells reach all of them.
   */
  show?: string[];
  /** Is asked before a script uses a tool, yours included, and before any call starts agents. Only `true` allows it. */
  permit?: (use: ToolUse, context: { readonly signal: AbortSignal }) => MaybePromise<boolean>;
  /** Hears what each conversation does: its calls, their output, its patches and its approvals. */
  onEvent?: (event: ConversationEvent) => unknown;
  /** Adds the tools for subagents and CSV jobs. Pass a child's calls on with its thread's id as the `owner`. */
  agentHost?: AgentHost;
  /** The settings of each conversation's tree of agents. */
  agents?: AgentSettings;
  agentHooks?: AgentHooks;
  /** Wakes an idle owner when a command, subagent or job has finished: the gate's `send` gets an `AgentMail`. */
  gate?: PromptGate;
}

export interface OwnerOptions extends ReplyOptions {
  /** The conversation. It has cells, stored values, commands, artifacts and approvals of its own. */
  owner: string;
  /** With a `callId`: gets the latest output, count of rows or `notify()`, at most twice a second. */
  onProgress?: (text: string) => unknown;
}

export interface AgentsOptions {
  host: AgentHost;
  /** What children inherit from the top agent. */
  root?: AgentProfile;
  /** Wakes the idle root with its mail: the gate's `send` gets an `AgentMail`. Without one, mail waits to be taken. */
  gate?: PromptGate;
  hooks?: AgentHooks;
  /** Gets children's requests for approval, and what is passed to `surface`. */
  onEvent?: (event: AgentEvent) => unknown;
}

export interface AgentCaller extends Abortable {
  /** The calling agent. Default: the root. */
  from?: string;
}

/** What really runs a model's turns. A call that throws or hangs costs one agent an error, and frees its slot. */
export interface AgentHost {
  /** Makes a thread for a child, and returns its id. */
  create(
    agent: AgentInfo & NewAgentThread,
    context: { readonly signal: AbortSignal },
  ): MaybePromise<string | { threadId: string; transcriptPath?: string }>;
  /** Runs one turn, and returns its final answer. */
  prompt(
    turn: AgentInfo & AgentPrompt & { threadId: string },
    context: { readonly signal: AbortSignal },
  ): MaybePromise<string | { text: string; encrypted?: string }>;
  /** Ends a turn that was interrupted or has failed. */
  abort?(agent: AgentInfo & { threadId: string }): unknown;
  /** Returns a thread's conversation. What a forked child may see of it comes back to `create` as `history`. */
  fork?(parent: { threadId: string }, context: { readonly signal: AbortSignal }): MaybePromise<HistoryItem[]>;
}

/** Other fields are kept. */
export interface HistoryItem {
  role?: string;
  /** Default: `message`. Nothing else is inherited. */
  type?: string;
  /** Of an assistant message. Default: `final_answer`. Nothing else is inherited. */
  phase?: string;
  text?: string;
}

export interface AgentInfo extends AgentIdentity {
  status: "pending_init" | "running" | "interrupted" | "completed" | "errored" | "shutdown";
  /** When completed. */
  text?: string;
  /** When errored. */
  error?: string;
}

export interface AgentEvent {
  /** `approval_request`, or the type of what was surfaced. */
  type: string;
  agentId: string;
  path: string;
  approvalId?: string;
  request?: unknown;
  text?: string;
}

export type HookFunction = (
  input: HookInput,
) => MaybePromise<{ decision?: "block"; reason?: string; hookSpecificOutput?: { additionalContext?: string } } | void>;

/** A `matcher` is a regular expression for the whole agent type. */
export type AgentHooks = Partial<
  Record<HookInput["hook_event_name"], HookFunction | { matcher?: string; run: HookFunction }[]>
>;

/** Returns a JSON object. Calling `stop` keeps that result and starts no more workers. */
export type JobWorker = (task: JobTask & { readonly signal: AbortSignal; stop(): void }) => MaybePromise<object>;

export interface AgentJobsOptions extends StateOptions {
  /** The SQLite database, which is made if it is missing. Default: `jobs.db` in the state folder. */
  path?: string;
}

export interface JobRunOptions extends Pick<CsvJobOptions, "background"> {
  worker: JobWorker | Agents;
  /** Called about five times a second, and at the end. */
  onProgress?: (job: Job) => unknown;
  /** Cancels the job, until this call resolves. */
  signal?: AbortSignal;
}

export interface JobReport extends JobResult {
  /** The thread that is reporting, as the host knows it and not as the model says. */
  threadId: string;
}

/** What calls on one job take. An option that a call has no use for is ignored. */
export interface JobOptions extends ItemRange {
  /** For `exportCsv`. Default: the job's own. */
  outputCsvPath?: string;
  /** Ends the wait, and not the job. */
  signal?: AbortSignal;
}
