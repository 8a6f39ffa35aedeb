// Finds the call on whose behalf to ask the user. A cell can still be at work when the call that started it has returned.
import type { Host, HostCall } from "./host.mjs";

interface Tracked {
  call: HostCall;
  hasReturned?: boolean;
  /** The user has said no. Nothing more is asked for this call, or a script could ask without end. */
  rejection?: unknown;
}

export class Calls {
  private readonly bySession = new Map<string, Map<string, Tracked>>();
  /** The questions that are still open, though whatever asked them has been stopped. */
  private readonly abandoned = new Set<{ callId: string }>();

  constructor(
    private readonly host: Host,
    private readonly onRejection: (call: HostCall) => Promise<void>,
    /** A confined command can raise a question long after its call. Its session's latest call then stands in. */
    private readonly keepsLatest: boolean,
  ) {}

  /** Throws a rejection by the user, for this call or for the earlier one that it `continues`, which ends the turn. */
  async during<T>(call: HostCall, continues: string | undefined, work: () => Promise<T>): Promise<T> {
    const calls = this.bySession.get(call.sessionId) ?? new Map<string, Tracked>();
    const [own, earlier]: [Tracked, Tracked?] = [{ call }, calls.get(continues ?? "")];
    this.bySession.set(call.sessionId, calls.set(call.callId, own));
    const result = await work();
    const rejection = own.rejection ?? earlier?.rejection;
    if (rejection) throw rejection;
    return result;
  }

  /** If `signal` ends the wait, the user is not left with a question whose answer nobody wants. */
  async asking<T>(
    { owner = "", callId = "", command }: { owner?: string; callId?: string; command?: string },
    signal: AbortSignal,
    ask: (call: HostCall) => Promise<T>,
  ): Promise<T> {
    const calls = this.bySession.get(owner);
    const tracked = calls?.get(callId) ?? (command === undefined ? undefined : [...(calls?.values() ?? [])].at(-1));
    const question = { callId: tracked?.call.callId ?? callId };
    if (!tracked) throw new Error("the call that started this is over, so the user cannot be asked");
    if (tracked.rejection) throw tracked.rejection;
    const dismiss = () => void this.dismiss(owner).catch(() => {});
    const abandon = () => (this.abandoned.add(question), dismiss());
    signal.addEventListener("abort", abandon);
    try {
      return await ask({ ...tracked.call, ask: async (it) => (signal.throwIfAborted(), tracked.call.ask(it)) });
    } catch (error) {
      if (this.host.isRejection(error) && !signal.aborted) {
        tracked.rejection = error;
        signal.removeEventListener("abort", abandon);
        // The script must not get to catch this, and go on.
        await this.onRejection(tracked.call);
      }
      throw error;
    } finally {
      signal.removeEventListener("abort", abandon);
      this.abandoned.delete(question);
      // This may have been the last one that was wanted.
      if (this.abandoned.size > 0) dismiss();
    }
  }

  /** One rejection takes all of a session's questions with it, so it has to wait until none is wanted. */
  private async dismiss(sessionId: string): Promise<void> {
    const open = await this.host.openQuestions(sessionId);
    const unwanted = [...this.abandoned].map(({ callId }) => callId);
    if (open.every(({ callId = "" }) => unwanted.includes(callId))) await open[0]?.reject();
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
    const kept = this.keepsLatest ? [...needed, [...(calls?.keys() ?? [])].at(-1)] : needed;
    for (const [id, { hasReturned }] of calls ?? []) if (hasReturned && !kept.includes(id)) calls?.delete(id);
    if (calls?.size === 0) this.bySession.delete(sessionId);
  }

  forget(sessionId: string): void {
    this.bySession.delete(sessionId);
  }
}
