/* Written by `npm run build` from src/bindings. Do not edit. */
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
}

/**
 * Gets the script's input, which nothing has validated, and returns anything that JSON can hold.
 * The script's call rejects with the message of what this throws.
 */
// Taken from a method, so that a tool may declare the input that it expects.
export type ToolFunction = { run(input: unknown, context: ToolContext): unknown }["run"];

export type Tools = Record<string, ToolFunction | ToolDefinition>;

export interface CellRuntime extends AsyncDisposable {}

/**
 * Which binding artifact the generated loader actually loaded: `'native'` for
 * a native addon, otherwise the `platformArchABI` of the WASI flavor. Every
 * flavor napi-rs can build is listed, because `NAPI_RS_NATIVE_LIBRARY_PATH`
 * can point the loader at a WASI artifact this package does not build itself.
 */
export declare const __napiBindingTarget: 'native' | 'wasm32-wasi' | 'wasm32-wasip1'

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
  list(): Array<CellInfo>
  /** The `exec` and `wait` tools to offer a model. The description of `exec` declares this session's tools. */
  definitions(): Array<ModelTool>
  /** Answers a model's call of `exec` or `wait`. Its mistakes come back as a reply with `isError`. */
  call(name: string, input: unknown, options?: CellCallOptions): Promise<ModelReply>
  /** Stops every cell and ends the session's workers. */
  close(): Promise<void>
}

export interface AudioItem {
  type: 'input_audio'
  /** A `data:` URL. */
  audioUrl: string
}

export interface CellCallOptions {
  /** The id of the model's call, passed on to the tools that its cell calls. */
  callId?: string
  /** Terminates the cell. */
  signal?: AbortSignal
  /** Makes the call yield now. The cell goes on. */
  interrupt?: AbortSignal
}

export interface CellInfo {
  cellId: string
  toolCallId?: string
  /** `pending`: stepping. `finished`: its result waits to be collected, and it holds no worker. */
  status: 'running' | 'pending' | 'finished'
  elapsedMs: number
}

export interface CellResponse {
  /** `yielded`: still running. `pending`: frozen after a step. `missing`: no such cell, or its end was already delivered. */
  status: 'result' | 'yielded' | 'terminated' | 'missing' | 'pending'
  cellId: string
  /** What the script emitted since the last response. */
  items: Array<TextItem | ImageItem | AudioItem>
  /** Why the cell failed, or is missing. */
  errorText?: string
  /** In a result: how many milliseconds it had waited to be collected. */
  resultBufferedFor?: number
  /** In a result: the calls that were cancelled because the script ended without waiting for them. */
  openToolCalls?: Array<OpenToolCall>
  /** When pending: the calls that this step made, in order. */
  pendingToolCallIds?: Array<string>
}

export interface CellRuntimeOptions {
  /** Default: the first of `engines()`. */
  engine?: Engine
  /** What scripts can call as `tools.name(input)`. */
  tools?: Tools
  /** A cell's heap, with its strings and typed arrays. Default: 256 MiB. At least 8 MiB. */
  maxHeapBytes?: number
  /** A cell's CPU time. Waiting is free. Default: 300,000. */
  maxCpuTimeMs?: number
  /** Default: 4 MiB. */
  maxSourceBytes?: number
  /** The session's stored values, as JSON. Default: 64 MiB. */
  maxStoredBytes?: number
  /** Per cell. Default: 10,000. */
  maxOpenToolCalls?: number
  /** The inputs of a cell's open tool calls together, as JSON. Default: 64 MiB. */
  maxToolInputBytes?: number
  /** Per cell. Default: 10,000. */
  maxTimers?: number
  /** Running cells in the whole process, above which this session starts no more. Default: 256. */
  maxLiveCells?: number
  /** Caps every `yieldTimeMs`. Default: no cap. */
  maxYieldTimeMs?: number
}

/** The engines in this build, best first. */
export declare function engines(): Engine[]

export interface ExecuteOptions {
  /** An ES module. Line 1 may be `// @exec: {"yield_time_ms": …, "max_output_tokens": …}`, which the options override. */
  source: string
  /** How long to wait before the call yields. The cell goes on. Default: 10,000. */
  yieldTimeMs?: number
  /** This response's budget, at 4 bytes a token. Default: 10,000. */
  maxOutputTokens?: number
  /** Terminates the cell. */
  signal?: AbortSignal
  /** Makes the call yield now. The cell goes on. */
  interrupt?: AbortSignal
  /** The id of the model's call, passed on to this cell's callbacks. */
  toolCallId?: string
  /** This cell's own tools, in place of the session's. */
  tools?: Tools
  /** The names of the tools that this cell may call. Default: all. */
  enabledTools?: Array<string>
  /** Gets what the script passes to `notify()`, at once. */
  onNotify?: (text: string, context: CellContext) => unknown
  /** Called once, last, when the cell's final response is delivered or the session closes. */
  onClosed?: (cellId: string) => unknown
}

export interface ImageItem {
  type: 'input_image'
  /** A `data:` URL. */
  imageUrl: string
  detail: 'auto' | 'low' | 'high' | 'original'
}

/** What a model is told in answer to its call. */
export interface ModelReply {
  items: Array<TextItem | ImageItem | AudioItem>
  isError: boolean
}

/** What a model is told about a tool. */
export interface ModelTool {
  name: string
  description: string
  inputSchema: Record<string, unknown>
}

export interface OpenToolCall {
  callId: string
  name: string
}

export interface TextItem {
  type: 'input_text'
  text: string
}

/** A tool with what a model needs to know about it. */
export interface ToolDefinition {
  run: ToolFunction
  description?: string
  /** A JSON Schema. It is shown to the model as a TypeScript type, and is not enforced. */
  inputSchema?: object | boolean
  outputSchema?: object | boolean
  /** The tool takes a string instead of an object. */
  freeform?: boolean
  /** Scripts call the tool as `tools.<namespace>__<name>`. */
  namespace?: string
  /** Default: the tool's key. */
  name?: string
}

export interface WaitOptions {
  cellId: string
  /** How long to wait before the call yields. The cell goes on. Default: 10,000. */
  yieldTimeMs?: number
  /** This response's budget, at 4 bytes a token. Default: 10,000. */
  maxOutputTokens?: number
  /** Terminates the cell. */
  signal?: AbortSignal
  /** Makes the call yield now. The cell goes on. */
  interrupt?: AbortSignal
}
