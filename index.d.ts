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

/** CSV jobs that survive a crash: one worker for each row, and every result stored before it is acknowledged. */
export declare class AgentJobs {
  /** Rejects with `database`, and leaves the file as it is, if that is damaged or from a newer version. */
  static open(options?: AgentJobsOptions): Promise<AgentJobs>
  /** Stores a job, runs it and exports its results. A file that is not sound is refused with `invalid_csv`, before any worker starts. */
  runCsv(options: CsvJobOptions & JobRunOptions): Promise<Job>
  /** Goes on with a job that was interrupted or cancelled, or joins one that another process is running. */
  resume(jobId: string, options: JobRunOptions): Promise<Job>
  /** A worker agent's `report_agent_job_result`. Only the item's own thread is accepted, and only once. */
  report(report: JobReport): Promise<JobVerdict>
  /** Newest first. */
  list(): Promise<Array<Job>>
  get(jobId: string, options?: JobOptions): Promise<Job>
  /** Waits for a job that runs in the background of this process. */
  wait(jobId: string, options?: JobOptions): Promise<Job>
  /** Stops its workers, in whichever process. Their items become pending again, and the job can be resumed. */
  cancel(jobId: string, options?: JobOptions): Promise<Job>
  items(jobId: string, options?: JobOptions): Promise<Array<JobItem>>
  /** Writes the results as they are now, and resolves with the path. */
  exportCsv(jobId: string, options?: JobOptions): Promise<string>
  /** Stops the jobs that run in this process. They can be resumed. */
  close(): Promise<void>
}

/** One tree of agents. An agent is named by its id, its path or its thread's id. */
export declare class Agents {
  constructor(options: AgentsOptions & AgentSettings)
  /**
   * Starts a child, and does not wait for its turn. Rejects with `agent_limit` when the tree is full.
   * `signal` ends the wait for its thread, and not the child.
   */
  spawn(options: SpawnAgentOptions & AgentCaller): Promise<AgentInfo>
  /**
   * Runs an internal child for one turn, and resolves with it as it ended. It fires no hooks and sends no mail.
   * `signal` shuts it down.
   */
  review(options: SpawnAgentOptions & AgentCaller): Promise<AgentInfo>
  /** Queues a message for a running agent, or starts the next turn of one that has finished. */
  sendMessage(options: SendMessageOptions & AgentCaller): Promise<AgentInfo>
  /** Waits until a target is final or mail arrives, and takes the caller's mail. */
  wait(options?: WaitAgentOptions & AgentCaller): Promise<AgentWaitResult>
  /** Closes a descendant and all of its own, and resolves with it as it was before. */
  closeAgent(options: CloseAgentOptions & AgentCaller): Promise<AgentInfo>
  /** Interrupts an agent (default: the root) and its descendants. The root is not woken again until `resume`. */
  abort(target?: string): Promise<void>
  /** The user has spoken again after an abort. The fields in `root` change what later children inherit. */
  resume(root?: AgentProfile): void
  /** Parents come before their children. */
  list(): AgentInfo[]
  /** For a host that can put an agent's mail (default: the root's) into its next model request. */
  takeMail(target?: string): AgentMail
  /** The developer instructions for an agent's model (default: the root's). */
  instructions(target?: string): string
  /** The subagent tools to offer a model. They list the visible models and the roles. */
  definitions(): ModelTool[]
  /** Surfaces a child's request through `onEvent`, and resolves with what `decide` is given, or `"deny"` if the child is stopped. */
  requestApproval(from: string, request: unknown): Promise<unknown>
  /** Returns whether that request was still open. */
  decide(approvalId: string, decision: unknown): boolean
  /** Passes a child's event on to `onEvent`. Reasoning that comes as both `reasoning` and `agent_reasoning` is passed once. */
  surface(from: string, event: { type: string; text?: string }): void
  /** Shuts every agent down. */
  close(): Promise<void>
}

export declare class CapturedProcess {
  get pid(): number | null
  /** The start of its output so far. Default: 12,000 characters. */
  readOutput(maxCharacters?: number | undefined | null): string
  /** Kills it and all that it started. */
  close(): Promise<void>
}

/** One session of cells: scripts that run in a sandbox, call tools and share stored values. */
export declare class CellRuntime {
  constructor(options?: CellRuntimeOptions)
  /** Starts a cell and waits until it ends or yields. A script's failure is a result with `errorText`. */
  execute(options: ExecuteOptions): Promise<CellResponse>
  /** Waits on a running cell again. Rejects with `cell_has_observer` if another call is waiting on it. */
  wait(options: WaitOptions): Promise<CellResponse>
  /** Starts a cell and runs it until it ends or has nothing to do. It is then `pending`, and frozen. */
  executeToPending(options: ExecuteOptions): Promise<CellResponse>
  /** Gives a pending cell the replies and timers that have queued up, and runs it until it ends or is idle again. */
  waitToPending(options: WaitOptions): Promise<CellResponse>
  /** Stops a cell and gives the output that nobody has seen. A cell that has already finished gives its result. */
  terminate(cellId: string): Promise<CellResponse>
  /** The cells that are running, or whose result has not been collected. */
  list(): CellInfo[]
  /** The `exec` and `wait` tools to offer a model. The description of `exec` declares this session's tools. */
  definitions(): ModelTool[]
  /** Answers a model's call of `exec` or `wait`. Its mistakes come back as a reply with `isError`. */
  call(name: string, input: unknown, options?: CellCallOptions): Promise<ModelReply>
  /** Stops every cell and ends the session's workers. */
  close(): Promise<void>
}

/** One owner's shell commands. None of their processes outlives it, or the host. */
export declare class ExecSessions {
  constructor(options: ExecSessionsOptions & ExecSettings)
  /**
   * Starts a command, and waits until it ends or the yield time is up. Any exit code is a result.
   * Until the call returns, `signal` kills the command.
   */
  execCommand(options: ExecCommandOptions & StartOptions & Abortable): Promise<ExecResult>
  /**
   * Types into a running command, or only polls it, and returns the output since the last result.
   * `signal` ends the call, and leaves the command running.
   */
  writeStdin(options: WriteStdinOptions & Abortable): Promise<ExecResult>
  resize(options: ResizeOptions): Promise<void>
  /** Kills a polled command and all that it started. The next poll has the rest of its output. */
  kill(options: SessionIdOptions & Abortable): Promise<void>
  /** Runs a command, and moves it to the background if it is slow. Every failure is a result with an `errorCode`. */
  bash(options: BashOptions & StartOptions & Abortable): Promise<BashResult>
  /** Does not wait. Gives the recent output of a running command, or the whole of a finished one. */
  checkBackgroundCommand(options: SessionIdOptions & Abortable): Promise<BashResult>
  stopBackgroundCommand(options: SessionIdOptions & Abortable): Promise<BashResult>
  /** Starts a background command for the host itself, and returns its id. */
  start(options: BackgroundOptions & StartOptions & Abortable): Promise<string>
  /** A background command's state, as data. */
  check(sessionId: string): Promise<BackgroundSnapshot>
  listBackgroundCommands(): Promise<Array<BackgroundSnapshot>>
  /**
   * Calls `listener` once, when the command ends or at once if it has. Until then the process stays alive.
   * Returns a function that cancels this.
   */
  subscribe(sessionId: string, listener: (snapshot: BackgroundSnapshot) => unknown): () => void
  /** Starts a program without a shell, capturing its output. */
  spawn(options: SpawnOptions & StartOptions & Abortable): Promise<CapturedProcess>
  /** Makes a process from `spawn` a background command, and returns its id. */
  adopt(options: AdoptOptions & { process: CapturedProcess }): string
  /** Reads part of a command's whole output. The page is cut between characters. */
  readArtifact(options: ReadArtifactOptions & Abortable): Promise<ArtifactPage>
  searchArtifact(options: SearchArtifactOptions & Abortable): Promise<SearchResult>
  /** Kills the commands that were started with this `scope`. Their handles can still be polled. */
  closeScope(scope: string): Promise<void>
  /** Kills every process that these sessions started, and waits until they are gone. Artifacts stay. */
  close(): Promise<void>
}

/** Turns calls into questions, for a host whose users write permission rules. */
export declare class Policy {
  constructor(options: PolicyOptions)
  /** The questions that a request of `approve` raises. */
  review(request: ApprovalRequest, caller: PolicyCaller): Promise<PolicyReview>
  /** The question about a tool that a rule names, if there is such a rule. */
  reviewTool(tool: string, caller: PolicyCaller): PolicyQuestion[]
  /** The question about starting a subagent. A caller that is itself one gets no question, or `permission_denied`. */
  reviewChild(child: NonNullable<ToolUse['child']>, caller: PolicyCaller): PolicyQuestion[]
  /** What the children of an agent with these rules inherit. */
  childRights(rules: PolicyRule[]): ChildRights
}

/** Lets injected prompts into each session once, in order, and never in the middle of a turn. */
export declare class PromptGate {
  constructor(options?: PromptGateOptions)
  /** Sends a prompt now if it can, and otherwise queues it or says why not. A failure of the host is a result. */
  dispatch(options: DispatchOptions): Promise<DispatchResult>
  /** Frees the session's reservation, if `source` holds it or `options` name its holder. */
  release(sessionId: string, source: string, options?: ReleaseOptions): boolean
  /** Reports what a session is doing. From the first call on, the gate relies on these, and polls only as a safety net. */
  notify(sessionId: string, event: 'busy' | 'idle' | 'error' | 'deleted'): void
  /** The sessions that the gate holds anything for. */
  sessionIds(this: this): string[]
  /** Forgets everything. Queued prompts fail. */
  reset(this: this): void
  /** Like `reset`, and refuses further prompts. */
  close(this: this): Promise<void>
}

/** The tools that a model is offered, for any number of conversations. */
export declare class Toolbox {
  constructor(options: ToolboxOptions & CellRuntimeOptions & ExecSettings)
  /** The tools to offer a model. A job's `worker` also gets the one to report with. `all` includes those that are not shown. */
  definitions(audience?: 'agent' | 'worker' | 'all'): ModelTool[]
  /** Replaces the option `tools`, for the scripts that start from now on. */
  setTools(tools: Tools): void
  /** Answers a model's call. Its mistakes and the user's refusals come back as a reply with `isError`. */
  call(name: string, input: unknown, options: OwnerOptions & CellCallOptions): Promise<ModelReply>
  /** Runs a script to its end, for a program instead of a model: it does not yield, and keeps 128 MiB of text. */
  run(source: string, options: Pick<OwnerOptions, 'owner'> & Omit<CellCallOptions, 'interrupt'>): Promise<CellResponse>
  /**
   * The user has spoken. This forgets what was approved for the last turn, and undoes an `abort`.
   * The fields in `profile` change what the owner's later children inherit.
   */
  startTurn(owner: string, profile?: Omit<AgentProfile, 'threadId'>): void
  /** The user has stopped an owner. This stops its cells, file calls, subagents and jobs, and nothing wakes it until `startTurn`. */
  abort(owner: string): Promise<void>
  /** Terminates the cell that a call started, with its commands, also after that call has returned. */
  terminate(owner: string, callId: string): Promise<void>
  /** An owner's cells that are running, or whose result has not been collected. */
  cells(owner: string): CellInfo[]
  /** Ends an owner's cells, commands, subagents and jobs, and deletes its artifacts and the records of its jobs. */
  delete(owner: string): Promise<void>
  /** Ends every cell, command and subagent. Artifacts stay, jobs can be resumed, and a `Workspace` that you gave stays open. */
  close(): Promise<void>
}

/**
 * The environments that commands and edits land in, and what the user has allowed there.
 * A refused call rejects with `permission_denied`.
 */
export declare class Workspace {
  constructor(options: WorkspaceOptions)
  /** Forgets what was approved for the last turn, and selects this turn's environments (default: all), the default first. */
  startTurn(environmentIds?: string[]): void
  /** Tells a model each environment's id, folder and shell. */
  environmentContext(options?: FileOptions): Promise<string>
  /** At most 512 MiB. */
  readFile(path: string, options?: FileOptions): Promise<Buffer>
  /** Makes missing parents, and replaces an existing file, keeping its mode, attributes and hard links. */
  writeFile(path: string, data: string | Uint8Array, options?: FileOptions): Promise<void>
  /** Makes missing parents. A folder that exists is fine. */
  createDirectory(path: string, options?: FileOptions): Promise<void>
  /** Sorted by name. */
  readDirectory(path: string, options?: FileOptions): Promise<Array<DirectoryEntry>>
  /** Of a link itself, not of its target. */
  metadata(path: string, options?: FileOptions): Promise<FileMetadata>
  /** The absolute path, with no links. */
  canonicalize(path: string, options?: FileOptions): Promise<string>
  /** A link is removed, never its target. */
  remove(path: string, options?: FileOptions): Promise<void>
  /** A link is copied as a link. Files at the destination are replaced. */
  copy(from: string, to: string, options?: FileOptions): Promise<void>
  /** Finds files, skipping `.git` and what `.gitignore` names. A pattern without a slash matches a name at any depth. */
  glob(pattern: string, options?: FileOptions): Promise<GlobResult>
  /** Searches text files with a regular expression in ripgrep's syntax, skipping what `glob` skips. */
  grep(pattern: string, options?: FileOptions): Promise<SearchResult>
  /**
   * Applies all of a patch or none of it, and lists the files as `A`, `M` and `D` lines.
   * Rejects with `invalid_patch` or `patch_failed`.
   */
  applyPatch(patch: string, options?: FileOptions): Promise<string>
  /** Asks the user for more than the sandbox allows, in one environment, for the turn or the session. */
  requestPermissions(request: PermissionRequest & Pick<FileOptions, 'callId' | 'signal'>): Promise<GrantedPermissions>
  /** Drops the SSH connections, which ends their commands. */
  close(): Promise<void>
}

/** A request of `approve` as a question in plain sentences. What a model wrote is quoted. */
export declare function describeRequest(request: ApprovalRequest): string

/** The engines in this build, best first. */
export declare function engines(): Engine[]

/** Splits a command line into its simple commands, as permission rules need them. */
export declare function parseCommand(line: string): ParsedCommand

/** What a script calls a tool of this name. */
export declare function scriptName(name: string): string

export type ErrorCode =
  | "invalid_arguments"
  | "closed"
  | "aborted"
  | "not_found"
  | "over_budget"
  | "io"
  | "cell_has_observer"
  | "invalid_tool_arguments"
  | "background_command_failed"
  | "command_failed"
  | "command_required"
  | "dangerous_command"
  | "invalid_exec_dir"
  | "invalid_shell_config"
  | "no_interactive_stdin"
  | "path_escapes_workspace"
  | "session_id_required"
  | "stdin_failed"
  | "too_many_sessions"
  | "unknown_session"
  | "invalid_patch"
  | "patch_failed"
  | "permission_denied"
  | "unknown_environment"
  | "unreachable"
  | "agent_limit"
  | "host_failed"
  | "unknown_agent"
  | "database"
  | "invalid_csv"
  | "internal";

export type Engine = "v8" | "quickjs";

export type OutputItem =
  | { type: "input_text"; text: string }
  | {
      type: "input_image";
      /** A `data:` URL. */
      imageUrl: string;
      detail: "auto" | "low" | "high" | "original";
    }
  | {
      type: "input_audio";
      /** A `data:` URL. */
      audioUrl: string;
    };

export type CellResponse = {
  /** `yielded`: still running. `pending`: frozen after a step. `missing`: no such cell, or its end was already delivered. */
  status: "yielded" | "pending" | "result" | "terminated" | "missing";
  cellId: string;
  /** What the script emitted since the last response. */
  items: Array<OutputItem>;
  /** Why the cell failed, or is missing. */
  errorText?: string;
  /** In a result: how many milliseconds it had waited to be collected. */
  resultBufferedFor?: number;
  /** In a result: the calls that were cancelled because the script ended without waiting for them. */
  openToolCalls?: Array<OpenToolCall>;
  /** In a result without an error: why the first promise that nothing awaited or caught was rejected. */
  unhandledRejection?: string;
  /** When pending: the calls that this step made, in order. */
  pendingToolCallIds?: Array<string>;
};

export type OpenToolCall = { callId: string; name: string };

export type CellInfo = {
  cellId: string;
  toolCallId?: string;
  /** `pending`: stepping. `finished`: its result waits to be collected, and it holds no worker. */
  status: "running" | "pending" | "finished";
  elapsedMs: number;
};

export type CellSettings = {
  /** Default: the first of `engines()`. */
  engine?: Engine;
  /** A cell's heap, with its strings and typed arrays. Default: 256 MiB. At least 8 MiB. */
  maxHeapBytes?: number;
  /** A cell's CPU time. Waiting is free. Default: 300,000. */
  maxCpuTimeMs?: number;
  /** Default: 4 MiB. */
  maxSourceBytes?: number;
  /** The session's stored values, as JSON. Default: 64 MiB. */
  maxStoredBytes?: number;
  /** Per cell. Default: 10,000. */
  maxOpenToolCalls?: number;
  /** The inputs of a cell's open tool calls together, as JSON. Default: 64 MiB. */
  maxToolInputBytes?: number;
  /** Per cell. Default: 10,000. */
  maxTimers?: number;
  /**
   * Running cells in the whole process, above which this session starts no more. Default: 256.
   * One conversation of a `Toolbox` gets a quarter of them.
   */
  maxLiveCells?: number;
  /**
   * All that one conversation makes the host hold: output, stored values, mail, and tool calls with their replies.
   * Default: 192 MiB, or more if the other limits are raised.
   */
  maxHeldBytes?: number;
  /** Caps every `yieldTimeMs`. Default: no cap. */
  maxYieldTimeMs?: number;
  /**
   * Take scripts as models write them: TypeScript, a fence, `return`, `console` and other globals, and `Error`s from tools.
   * Default: true in a `Toolbox`, and false in a `CellRuntime`.
   */
  forgiving?: boolean;
};

export type ScriptOptions = {
  /** An ES module. Line 1 may be `// @exec: {"yield_time_ms": …, "max_output_tokens": …}`, which the options override. */
  source: string;
  /** The id of the model's call, passed on to this cell's callbacks. */
  toolCallId?: string;
  /** The names of the tools that this cell may call. Default: all. */
  enabledTools?: Array<string>;
};

export type YieldOptions = {
  /** How long to wait before the call yields. The cell goes on. Default: 10,000. */
  yieldTimeMs?: number;
  /** This response's budget, at 4 bytes a token. Default: 10,000. */
  maxOutputTokens?: number;
};

/** What a model is told about one of the host's tools. */
export type ToolDescription = {
  description?: string;
  /** A JSON Schema. It is shown to the model as a TypeScript type, and is not enforced. */
  inputSchema?: object | boolean;
  outputSchema?: object | boolean;
  /** The tool takes a string instead of an object. */
  freeform?: boolean;
  /** Scripts call the tool as `tools.<namespace>__<name>`. */
  namespace?: string;
  /** Default: the tool's key. */
  name?: string;
};

export type CommandOptions = {
  /** Default: the environment's shell. */
  bashShell?: string;
  /** Extra variables for every command. */
  bashEnv?: Record<string, string>;
  /** Run the shell as a login shell. */
  login?: boolean;
  /** Let a command start outside the workspace. */
  allowOutsideWorkspacePaths?: boolean;
  /** Wait 2 s for a process that keeps a command's output open, and then report an error. */
  strictCapture?: boolean;
  /** How many polled commands may run at once, and how many background ones. Default: 64. */
  maxHandles?: number;
  /** How long an unread final result is kept. Default: 300,000. */
  resultTtlMs?: number;
  /** The most that is saved of one command's output. Default: 256 MiB. */
  maxArtifactBytes?: number;
  /** The most that is saved by all who share `stateDir`. Default: 2 GiB. */
  maxTotalArtifactBytes?: number;
};

export type GuardedCommand = {
  line: string;
  /** Why the default guard would refuse the command. */
  danger: string | null;
  /** A wrapper, such as `env` or `bash -c`, comes before what it runs. */
  commands: Array<SimpleCommand>;
  /** The line does not parse, or what it runs is only known at run time, as with `$CMD` or after `PATH=…;`. Judge it as a whole. */
  opaque: boolean;
};

export type ExecCommandOptions = {
  cmd: string;
  /** Inside the workspace. Default: its folder. */
  workdir?: string;
  /** Keep its input open. */
  interactive?: boolean;
  /** Run on a terminal, of 24 rows and 80 columns until it is resized. */
  tty?: boolean;
  /** How long to wait for the command to end. Default: 10,000. */
  yieldTimeMs?: number;
  /** Return as soon as the new output matches this regular expression. It is read in ripgrep's syntax, with no lookaround. */
  waitFor?: string | RegExp;
  /** At 4 bytes a token, with JSON's escapes counted. Default: 2,000. At most 8,192. */
  maxOutputTokens?: number;
  environmentId?: string;
  /** Why it must run outside the sandbox. The user is asked. */
  escalate?: string;
  /** Return a terminal's output as it came, with its escape sequences. */
  raw?: boolean;
  /** Also return its terminal's screen. */
  screen?: boolean;
};

export type WriteStdinOptions = {
  sessionId: string;
  /** Written exactly. Without a terminal, U+0003 alone stops the command. With nothing to write, the call only polls. */
  chars?: string;
  /** Then close stdin, or type U+0004 on a terminal. */
  eof?: boolean;
  /** How long to wait for the command to end. Default: 10,000, or 250 after input without `waitFor`. */
  yieldTimeMs?: number;
  /** Return once the output matches this regex. */
  waitFor?: string | RegExp;
  maxOutputTokens?: number;
  /** Also return its terminal's screen. */
  screen?: boolean;
};

export type ResizeOptions = {
  sessionId: string;
  /** From 2 to 1,000. */
  rows: number;
  /** From 2 to 1,000. */
  columns: number;
};

export type BashOptions = {
  command: string;
  execDir?: string;
  /**
   * Seconds until the command moves to the background: 300 by default, 600 at most.
   * With `runInBackground`, seconds until it is killed: a day at most, and by default never.
   */
  timeout?: number;
  stdin?: string;
  /** Answer y to every prompt. */
  autoConfirm?: boolean;
  runInBackground?: boolean;
  environmentId?: string;
  /** Why it must run outside the sandbox. The user is asked. */
  escalate?: string;
};

export type SessionIdOptions = { sessionId: string };

export type BackgroundOptions = {
  command: string;
  cwd?: string;
  /** Seconds until the command is killed. Default: never. */
  timeoutSeconds?: number;
  shell?: string;
  env?: Record<string, string>;
  environmentId?: string;
  /** Why it must run outside the sandbox. The user is asked. */
  escalate?: string;
};

export type SpawnOptions = {
  argv: Array<string>;
  cwd?: string;
  environmentId?: string;
  /** Why it must run outside the sandbox. The user is asked. */
  escalate?: string;
};

export type AdoptOptions = {
  /** The name of the command in its snapshots. */
  command: string;
  shell?: string;
  /** Seconds until the command is killed, counted from `startedAt`. Default: never. */
  timeoutSeconds?: number;
  /** As from `Date.now()`. Default: now. */
  startedAt?: number;
};

/** What the host can add to every way of starting a command. */
export type StartOptions = {
  /** Names the command's artifact, and is passed on to `approve`. */
  callId?: string;
  /** A name for `closeScope`. */
  scope?: string;
  /** The command outlives these sessions and the host. */
  detach?: boolean;
};

export type ReadArtifactOptions = {
  path: string;
  /** In bytes. A negative one counts from the end. */
  offset?: number;
  /** In bytes. Default: 1 MiB. At most 16 MiB. */
  length?: number;
};

export type SearchArtifactOptions = {
  path: string;
  /** A regular expression, in ripgrep's syntax. */
  pattern: string;
  /** How many matches to return at most. Default: 100. */
  limit?: number;
};

export type ExecResult = {
  /** `completed` with any exit code. `error`: the output or the clean-up is in doubt. */
  status: "running" | "completed" | "killed" | "error";
  /** Since the last result. */
  output: string;
  /** Only while running. */
  sessionId?: string;
  exitCode?: number;
  /** The signal that ended it, such as `SIGSEGV`. */
  signal?: string;
  outputOmittedBytes?: number;
  error?: string;
  /** Only while running. */
  polling?: Polling;
  /** How many processes it left running. They end when the sessions close. */
  backgroundProcesses?: number;
  note?: string;
  /** When output was omitted, or is still coming from processes that it left running. */
  artifact?: Artifact;
  screen?: string;
};

export type Polling = {
  elapsedMs: number;
  outputIdleMs: number;
  consecutiveEmptyReadouts: number;
  /** The shell has exited, and the last output is being awaited. */
  exitObserved: boolean;
  state: "waiting" | "needs_diagnosis";
  terminalResultTtlMs: number;
  advisory?: string;
};

export type BashResult = {
  status: "success" | "running" | "error";
  /** The output. JSON while running, and for an error that ran nothing. */
  content: string;
  metadata: {
    status?: "running" | "completed" | "failed" | "timeout" | "stopped" | "missing";
    sessionId?: string;
    /** -1 after a signal. */
    exitCode?: number;
    cwd?: string;
    backgroundProcesses?: number;
    note?: string;
  };
  errorCode?: ErrorCode;
  /** `content` is the two ends of an output of over 12,000 characters. */
  truncated: boolean;
  originalBytes?: number;
  visibleBytes?: number;
  artifact?: Artifact;
};

export type BackgroundSnapshot = {
  status: Exclude<NonNullable<BashResult["metadata"]["status"]>, "stopped">;
  sessionId: string;
  command: string;
  shell: string | null;
  cwd: string;
  /** Only while running. */
  elapsedSeconds?: number;
  exitCode?: number;
  /** The output so far. Past 12,000 characters, its two ends. */
  output: string;
  artifact?: Artifact;
  note?: string;
};

/** A command's whole output, for `readArtifact` and `searchArtifact`. It is not a file in the workspace. */
export type Artifact = { path: string; sizeBytes: number };

export type ArtifactPage = { text: string; offset: number; nextOffset: number; sizeBytes: number };

export type ParsedCommand = {
  /** A wrapper, such as `env` or `bash -c`, comes before what it runs. */
  commands: Array<SimpleCommand>;
  /** The line does not parse, or what it runs is only known at run time, as with `$CMD` or after `PATH=…;`. Judge it as a whole. */
  opaque: boolean;
};

export type SimpleCommand = {
  /** The program and its arguments. Quoting is removed, and expansions stay as written. It is never empty. */
  argv: Array<string>;
  /** The command as it was written, with its assignments and redirections. Of a wrapped command, its words. */
  source: string;
};

export type SearchResult = {
  matches: Array<SearchMatch>;
  /** There are more, or a file has a line that was too long to search. */
  truncated: boolean;
};

export type SearchMatch = {
  /** Absent in an artifact. */
  path?: string;
  /** From 1. */
  line: number;
  /** Where the line starts, in bytes. */
  offset: number;
  /** The line, or 2,000 bytes of it around the match. */
  text: string;
};

export type WorkspaceSettings = {
  /** The folder of the environment `local`, which is then the default. */
  cwd?: string;
  /** Further environments. */
  environments?: Array<EnvironmentOptions>;
  /** For every environment without one of its own. Default: `workspace-write`. */
  sandbox?: Sandbox;
  /** `on-request`, the default, asks for what the sandbox does not allow. `always` asks for everything, for a host with rules of its own. */
  approvalPolicy?: "on-request" | "never" | "always";
};

export type EnvironmentOptions = {
  id: string;
  /** On a remote host, a relative path starts in the home folder. */
  cwd: string;
  /** A destination as `ssh` takes it. Without one, the environment is on this machine. */
  ssh?: string | SshOptions;
  /** Default: `bash`, or `sh` on a remote host that has none. */
  shell?: string;
  sandbox?: Sandbox;
};

export type SshOptions = {
  /** Whatever `ssh` takes as a destination. */
  host: string;
  /** More arguments for `ssh`, such as `["-F", "config"]`. */
  args?: Array<string>;
};

/** A relative path starts at each environment's folder, and `~` is the home folder there. */
export type SandboxSettings = {
  /**
   * The named policy that the other settings add to. Default: `workspace-write`. An object with roots or `network`
   * but no base allows only what it lists.
   */
  base?: "read-only" | "workspace-write" | "full-access";
  /**
   * The hosts that commands reach with no question, such as `example.com`, `*.example.com`, `localhost:5432` or the
   * path of a Unix socket.
   */
  allowedHosts?: string[];
  /** These are readable too. */
  writableRoots?: Array<string>;
  /** Without a `base`, commands read only the roots and the system's folders. */
  readableRoots?: Array<string>;
  /** Globs of files and folders that cannot be read. One without a slash matches a name at any depth. */
  hide?: Array<string>;
  /** The variables that commands get although they look like secrets. `*` is any text. */
  passEnv?: Array<string>;
  /** Commands may use the whole network and every local service, with no question. Default: false. */
  network?: boolean;
};

/** What every call has in common. */
export type FileAccess = {
  /** Default: the first of this turn's environments. */
  environmentId?: string;
  /** Passed on to `approve`. */
  callId?: string;
  /** Replaces the environment's sandbox and its grants for this call. Nobody is asked for more. */
  sandbox?: Sandbox;
};

export type TreeOptions = {
  /** For `remove` and `copy`: a directory with all that is in it. */
  recursive?: boolean;
  /** For `remove`: a missing path is no error. */
  force?: boolean;
};

export type GrepRequest = {
  pattern: string;
  /** For `glob` and `grep`: the folder or file to search. Default: the environment's folder. */
  path?: string;
  /** Only files that match this glob. */
  include?: string;
  ignoreCase?: boolean;
  /** For `glob` and `grep`: stop after this many. Default: 10,000. */
  limit?: number;
  environmentId?: string;
};

export type GlobResult = {
  /** Sorted, and relative to the environment's folder if they are inside it. */
  paths: Array<string>;
  /** There are more than the limit. */
  truncated: boolean;
};

export type DirectoryEntry = { name: string; kind: FileKind };

export type FileMetadata = {
  kind: FileKind;
  size: number;
  /** The permission bits. */
  mode: number;
  modifiedMs: number;
};

export type PermissionRequest = { permissions: Permissions; reason?: string; environmentId?: string };

export type GrantedPermissions = {
  /** With absolute paths. Empty if the user said no. */
  permissions: Permissions;
  scope: "turn" | "session";
};

/** The argument of `approve`. */
export type ApprovalRequest = {
  kind: "command" | "patch" | "read" | "write" | "list" | "glob" | "grep" | "permissions" | "network";
  environmentId: string;
  callId?: string;
  /** The conversation, when the call came through a `Toolbox`. */
  owner?: string;
  /** False only under the policy `always`. For a command, true means that it would run unconfined, unless `isConfined`. */
  beyondSandbox: boolean;
  /** The command stays confined, except for the one protection that `reason` says this system cannot give. */
  isConfined?: boolean;
  reason?: string;
  /** The environment's folder. */
  root: string;
  cwd: string;
  /** Absolute, with links resolved, and spelled as on the disk. For a command: those that it visibly names. */
  paths: Array<string>;
  /** Those of `paths` that the caller wrote otherwise, such as through a link. */
  spellings: Array<{ written: string; path: string }>;
  /** The file system there ignores letter case or Unicode normalisation, so a rule that forbids a name must do the same. */
  foldsNames?: boolean;
  /** Of a command's `paths`: those after `cat` or `<`. Of a patch's or a copy's: the files that it builds on. */
  reads?: Array<string>;
  /** Of a command's `paths`: those after `>`. */
  writes?: Array<string>;
  /** The line names over 1,024 paths, so these lists are not whole. */
  hasMorePaths?: boolean;
  /** The command can be sent text that this request does not show. */
  openInput?: boolean;
  patch?: string;
  /** The first 10,000 lines of `patch` as a unified diff, to show. Its line numbers mean nothing. */
  diff?: string;
  pattern?: string;
  command?: string;
  commands?: Array<SimpleCommand>;
  opaque?: boolean;
  permissions?: Permissions;
  /** For `network`: a name, an address, or the path of a Unix socket, which has no `port`. */
  host?: string;
  port?: number;
};

export type Permissions = Partial<{ fileSystem: FilePermissions; network: NetworkPermissions }>;

export type FilePermissions = Partial<{ read: Array<string>; write: Array<string> }>;

export type NetworkPermissions = Partial<{
  /** Such as example.com or localhost:5432 */
  hosts: string[];
  /** Every host. Rarely needed. */
  enabled: boolean;
}>;

export type PolicyOptions = {
  directory: string;
  /** The top of the repository, which belongs to the project too. */
  worktree?: string;
  /**
   * If true, rules match every path relative to `worktree`. By default, the project's files are relative to `directory`,
   * and other paths are absolute.
   */
  pathsFromWorktree?: boolean;
  /** Default: `bash`. */
  shellPermission?: string;
  /** Default: `task`. */
  subagentPermission?: string;
};

/**
 * The last rule that matches decides. If none does, the user is asked. In both texts, `*` is any text and `?` any character,
 * and `git push *` also matches a bare `git push`.
 */
export type PolicyRule = { permission: string; pattern: string; action: "allow" | "ask" | "deny" };

export type PolicyCaller = {
  rules: Array<PolicyRule>;
  /** The call is for an SSH environment. */
  isRemote?: boolean;
  isReadOnly?: boolean;
  /** For a subagent: the rules from `childRights`. Its own session denies all subagents. */
  rootRules?: Array<PolicyRule>;
};

export type PolicyQuestion = {
  subject: "folder" | "command" | "files" | "search" | "tool" | "subagent" | "unchecked_command" | "beyond_sandbox";
  permission: string;
  /** The rules, or the user, must allow every one of these. */
  patterns: Array<string>;
  /** What the answer "always" allows from then on. */
  always: Array<string>;
  /** The files or folders to show. */
  paths: Array<string>;
  reason?: string;
  /** A rule for all permissions allows this, and that is not enough. */
  mustAsk: boolean;
  /** What the rules answer: the strictest of their answers to the patterns. */
  action: "allow" | "ask" | "deny";
};

export type PolicyReview = {
  /** The call may go ahead once each of these has been allowed, in this order. */
  questions: Array<PolicyQuestion>;
  /** For a `grep`: answer `approve` with `{ hide }`. */
  hide?: Array<string>;
};

export type ChildRights = { readOnly: boolean; rootRules: Array<PolicyRule> };

/** What a model is told about a tool. */
export type ModelTool = { name: string; description: string; inputSchema: Record<string, unknown> };

/** What a model is told in answer to its call. */
export type ModelReply = { items: Array<OutputItem>; isError: boolean };

export type ReplyOptions = {
  /** For a host that cuts long replies itself. At least 1,024. */
  maxReplyBytes?: number;
  /** At least 10. */
  maxReplyLines?: number;
};

/** The use of a tool that the host's `permit` callback is asked to allow. */
export type ToolUse = {
  tool: string;
  owner: string;
  callId?: string;
  /** When the question is about starting agents: what they will be. */
  child?: { agentType: string; readOnly: boolean };
};

export type ConversationEvent = {
  owner: string;
  /** The model's call. What a script does has the id of its `exec`. */
  callId?: string;
  /** How many earlier events were dropped, because the listener fell behind. */
  lost?: number;
} & (
  | {
      type: "call_began";
      /** The call's `call_ended` has the same number. */
      number: number;
      tool: string;
      /** The cell whose script made the call, or null for the model itself. */
      cellId: string | null;
      /** The input as JSON text. Past 2,000 bytes, its two ends. */
      input: string;
    }
  | {
      type: "call_ended";
      number: number;
      isError: boolean;
      /** Why the call failed. Past 2,000 bytes, its two ends. */
      error: string | null;
    }
  | { type: "cell_ended"; cellId: string }
  | {
      type: "output";
      /** The latest output, count of rows or `notify()`, as `onProgress` gets it. */
      text: string;
    }
  | {
      type: "diff";
      /** A patch that has been applied, as a unified diff. Its line numbers mean nothing. */
      diff: string;
    }
  | {
      type: "approval_asked";
      /** The question's `approval_answered` has the same number. */
      number: number;
      kind: "command" | "patch" | "read" | "write" | "list" | "glob" | "grep" | "permissions" | "network";
      command: string | null;
      /** The first 100 paths that the question is about. */
      paths: Array<string>;
      /** For `network`: the host and its port. */
      host?: string;
    }
  | { type: "approval_answered"; number: number; isApproved: boolean }
);

export type AgentSettings = Partial<{
  /** With none, any model and effort is passed on to the host. */
  models: Array<AgentModel>;
  /** These shadow `default`, `explorer` and `worker`. A role's model and effort cannot be overridden. */
  roles: { [key in string]: AgentRole };
  /** Running turns in the whole tree, the root's included. Default: 8. */
  maxThreads: number;
  /** Levels below the root. Default: 2. */
  maxDepth: number;
  /** For `create`, `fork` and each hook. Default: 30,000. */
  hostTimeoutMs: number;
  /** Default: 2 hours. */
  turnTimeoutMs: number;
}>;

export type AgentModel = {
  id: string;
  description?: string;
  efforts?: Array<string>;
  defaultEffort?: string;
  hidden?: boolean;
};

export type AgentRole = Partial<{
  description: string;
  instructions: string;
  model?: string;
  reasoningEffort?: string;
  readOnly: boolean;
}>;

/** What an agent runs with, and hands down. */
export type AgentProfile = Partial<{
  /** Also the session that the gate wakes. Default: `root`. */
  threadId?: string;
  transcriptPath?: string;
  model?: string;
  reasoningEffort?: string;
  instructions: string;
  skillInstructions: string;
  includeSkillInstructions?: boolean;
  readOnly: boolean;
  /** Such as `cwd`, `approvalPolicy`, `sandbox` and `environments`. A read-only child's `sandbox` is `read-only`. */
  settings: Record<string, unknown>;
}>;

export type AgentIdentity = {
  agentId: string;
  path: string;
  threadId?: string;
  agentType: string;
  model?: string;
  reasoningEffort?: string;
  readOnly: boolean;
};

export type AgentWaitResult = {
  agents: AgentInfo[];
  timedOut: boolean;
  messages: Array<AgentMessage>;
  /** The same, for a host that has only user messages. */
  text: string;
};

export type SpawnAgentOptions = {
  /** The whole task. */
  message: string;
  /** Reaches the child as a block of its own, unread. */
  encrypted?: string;
  /** Its name in paths: a-z, 0-9 and _. */
  taskName?: string;
  agentType?: string;
  model?: string;
  reasoningEffort?: string;
  /** Let it see this conversation so far. */
  forkContext?: boolean;
};

export type SendMessageOptions = {
  /** An agent's id or path. */
  target: string;
  message: string;
  /** Reaches the agent as a block of its own, unread. */
  encrypted?: string;
  /** Stop its turn first. */
  interrupt?: boolean;
};

export type WaitAgentOptions = {
  /** Ids or paths. Default: all of your children. */
  targets?: Array<string>;
  /** Default 30000; at most an hour. */
  timeoutMs?: number;
};

export type CloseAgentOptions = {
  /** An agent's id or path. */
  target: string;
};

export type AgentMessage = {
  type: "agent_message";
  author: string;
  recipient: string;
  content: Array<{ type: "text"; text: string } | { type: "encrypted"; payload: string }>;
  /** In the outcome of a child's turn. */
  status?: "completed" | "errored";
  /** In a toolbox's notice, whose author is `runtime`: the id of the cell, command or job that has finished. */
  subject?: string;
};

export type AgentMail = {
  messages: Array<AgentMessage>;
  /** The same, for a host that has only user messages. */
  text: string;
};

/** The argument of `create`. */
export type NewAgentThread = {
  parentThreadId: string;
  /** The agent works on a row of a CSV job, and needs the tool to report with. */
  worker: boolean;
  instructions: string;
  settings: Record<string, unknown>;
  history?: HistoryItem[];
};

/** The argument of `prompt`. */
export type AgentPrompt = {
  /** `context` and `messages` as one user message. */
  text: string;
  messages: Array<AgentMessage>;
  /** What hooks have added. */
  context: Array<string>;
};

export type HookInput = {
  hook_event_name: "SubagentStart" | "UserPromptSubmit" | "SubagentStop";
  agent_id: string;
  agent_type: string;
  /** The parent's thread. */
  session_id: string | null;
  /** The parent's transcript. */
  transcript_path: string | null;
  agent_transcript_path: string | null;
  prompt?: string;
  last_assistant_message?: string;
  stop_hook_active?: boolean;
};

export type CsvJobOptions = {
  csvPath: string;
  /** `{column}` becomes the row's value. `{{` and `}}` are literal braces. */
  instruction: string;
  /** The input's encoding, such as `windows-1252`. Default: UTF-8. A byte-order mark overrides it. */
  encoding?: string;
  /** The column that names each item. Default: items are `row-1`, `row-2`, … */
  idColumn?: string;
  /** Default: `<stem>.agent-job-<start of the job's id>.csv`, beside the input. A file there is replaced only if it is an export. */
  outputCsvPath?: string;
  /** A JSON Schema for each result. */
  outputSchema?: object;
  /** How many workers run at once, from 1 to 64. Default: 16. */
  maxConcurrency?: number;
  /** For each row. Default 1800 */
  maxRuntimeSeconds?: number;
  /** How often a row is tried. Default: 1. */
  maxAttempts?: number;
  /** Resolve as soon as the job has started. `wait` gives its end. */
  background?: boolean;
};

export type JobResult = {
  jobId: string;
  itemId: string;
  result: unknown;
  /** Start no more rows. */
  stop?: boolean;
};

export type ItemRange = {
  /** For `items`: the first row. Default: 0. */
  offset?: number;
  /** For `items`: how many rows. Default: 1,000. */
  limit?: number;
};

/** The row that a worker function is called with. */
export type JobTask = {
  jobId: string;
  itemId: string;
  rowIndex: number;
  row: Record<string, string>;
  instruction: string;
};

export type JobVerdict = { accepted: boolean; reason?: string };

export type Job = {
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
  failedItemErrors: Array<FailedJobItem> | null;
  createdAt: string;
};

export type FailedJobItem = { itemId: string; sourceId: string | null; lastError: string | null };

export type JobItem = {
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
};
