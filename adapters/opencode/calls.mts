// Finds the call on whose behalf to ask the user. A cell can still be at work when the call that started it has returned.
import type { Host, HostCall } from "./host.mjs";

interface Tracked {
  call: HostCall;
  stop: AbortController;
  hasReturned?: boolean;
  /** The user has said no. Nothing more is asked for this call, or a script could ask without end. */
  rejection?: unknown;
}

export class Calls {
  private readonly bySession = new Map<string, Map<string, Tracked>>();

  constructor(private readonly host: Host) {}

  /** `work` gets a signal that is also aborted when the user rejects one of its questions. */
  async during<T>(call: HostCall, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const tracked: Tracked = { call, stop: new AbortController() };
    const calls = this.bySession.get(call.sessionId) ?? new Map<string, Tracked>();
    this.bySession.set(call.sessionId, calls.set(call.callId, tracked));
    const result = await work(AbortSignal.any([call.signal, tracked.stop.signal]));
    if (tracked.rejection) throw tracked.rejection;
    return result;
  }

  /** If `signal` ends the wait, the user is not left with a question whose answer nobody wants. */
  async asking<T>(
    { owner = "", callId = "" }: { owner?: string; callId?: string },
    signal: AbortSignal | undefined,
    ask: (call: HostCall) => Promise<T>,
  ): Promise<T> {
    const tracked = this.bySession.get(owner)?.get(callId);
    if (!tracked) throw new Error("the call that started this is over, so the user cannot be asked");
    if (tracked.rejection) throw tracked.rejection;
    const dismiss = () => void this.host.dismissQuestions(tracked.call).catch(() => {});
    signal?.addEventListener("abort", dismiss);
    try {
      return await ask(tracked.call);
    } catch (error) {
      if (this.host.isRejection(error) && !signal?.aborted) {
        tracked.rejection = error;
        tracked.stop.abort();
      }
      throw error;
    } finally {
      signal?.removeEventListener("abort", dismiss);
    }
  }

  /** `needed` are the ids of the calls whose cells are still running. */
  release({ sessionId, callId }: HostCall, needed: unknown[]): void {
    const tracked = this.bySession.get(sessionId)?.get(callId);
    if (tracked) tracked.hasReturned = true;
    this.sweep(sessionId, needed);
  }

  /** A call of opencode 1 holds its session's whole history, so none is kept for longer than a cell needs it. */
  sweep(sessionId: string, needed: unknown[]): void {
    const calls = this.bySession.get(sessionId);
    for (const [id, { hasReturned }] of calls ?? []) if (hasReturned && !needed.includes(id)) calls?.delete(id);
    if (calls?.size === 0) this.bySession.delete(sessionId);
  }
}
