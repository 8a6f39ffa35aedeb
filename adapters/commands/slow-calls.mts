// Many MCP clients give up on a call after 60 s, and never read the reply to one that they have cancelled.
import type { ModelReply } from "../../index.js";

/** Scripts and commands yield by themselves at this time. */
export const MAX_YIELD_MS = 50_000;
/** A call that is still open now, such as one that waits for the user, is put aside. */
const MAX_CALL_MS = 55_000;

/** Makes one call of a tool. `signal` aborts it. */
type Start = (signal: AbortSignal) => Promise<ModelReply>;
type OpenCall = { reply: Promise<ModelReply>; controller: AbortController };

/** Answers every call in time. One that takes longer goes on, and a later `wait` collects its reply. */
export class SlowCalls {
  /** The calls whose reply nobody has got yet, by the id that `wait` takes. */
  readonly #aside = new Map<string, OpenCall>();
  #lastNumber = 0;

  /** Cancelling aborts the call. */
  async call(start: Start, cancelled: AbortSignal): Promise<ModelReply> {
    const call = open(start);
    const reply = await inTime(call.reply, cancelled, MAX_CALL_MS);
    if (reply) return reply;
    if (cancelled.aborted) return (call.controller.abort(), call.reply);
    const id = `call-${++this.#lastNumber}`;
    this.#aside.set(id, call);
    return stillRunning(id);
  }

  /** Cancelling ends only the wait: the script goes on, and the next `wait` has its output. */
  async wait(input: Record<string, unknown>, start: Start, cancelled: AbortSignal): Promise<ModelReply> {
    const id = `${input.cell_id ?? input.cellId}`;
    const earlier = this.#aside.get(id);
    const call = earlier ?? open(start);
    // It is put aside from the start, because the next wait can arrive together with the cancellation of this one.
    this.#aside.set(id, call);
    const terminates = `${input.terminate}` === "true";
    if (earlier && terminates) earlier.controller.abort();
    const wantedMs = earlier && !terminates ? Number(input.yield_time_ms ?? MAX_CALL_MS) : MAX_CALL_MS;
    const reply = await inTime(call.reply, cancelled, wantedMs < MAX_CALL_MS ? wantedMs : MAX_CALL_MS);
    if (!reply || cancelled.aborted) return stillRunning(id);
    this.#aside.delete(id);
    // The earlier wait may have yielded before it was aborted, and then its script is still running.
    if (earlier && terminates && hasYielded(reply)) {
      const last = await start(cancelled);
      return { ...last, items: [...last.items.slice(0, 1), ...reply.items.slice(1), ...last.items.slice(1)] };
    }
    return reply;
  }
}

function stillRunning(id: string): ModelReply {
  const text = `Still running, or waiting for the user's approval. Call wait with cell_id "${id}" for the result.`;
  return { items: [{ type: "input_text", text }], isError: false };
}

function open(start: Start): OpenCall {
  const controller = new AbortController();
  return { reply: start(controller.signal), controller };
}

function hasYielded({ items: [headline] }: ModelReply): boolean {
  return headline?.type === "input_text" && headline.text.startsWith("Script still running");
}

/** The reply, or `undefined` if the time is up or the client has cancelled first. */
function inTime(reply: Promise<ModelReply>, cancelled: AbortSignal, ms: number): Promise<ModelReply | undefined> {
  let timer: NodeJS.Timeout;
  return new Promise<ModelReply | undefined>((resolve, reject) => {
    timer = setTimeout(resolve, cancelled.aborted ? 0 : Math.max(ms, 0), undefined);
    cancelled.addEventListener("abort", () => resolve(undefined));
    reply.then(resolve, reject);
  }).finally(() => clearTimeout(timer));
}
