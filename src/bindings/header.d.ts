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
