/* Written by `npm run build` from src/ and crates/core. Do not edit. */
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

export type Sandbox = "read-only" | "workspace-write" | "full-access" | SandboxRoots;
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
export type JobWorker = (task: {
  jobId: string;
  itemId: string;
  rowIndex: number;
  row: Record<string, string>;
  instruction: string;
  readonly signal: AbortSignal;
  stop(): void;
}) => MaybePromise<object>;
