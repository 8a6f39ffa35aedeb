// agent-tack/gate: the functions that opencode plugins already call, on one gate for the whole JavaScript thread.
import { type DispatchResult, type GateSettings, PromptGate, type ReleaseOptions } from "../index.js";
import {
  callbacksOf,
  type GateClient,
  isContinuation,
  notifyGate,
  type SessionEvent,
} from "./opencode/gate-client.cjs";

export type { DispatchResult, GateClient, ReleaseOptions };

export interface InternalPromptArgs<Input> extends Omit<GateSettings, "send" | "status" | "history"> {
  /** `async` calls `client.session.promptAsync`, and `sync` calls `client.session.prompt`. */
  mode: "async" | "sync";
  client: GateClient<Input>;
  sessionID: string;
  input: Input;
  source: string;
  dedupeKey?: string;
  onSettled?(result: DispatchResult): unknown;
  signal?: AbortSignal;
}

// Only these options are passed on. Existing callers add options of their own, which `PromptGate` would refuse.
const FORWARDED = [
  "queue",
  "checkStatus",
  "checkToolState",
  "settleMs",
  "postDispatchHoldMs",
  "dispatchTimeoutMs",
  "queueRetryMs",
  "semanticDedupeHoldMs",
  "staleHistoryMs",
  "turnStartTimeoutMs",
  "onSettled",
  "signal",
] as const;

const gate = new PromptGate();
let historyTimeoutOverrideMs: number | undefined;

export function dispatchInternalPrompt<Input>(args: InternalPromptArgs<Input>): Promise<DispatchResult> {
  const { mode, client, sessionID, input, source } = args;
  return gate.dispatch({
    ...Object.fromEntries(FORWARDED.map((name) => [name, args[name] ?? undefined])),
    ...callbacksOf(client, mode === "sync" ? "prompt" : "promptAsync", input),
    sessionId: sessionID,
    source,
    input,
    queueBehavior: args.queueBehavior ?? (mode === "sync" ? "defer" : "enqueue"),
    dedupeKey: args.dedupeKey ?? (isContinuation(input) ? "\0continuation" : undefined),
    historyTimeoutMs: historyTimeoutOverrideMs ?? args.historyTimeoutMs,
  });
}

export function isInternalPromptDispatchAccepted(result: DispatchResult): boolean {
  return result.status === "dispatched" || result.status === "queued";
}

export function releasePromptAsyncReservation(sessionID: string, source: string, options?: ReleaseOptions): boolean {
  return gate.release(sessionID, source, options);
}

/** Call this from the plugin's `event` hook, and queued prompts leave as soon as their session is idle. */
export function notifyPromptGate(event: SessionEvent): void {
  notifyGate(gate, event);
}

export function releaseAllPromptAsyncReservationsForTesting(): void {
  gate.reset();
  historyTimeoutOverrideMs = undefined;
}

export function _setPromptGateMessagesFetchTimeoutMsForTesting(ms: number | undefined): void {
  historyTimeoutOverrideMs = ms;
}
