/**
 * Drives the gate's state machine (crates/core/src/gate) on the JavaScript thread: its timers, its clock and the host's
 * callbacks. It only classifies what the host answers. The prompts' inputs and the host's answers stay here, untouched.
 */
(() => {
  "use strict";

  /** @typedef {import("../index.js").DispatchOptions} DispatchOptions */
  /** @typedef {import("../index.js").DispatchResult} DispatchResult */
  /** @typedef {import("../index.js").PromptGateOptions} PromptGateOptions */
  /** @typedef {import("../index.js").ReleaseOptions} ReleaseOptions */
  /** @typedef {{ step(sessionId: string, event: string, now: number): string, readMessage(json: string): string, messageKeys: string[], sessionIds(): string[], expectEvents(expected: boolean): void }} Machine */
  /** @typedef {{ status: DispatchResult["status"], reason?: string | null, dispatchAttempted?: boolean }} Outcome */
  /** @typedef {{ type: string, id: number, into: number, token: number, ms: number, keepAlive: boolean, timeoutMs: number | null, result: Outcome }} Action */
  /** @typedef {{ options: DispatchOptions, reply: (result: DispatchResult) => void, onAbort: () => void, prompt: Prompt }} Caller */
  /** @typedef {{ id: number, options: DispatchOptions, callers: Set<Caller>, isSent?: boolean, mayHaveArrived?: boolean, response?: unknown, error?: unknown }} Prompt */

  const TIMES =
    "settleMs postDispatchHoldMs dispatchTimeoutMs historyTimeoutMs queueRetryMs semanticDedupeHoldMs staleHistoryMs turnStartTimeoutMs".split(
      " ",
    );
  const SETTINGS = [...TIMES, "send", "status", "history", "queueBehavior", "queue", "checkStatus", "checkToolState"];
  const DISPATCH_OPTIONS = [...SETTINGS, "sessionId", "source", "input", "prepare", "dedupeKey", "onSettled", "signal"];
  const MAX_TIMER_MS = 2 ** 31 - 1;
  const FIRST_PAGE = 8;
  const MAX_KEY_DEPTH = 64;
  const MAX_KEY_VALUES = 100_000;

  /** @type {(code: string, message: string) => Error} */
  const failure = (code, message) => Object.assign(new Error(message), { code });

  /**
   * Checks options and leaves out those that are undefined.
   * @type {<T extends object>(options: T, known: string[]) => T}
   */
  function checked(options, known) {
    const given = Object.entries(options ?? {}).filter(([, value]) => value !== undefined);
    for (const [name, value] of given) {
      const isValid = TIMES.includes(name)
        ? typeof value === "number" && !Number.isNaN(value)
        : /^(send|status|history|prepare|onSettled)$/.test(name)
          ? typeof value === "function"
          : name !== "queueBehavior" || value === "enqueue" || value === "defer";
      if (!known.includes(name))
        throw failure("invalid_arguments", `Unknown option "${name}". The options are: ${known.join(", ")}`);
      if (!isValid) throw failure("invalid_arguments", `${name} has the wrong type or value`);
    }
    return /** @type {never} */ (Object.fromEntries(given));
  }

  /**
   * A key that is equal for equal inputs, whatever the order of their fields. Undefined for an input that is too large
   * or cannot be read.
   * @type {(input: unknown) => string | undefined}
   */
  function fingerprint(input) {
    let budget = MAX_KEY_VALUES;
    /** @type {(value: unknown, above: unknown[]) => string} */
    function write(value, above) {
      if (--budget < 0 || above.length > MAX_KEY_DEPTH) throw new RangeError("too large");
      if (typeof value === "function") return `function ${value.name}`;
      if (typeof value !== "object" || value === null)
        return typeof value === "string" ? JSON.stringify(value) : String(value);
      if (above.includes(value)) return "cycle";
      const inner = (/** @type {unknown} */ item) => write(item, [...above, value]);
      if (value instanceof ArrayBuffer) return inner(new Uint8Array(value));
      if (value instanceof Error || value instanceof RegExp) return inner([String(value), { ...value }]);
      if (Symbol.iterator in value) return `[${Array.from(/** @type {Iterable<unknown>} */ (value), inner)}]`;
      if ("toJSON" in value && typeof value.toJSON === "function") return inner(value.toJSON());
      const fields = Object.keys(value).sort();
      return `{${fields.map((key) => `${JSON.stringify(key)}:${key === "signal" ? "" : inner(Reflect.get(value, key))}`)}}`;
    }
    try {
      return write(input, []);
    } catch {
      return undefined;
    }
  }

  /**
   * Calls `work` now, and rejects if it takes longer than `ms`. The timer keeps the process alive, which could
   * otherwise exit while a hung client is awaited.
   * @type {<T>(ms: number | null, work: (context: { signal: AbortSignal }) => T | Promise<T>) => Promise<T>}
   */
  function within(ms, work) {
    return new Promise((resolve, reject) => {
      /** @type {AbortController | undefined} */
      let controller;
      const answer = work({
        get signal() {
          return (controller ??= new AbortController()).signal;
        },
      });
      const giveUp = () => {
        reject(failure("timed_out", `The call timed out after ${ms} ms`));
        (controller ??= new AbortController()).abort();
      };
      const timer = ms === null ? undefined : setTimeout(giveUp, Math.min(ms, MAX_TIMER_MS));
      void Promise.resolve(answer)
        .then(resolve, reject)
        .finally(() => clearTimeout(timer));
    });
  }

  class Driver {
    /** @type {Map<number, Prompt>} */
    prompts = new Map();
    /** @type {Map<string, NodeJS.Timeout>} */
    timers = new Map();
    lastId = 0;
    isClosed = false;

    /** @param {Machine} machine @param {PromptGateOptions} options */
    constructor(machine, options) {
      const { events, ...defaults } = checked(options, [...SETTINGS, "events"]);
      this.machine = machine;
      this.defaults = defaults;
      this.expectsEvents = events === true;
      machine.expectEvents(this.expectsEvents);
    }

    /** @param {DispatchOptions} given @returns {Promise<DispatchResult>} */
    dispatch(given) {
      return new Promise((reply) => {
        const options = { ...this.defaults, ...checked(given, DISPATCH_OPTIONS) };
        const { sessionId, source, signal } = options;
        if (this.isClosed) throw failure("closed", "This prompt gate has been closed.");
        if (typeof sessionId !== "string" || typeof source !== "string")
          throw failure("invalid_arguments", "sessionId and source must be strings");

        /** @type {Prompt} */
        const prompt = { id: ++this.lastId, options, callers: new Set() };
        /** @type {Caller} */
        const caller = { options, reply, prompt, onAbort: () => this.cancel(caller) };
        if (!options.send) return this.finish(caller, { status: "unavailable" });
        if (signal?.aborted)
          return this.finish(caller, { status: "failed", error: signal.reason, dispatchAttempted: false });
        signal?.addEventListener("abort", caller.onAbort);
        prompt.callers.add(caller);
        this.prompts.set(prompt.id, prompt);

        const content = options.prepare ? undefined : fingerprint(options.input);
        const times = TIMES.filter((name) => name in options).map((name) => [
          name,
          Math.max(0, Math.min(Reflect.get(options, name), MAX_TIMER_MS)),
        ]);
        this.tell(sessionId, {
          type: "dispatch",
          id: prompt.id,
          source: source.toWellFormed(),
          key: JSON.stringify(
            options.dedupeKey === undefined ? [source, content ?? prompt.id] : options.dedupeKey,
          ).toWellFormed(),
          behavior: options.queueBehavior === "defer" ? "defer" : options.queue === false ? "once" : "enqueue",
          respectsBusy: options.checkStatus !== false,
          asksStatus: options.checkStatus !== false && "status" in options,
          readsHistory: options.checkToolState !== false && "history" in options,
          hasListener: "onSettled" in options,
          times: Object.fromEntries(times),
        });
      });
    }

    /** @param {string} sessionId @param {string} source @param {ReleaseOptions} [options] */
    release(sessionId, source, options) {
      const list = (/** @type {unknown} */ value) => [value].flat().filter((item) => typeof item === "string");
      const event = {
        type: "release",
        holders: list(options?.reservedBy ?? source),
        prefixes: list(options?.reservedByPrefix),
      };
      return this.tell(sessionId, event).some((action) => action.type === "released");
    }

    /** @param {string} sessionId @param {string} type */
    notify(sessionId, type) {
      if (!/^(busy|idle|error|deleted)$/.test(type))
        throw failure("invalid_arguments", "The event must be busy, idle, error or deleted");
      if (!this.isClosed) this.tell(sessionId, { type });
    }

    sessionIds() {
      return this.machine.sessionIds();
    }

    reset() {
      for (const sessionId of this.machine.sessionIds()) this.tell(sessionId, { type: "clear" });
      this.machine.expectEvents(this.expectsEvents);
    }

    async close() {
      this.isClosed = true;
      this.reset();
    }

    /**
     * Cancels one call of `dispatch`. A prompt that several calls share is cancelled only when all of them are.
     * @param {Caller} caller
     */
    cancel(caller) {
      const { prompt, options } = caller;
      if (prompt.isSent) return;
      prompt.callers.delete(caller);
      if (prompt.callers.size === 0) this.tell(options.sessionId, { type: "cancel", id: prompt.id });
      this.finish(caller, { status: "failed", error: options.signal?.reason, dispatchAttempted: false });
    }

    /** @param {Caller} caller @param {DispatchResult} result */
    finish({ options, reply, onAbort, prompt }, result) {
      options.signal?.removeEventListener("abort", onAbort);
      // Call `onSettled` in a microtask, so that it can call the gate, and so that its failure affects nothing else.
      if (options.onSettled)
        Promise.resolve(result)
          .then(() => options.onSettled?.(result, { mayHaveArrived: prompt.mayHaveArrived === true }))
          .catch(() => {});
      reply(result);
    }

    /** @param {string} sessionId @param {object} event */
    tell(sessionId, event) {
      /** @type {Action[]} */
      const actions = JSON.parse(this.machine.step(sessionId, JSON.stringify(event), Date.now()));
      // The host's callbacks come last, because they may call the gate again.
      for (const action of actions) this.record(sessionId, action);
      for (const action of actions) this.callHost(sessionId, action);
      return actions;
    }

    /** @param {string} sessionId @param {Action} action */
    record(sessionId, { type, id, into, token, ms, keepAlive, result }) {
      const prompt = this.prompts.get(id);
      if (type === "setTimer" || type === "clearTimer") {
        clearTimeout(this.timers.get(sessionId));
        this.timers.delete(sessionId);
      }
      if (type === "setTimer") {
        const fire = () => (this.timers.delete(sessionId), this.tell(sessionId, { type: "timer", token }));
        this.timers.set(sessionId, setTimeout(fire, Math.min(Math.ceil(ms), MAX_TIMER_MS)));
      }
      if (type === "setTimer" || type === "keepAlive") this.timers.get(sessionId)?.[keepAlive ? "ref" : "unref"]?.();
      if (type === "settle" || type === "merge") this.prompts.delete(id);
      for (const caller of prompt?.callers ?? []) {
        if (type === "reply") caller.reply(resultOf(result, caller.prompt));
        if (type === "settle") this.finish(caller, resultOf(result, caller.prompt));
        if (type === "merge") (caller.prompt = this.prompts.get(into) ?? caller.prompt).callers.add(caller);
      }
    }

    /** @param {string} sessionId @param {Action} action */
    callHost(sessionId, { type, id, token, timeoutMs }) {
      const prompt = this.prompts.get(id);
      if (!prompt) return;
      if (type === "send") this.send(sessionId, prompt, timeoutMs);
      if (type === "checkStatus") {
        void within(timeoutMs, (context) => prompt.options.status?.(sessionId, context))
          .then(
            (status) => [true, "busy", "retry", "running"].includes(Object(status).type ?? status),
            () => null,
          )
          .then((busy) => this.tell(sessionId, { type: "status", token, busy }));
      }
      if (type === "readHistory") {
        void within(timeoutMs, (context) => this.readHistory(sessionId, prompt, context))
          .catch(() => "clear")
          .then((verdict) => this.tell(sessionId, { type: "history", token, verdict }));
      }
    }

    /**
     * Asks for the newest few messages, and for more only if those do not decide.
     * @param {string} sessionId @param {Prompt} prompt @param {{ signal: AbortSignal }} context
     */
    async readHistory(sessionId, { options }, context) {
      for (let limit = FIRST_PAGE; ; limit *= 8) {
        const messages = await options.history?.(sessionId, Object.assign(Object.create(context), { limit }));
        if (!Array.isArray(messages)) return "clear";
        for (let index = messages.length - 1; index >= 0; index--) {
          const verdict = JSON.parse(
            this.machine.readMessage(JSON.stringify(messages[index], this.machine.messageKeys) ?? "null"),
          );
          if (verdict) return verdict;
        }
        if (messages.length !== limit || context.signal.aborted) return "clear";
      }
    }

    /** @param {string} sessionId @param {Prompt} prompt @param {number | null} timeoutMs */
    send(sessionId, prompt, timeoutMs) {
      const { send, prepare, input } = prompt.options;
      const done = (/** @type {string} */ outcome) => {
        prompt.mayHaveArrived = outcome === "accepted" || outcome === "unknown";
        this.tell(sessionId, { type: "sent", id: prompt.id, outcome });
      };
      let stage = "withdrawn";
      prompt.isSent = prompt.mayHaveArrived = true;
      within(timeoutMs, (context) => {
        const prepared = prepare ? prepare() : input;
        if (prepare && prepared === undefined) throw failure("withdrawn", "There was nothing left to send.");
        stage = "refused";
        const answer = send?.(sessionId, prepared, context);
        stage = "unknown";
        return answer;
      }).then(
        (response) => {
          // opencode's client reports an HTTP error by resolving with an `error` field.
          const { error } = Object(response);
          Object.assign(prompt, { response, error });
          done(error === undefined || error === null ? "accepted" : "refused");
        },
        (error) => {
          prompt.error = error;
          done(
            [error?.code, error?.cause?.code].some((code) => code === "ECONNREFUSED" || code === "ConnectionRefused")
              ? "refused"
              : stage,
          );
        },
      );
    }
  }

  /** @type {(outcome: Outcome, prompt: Prompt) => DispatchResult} */
  function resultOf(outcome, { response, error }) {
    const { status, reason, dispatchAttempted = false } = outcome;
    if (status === "failed") return { status, error: reason ? new Error(reason) : error, dispatchAttempted };
    return status === "dispatched" ? { status, response } : /** @type {DispatchResult} */ (outcome);
  }

  /** @type {WeakMap<object, Driver>} */
  const drivers = new WeakMap();

  /**
   * Calls a method of the driver of `gate`, or makes that driver.
   * @type {(gate: object, method: string, values: unknown[]) => unknown}
   */
  return (gate, method, values) => {
    const driver = drivers.get(gate);
    if (driver) return Reflect.apply(Reflect.get(driver, method), driver, values);
    return void drivers.set(gate, Reflect.construct(Driver, values));
  };
})();
