/**
 * The JavaScript half of bridge.rs: promises, signals and callbacks, which Rust refers to by number.
 *
 * @param {object} rust
 * @param {() => boolean} rust.runJobs Runs what Rust has queued, and tells whether its time ran out first.
 * @param {(isFirstThisTurn: boolean) => boolean} rust.spin
 * @param {(finished: (number | string)[]) => boolean} rust.finishCalls
 * @param {(call: number, part: string) => void} rust.sendPart
 * @param {(name: string) => boolean} rust.seesVariable
 * @param {Record<"json" | "text" | "afterParts" | "error", number>} rust.outcomes The numbers of `OutcomeKind` in callback.rs.
 * @param {() => { toPlain: (key: string, value: unknown) => unknown, mayHaveLostData: (json: string) => boolean }} loadPlainJson
 */
(rust, loadPlainJson) => {
  "use strict";

  const { runJobs, spin, finishCalls, sendPart, seesVariable, outcomes } = rust;

  const LONG_LIST = 1000;
  const PART_CHARACTERS = 100_000;
  const MAX_PART_ITEMS = 10_000;

  // Keep the real `setImmediate`, because test runners replace it.
  const { setImmediate } = globalThis;

  /** @type {Map<number, { resolve: (value: unknown) => void, reject: (error: Error) => void, done: (() => void)[], items?: object[] }>} */
  const promises = new Map();
  /** @type {Map<number, (input: unknown, context: object) => unknown>} */
  const callbacks = new Map();
  /**
   * The open calls of callbacks. A call's controller is made only when its signal is read or aborted.
   * @type {Map<number, { controller?: AbortController }>}
   */
  let calls = new Map();

  // All calls share one getter for `signal`. V8 would give each object with its own getter a shape that outlives it.
  const CALL = Symbol("call");
  /** @type {PropertyDescriptor & ThisType<{ [CALL]: { controller?: AbortController } }>} */
  const SIGNAL = {
    enumerable: true,
    get() {
      return (this[CALL].controller ??= new AbortController()).signal;
    },
  };

  const { toPlain, mayHaveLostData } = loadPlainJson();

  /** @type {(value: unknown) => string | undefined} */
  function toJson(value) {
    const json = JSON.stringify(value);
    return json !== undefined && mayHaveLostData(json) ? JSON.stringify(value, toPlain) : json;
  }

  /** @type {(thrown: unknown) => string} */
  function messageOf(thrown) {
    try {
      const { message } = Object(thrown);
      if (typeof message === "string" && message) return message;
      return typeof thrown === "object" && !(thrown instanceof Error) ? JSON.stringify(thrown) : String(thrown);
    } catch {
      return "The callback failed.";
    }
  }

  /** @type {(id: number) => { resolve: (value: unknown) => void, reject: (error: Error) => void } | undefined} */
  function takePromise(id) {
    const promise = promises.get(id);
    promises.delete(id);
    for (const cleanUp of promise?.done ?? []) cleanUp();
    return promise;
  }

  /** @type {(number | string)[]} */
  const finished = [];

  /**
   * Reports a call's outcome to Rust. Calls that finish together are reported in one batch.
   * @type {(call: number, kind: number, body: string) => Promise<void>}
   */
  async function finishCall(call, kind, body) {
    if (finished.push(call, kind, body) > 3) return;
    await undefined;
    // A script that had one call open is likely to make the next at once.
    const isSingle = finished.length === 3;
    if (finishCalls(finished.splice(0)) && isSingle) hurry();
  }

  let loopHasTurned = true;
  const noteTurn = () => (loopHasTurned = true);

  /** Spins briefly for a job that Rust is about to queue, which spares the system calls of a wake-up. */
  function hurry() {
    const isFirst = loopHasTurned;
    if (isFirst) setImmediate(noteTurn);
    loopHasTurned = false;
    if (spin(isFirst)) wake();
  }

  let isLingering = false;

  /** Calls `hurry` once the caller's own code has run, so that many calls in a row spin only once. */
  async function linger() {
    isLingering = true;
    await undefined;
    isLingering = false;
    hurry();
  }

  /** @param {unknown} value @returns {value is unknown[]} */
  function isLongList(value) {
    return Array.isArray(value) && value.length >= LONG_LIST && !("toJSON" in value);
  }

  /**
   * Sends a long list, alone or as a field, in parts, which the script parses while the rest is being written. It does
   * not pause between them, or the list could change. Returns what is left to send, or nothing if there is no such
   * list.
   * @type {(call: number, value: unknown) => string | undefined}
   */
  function sendParts(call, value) {
    if (isLongList(value)) return (sendList(call, value), "[]");
    if (!value || Object.getPrototypeOf(value) !== Object.prototype || "toJSON" in Object(value)) return undefined;
    // Look at descriptors, so that a getter runs only once, in JSON.stringify.
    const fieldOf = (/** @type {string} */ key) => Object.getOwnPropertyDescriptor(value, key)?.value;
    const key = Object.keys(value).find((key, index) => index < 16 && isLongList(fieldOf(key)));
    if (key === undefined) return undefined;
    sendList(call, fieldOf(key));
    return toJson([key, { ...value, [key]: null }]);
  }

  /** @type {(call: number, list: unknown[]) => void} */
  function sendList(call, list) {
    for (let start = 0, count = 100; start < list.length;) {
      const part = toJson(list.slice(start, (start += count))) ?? "[]";
      sendPart(call, part);
      count = Math.min(Math.ceil((count * PART_CHARACTERS) / part.length), MAX_PART_ITEMS);
    }
  }

  /**
   * Whether each object that has been `process.env` is the process's real environment.
   * @type {WeakMap<object, boolean>}
   */
  const isRealEnvironment = new WeakMap();

  /**
   * Whether `env` is the process's real environment. On Node's main thread it is. Under Bun and in Workers it is a
   * copy.
   * @type {(env: NodeJS.ProcessEnv) => boolean}
   */
  function probe(env) {
    if (process.versions.bun) return false;
    env.AGENT_TACK_PROBE = "1";
    const isReal = seesVariable("AGENT_TACK_PROBE");
    delete env.AGENT_TACK_PROBE;
    return isReal;
  }

  function wake() {
    if (runJobs()) setImmediate(wake);
  }

  /** The scripts of other bindings, each evaluated once. @type {Map<string, unknown>} */
  const modules = new Map();

  return {
    wake,
    parse: JSON.parse,
    stringify: toJson,
    linger: () => void (isLingering || linger()),

    /** @type {(name: string, value?: unknown) => unknown} */
    module: (name, value) => (value === undefined ? modules : modules.set(name, value)).get(name),

    /**
     * `process.env` as `NAME=value` entries that end in NUL, or nothing if Rust can read the environment itself, which
     * is many times faster.
     */
    environment() {
      const { env } = process;
      if (!isRealEnvironment.has(env)) isRealEnvironment.set(env, probe(env));
      if (isRealEnvironment.get(env)) return undefined;
      let entries = "";
      for (const name in env) if (env[name] !== undefined) entries += `${name}=${env[name]}\0`;
      return entries;
    },

    /** @type {(id: number) => Promise<unknown>} */
    defer: (id) => new Promise((resolve, reject) => promises.set(id, { resolve, reject, done: [] })),

    /**
     * Collects the items of a long response, which arrive before it resolves. A long `text` arrives outside its item's
     * JSON, and goes under `key`.
     * @type {(id: number, json: string, key?: string, text?: string) => void}
     */
    addItems(id, json, key, text) {
      const promise = promises.get(id);
      if (!promise) return;
      const items = (promise.items ??= []);
      for (const item of JSON.parse(json)) items.push(key ? { ...item, [key]: text } : item);
    },
    /** @type {(id: number, value: unknown) => void} */
    resolve(id, value) {
      const items = promises.get(id)?.items;
      takePromise(id)?.resolve(items ? Object.assign(Object(value), { items }) : value);
    },

    /** @type {(id: number, code: string, message: string) => void} */
    reject: (id, code, message) => takePromise(id)?.reject(Object.assign(new Error(message), { code })),

    /**
     * Calls `onAbort` if `signal` aborts before promise `id` settles.
     * @type {(id: number, signal: AbortSignal, onAbort: () => void) => void}
     */
    listen(id, signal, onAbort) {
      if (signal.aborted) return onAbort();
      signal.addEventListener("abort", onAbort);
      promises.get(id)?.done.push(() => signal.removeEventListener("abort", onAbort));
    },

    /** @type {(id: number, callback: (input: unknown, context: object) => unknown) => void} */
    register: (id, callback) => void callbacks.set(id, callback),

    /** @type {(id: number) => unknown} */
    registered: (id) => callbacks.get(id),

    /** @type {(id: number) => void} */
    release: (id) => void callbacks.delete(id),

    /** @type {(id: number, call: number, input: string, contextJson: string, takesParts: boolean) => Promise<void>} */
    async invoke(id, call, input, contextJson, takesParts) {
      /** @type {{ controller?: AbortController }} */
      const state = {};
      calls.set(call, state);
      try {
        const context = Object.defineProperty(JSON.parse(contextJson), CALL, { value: state });
        Object.defineProperty(context, "signal", SIGNAL);
        const value = await callbacks.get(id)?.(JSON.parse(input), context);
        const rest = takesParts ? sendParts(call, value) : undefined;
        if (rest) finishCall(call, outcomes.afterParts, rest);
        else if (typeof value === "string" && value.isWellFormed()) finishCall(call, outcomes.text, value);
        else finishCall(call, outcomes.json, toJson(value) ?? "null");
      } catch (thrown) {
        finishCall(call, outcomes.error, messageOf(thrown));
      }
      calls.delete(call);
      // Replace the empty Map. An old Map's discarded tables keep its new ones alive, which makes V8 grow its young
      // generation to the limit.
      if (calls.size === 0) calls = new Map();
    },

    /** @type {(call: number) => void} */
    cancel(call) {
      const state = calls.get(call);
      if (state) (state.controller ??= new AbortController()).abort();
    },
  };
};
