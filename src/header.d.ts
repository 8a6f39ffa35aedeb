/* Written by `npm run build` from src/. Do not edit. */
/// <reference lib="esnext.disposable" />

export type Engine = "v8" | "quickjs";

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

export interface CellResponse {
  /** `yielded`: still running. `pending`: frozen after a step. `missing`: no such cell, or its end was already delivered. */
  status: "result" | "yielded" | "terminated" | "missing" | "pending";
  cellId: string;
  /** What the script emitted since the last response. */
  items: (TextItem | ImageItem | AudioItem)[];
  /** Why the cell failed, or is missing. */
  errorText?: string;
  /** In a result: how many milliseconds it had waited to be collected. */
  resultBufferedFor?: number;
  /** In a result: the calls that were cancelled because the script ended without waiting for them. */
  openToolCalls?: OpenToolCall[];
  /** In a result without an error: why the first promise that nothing awaited or caught was rejected. */
  unhandledRejection?: string;
  /** When pending: the calls that this step made, in order. */
  pendingToolCallIds?: string[];
}

export interface OpenToolCall {
  callId: string;
  name: string;
}

/** What a model is told in answer to its call. */
export interface ModelReply {
  items: (TextItem | ImageItem | AudioItem)[];
  isError: boolean;
}

export interface TextItem {
  type: "input_text";
  text: string;
}

export interface ImageItem {
  type: "input_image";
  /** A `data:` URL. */
  imageUrl: string;
  detail: "auto" | "low" | "high" | "original";
}

export interface AudioItem {
  type: "input_audio";
  /** A `data:` URL. */
  audioUrl: string;
}

export interface CellRuntime extends AsyncDisposable {}
export interface ExecSessions extends AsyncDisposable {}
export interface CapturedProcess extends AsyncDisposable {}
export interface Workspace extends AsyncDisposable {}

export type MaybePromise<T> = T | Promise<T>;

/** A command's whole output, for `readArtifact` and `searchArtifact`. It is not a file in the workspace. */
export interface Artifact {
  path: string;
  sizeBytes: number;
}

export interface ArtifactPage {
  text: string;
  offset: number;
  nextOffset: number;
  sizeBytes: number;
}

export interface ExecResult {
  /** `completed` with any exit code. `error`: the output or the clean-up is in doubt. */
  status: "running" | "completed" | "killed" | "error";
  /** Since the last result. */
  output: string;
  /** Only while running. */
  sessionId?: string;
  /** Only while running. */
  polling?: Polling;
  exitCode?: number;
  /** The signal that ended it, such as `SIGSEGV`. */
  signal?: string;
  outputOmittedBytes?: number;
  /** When output was omitted, or is still coming from processes that it left running. */
  artifact?: Artifact;
  /** How many processes it left running. They end when the sessions close. */
  backgroundProcesses?: number;
  note?: string;
  error?: string;
  screen?: string;
}

export interface Polling {
  elapsedMs: number;
  outputIdleMs: number;
  consecutiveEmptyReadouts: number;
  /** The shell has exited, and the last output is being awaited. */
  exitObserved: boolean;
  state: "waiting" | "needs_diagnosis";
  terminalResultTtlMs: number;
  advisory?: string;
}

export interface BashResult {
  status: "success" | "running" | "error";
  /** The output. JSON while running, and for an error that ran nothing. */
  content: string;
  metadata: {
    status?: BackgroundSnapshot["status"] | "stopped";
    sessionId?: string;
    /** -1 after a signal. */
    exitCode?: number;
    cwd?: string;
    backgroundProcesses?: number;
    note?: string;
  };
  errorCode?: string;
  /** `content` is the two ends of an output of over 12,000 characters. */
  truncated: boolean;
  originalBytes?: number;
  visibleBytes?: number;
  artifact?: Artifact;
}

export interface BackgroundSnapshot {
  status: "running" | "completed" | "failed" | "timeout" | "missing";
  sessionId: string;
  command: string;
  shell: string | null;
  cwd: string;
  /** Only while running. */
  elapsedSeconds?: number;
  exitCode?: number;
  /** So far. Past 12,000 characters, its two ends. */
  output: string;
  artifact?: Artifact;
  note?: string;
}

export interface ParsedCommand {
  /** A wrapper, such as `env` or `bash -c`, comes before what it runs. */
  commands: {
    /** Quoting is removed; expansions stay as written. */
    argv: string[];
    /** As it was written, with its assignments and redirections. Of a wrapped command, its words. */
    source: string;
  }[];
  /** The line does not parse, or what it runs is only known at run time, as with `$CMD` or after `PATH=…;`. Judge it as a whole. */
  opaque: boolean;
}

export type Sandbox = "read-only" | "workspace-write" | "full-access" | SandboxRoots;
export type FileKind = "file" | "directory" | "symlink" | "other";

export interface Permissions {
  fileSystem?: { read?: string[]; write?: string[] };
  network?: { enabled?: boolean };
}

export interface ApprovalRequest extends Partial<ParsedCommand> {
  kind: "command" | "patch" | "read" | "write" | "list" | "glob" | "grep" | "permissions";
  environmentId: string;
  callId?: string;
  /** The conversation, when the call came through a `Toolbox`. */
  owner?: string;
  /** False only under the policy `always`. For a command, true means that it would run unconfined. */
  beyondSandbox: boolean;
  reason?: string;
  /** The environment's folder. */
  root: string;
  cwd: string;
  /** Absolute, with links resolved, and spelled as on the disk. For a command: those that it visibly names. */
  paths: string[];
  /** Those of `paths` that the caller wrote otherwise, such as through a link. */
  spellings: { written: string; path: string }[];
  /** The file system there ignores letter case or Unicode normalisation, so a rule that forbids a name must do the same. */
  foldsNames?: boolean;
  /** Of a command's `paths`: those after `cat` or `<`. */
  reads?: string[];
  /** Of a command's `paths`: those after `>`. */
  writes?: string[];
  /** The line names over 1,024 paths, so these lists are not whole. */
  hasMorePaths?: boolean;
  /** The command can be sent text that this request does not show. */
  openInput?: boolean;
  command?: string;
  patch?: string;
  /** The first 10,000 lines of `patch` as a unified diff, to show. Its line numbers mean nothing. */
  diff?: string;
  pattern?: string;
  permissions?: Permissions;
}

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

export interface PolicyOptions {
  directory: string;
  /** The top of the repository, which belongs to the project too. */
  worktree?: string;
  /** Rules spell every file from the worktree. By default they spell the project's from `directory`, and others in full. */
  pathsFromWorktree?: boolean;
  /** Default: `bash`. */
  shellPermission?: string;
  /** Default: `task`. */
  subagentPermission?: string;
}

/** The last rule that matches decides. In both texts, `*` is any text and `?` any character. */
export interface PolicyRule {
  permission: string;
  pattern: string;
  action: "allow" | "ask" | "deny";
}

export interface PolicyCaller {
  rules: PolicyRule[];
  /** The call is for an SSH environment. */
  isRemote?: boolean;
  isReadOnly?: boolean;
  /** For a subagent: those from `childRights`. */
  rootRules?: PolicyRule[];
}

export interface PolicyQuestion {
  subject: "folder" | "command" | "files" | "search" | "tool" | "subagent" | "unchecked_command" | "beyond_sandbox";
  permission: string;
  /** The rules, or the user, must allow every one of these. */
  patterns: string[];
  /** What the answer "always" allows from then on. */
  always: string[];
  /** The files or folders to show. */
  paths: string[];
  reason?: string;
  /** A rule for all permissions allows this, and that is not enough. */
  mustAsk: boolean;
}

export interface PolicyReview {
  questions: PolicyQuestion[];
  /** For a `grep`: answer `approve` with `{ hide }`. */
  hide?: string[];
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

export interface ToolUse {
  tool: string;
  owner: string;
  callId?: string;
  /** When the question is about starting agents: what they will be. */
  child?: { agentType: string; readOnly: boolean };
}

export interface Toolbox extends AsyncDisposable {}
export interface Agents extends AsyncDisposable {}
export interface AgentJobs extends AsyncDisposable {}

/** What really runs a model's turns. A call that throws or hangs costs one agent an error, and frees its slot. */
export interface AgentHost {
  /** Makes a thread for a child, and returns its id. */
  create(
    agent: AgentInfo & {
      parentThreadId: string;
      /** It works on a row of a CSV job, and needs the tool to report with. */
      worker: boolean;
      instructions: string;
      settings: Record<string, unknown>;
      history?: HistoryItem[];
    },
    context: { readonly signal: AbortSignal },
  ): MaybePromise<string | { threadId: string; transcriptPath?: string }>;
  /** Runs one turn, and returns its final answer. `text` is `context`, from hooks, and `messages` as one user message. */
  prompt(
    turn: AgentInfo & AgentMail & { threadId: string; context: string[] },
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

export interface AgentSettings {
  /** With none, any model and effort is passed on to the host. */
  models?: { id: string; description?: string; efforts?: string[]; defaultEffort?: string; hidden?: boolean }[];
  /** These shadow `default`, `explorer` and `worker`. A role's model and effort cannot be overridden. */
  roles?: Record<
    string,
    { description?: string; instructions?: string; model?: string; reasoningEffort?: string; readOnly?: boolean }
  >;
  /** Running turns in the whole tree, the root's included. Default: 8. */
  maxThreads?: number;
  /** Levels below the root. Default: 2. */
  maxDepth?: number;
  /** For `create`, `fork` and each hook. Default: 30,000. */
  hostTimeoutMs?: number;
  /** Default: 2 hours. */
  turnTimeoutMs?: number;
}

export interface AgentProfile {
  /** Also the session that the gate wakes. Default: `root`. */
  threadId?: string;
  transcriptPath?: string;
  model?: string;
  reasoningEffort?: string;
  instructions?: string;
  skillInstructions?: string;
  includeSkillInstructions?: boolean;
  readOnly?: boolean;
  /** Such as `cwd`, `approvalPolicy`, `sandbox` and `environments`. A read-only child's `sandbox` is `read-only`. */
  settings?: Record<string, unknown>;
}

export interface AgentInfo {
  agentId: string;
  path: string;
  threadId?: string;
  agentType: string;
  model?: string;
  reasoningEffort?: string;
  readOnly: boolean;
  status: "pending_init" | "running" | "interrupted" | "completed" | "errored" | "shutdown";
  /** When completed. */
  text?: string;
  /** When errored. */
  error?: string;
}

export interface AgentMessage {
  type: "agent_message";
  author: string;
  recipient: string;
  content: ({ type: "text"; text: string } | { type: "encrypted"; payload: string })[];
  /** In the outcome of a child's turn. */
  status?: "completed" | "errored";
  /** In a toolbox's notice, whose author is `runtime`: the id of the cell, command or job that has finished. */
  subject?: string;
}

export interface AgentMail {
  messages: AgentMessage[];
  /** The same, for a host that has only user messages. */
  text: string;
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

export interface HookInput {
  hook_event_name: keyof AgentHooks;
  agent_id: string;
  agent_type: string;
  /** The parent's thread and transcript. */
  session_id: string | null;
  transcript_path: string | null;
  agent_transcript_path: string | null;
  prompt?: string;
  last_assistant_message?: string;
  stop_hook_active?: boolean;
}

export type HookFunction = (
  input: HookInput,
) => MaybePromise<{ decision?: "block"; reason?: string; hookSpecificOutput?: { additionalContext?: string } } | void>;

/** A `matcher` is a regular expression for the whole agent type. */
export type AgentHooks = Partial<
  Record<
    "SubagentStart" | "UserPromptSubmit" | "SubagentStop",
    HookFunction | { matcher?: string; run: HookFunction }[]
  >
>;

/** Returns a JSON object. Calling `stop` keeps that result and starts no more workers. */
export type JobWorker = (task: {
  jobId: string;
  itemId: string;
  rowIndex: number;
  row: Record<string, string>;
  instruction: string;
  readonly signal: AbortSignal;
  stop(): void;
}) => MaybePromise<object>;

export interface Job {
  jobId: string;
  status: "pending" | "running" | "completed" | "failed" | "cancelled";
  /** A live process is working on it. A running job that is not active was interrupted, and can be resumed. */
  active: boolean;
  csvPath: string;
  outputCsvPath: string;
  totalItems: number;
  pendingItems: number;
  runningItems: number;
  completedItems: number;
  failedItems: number;
  /** Why it stopped, or why its results could not be exported. */
  jobError: string | null;
  /** The first five. */
  failedItemErrors: { itemId: string; sourceId: string | null; lastError: string | null }[] | null;
  createdAt: string;
}

export interface JobItem {
  itemId: string;
  rowIndex: number;
  sourceId: string | null;
  row: Record<string, string>;
  status: "pending" | "running" | "completed" | "failed";
  attemptCount: number;
  lastError: string | null;
  result: Record<string, unknown> | null;
  reportedAt: string | null;
  completedAt: string | null;
}
