/**
 * The JavaScript half of bridge.rs: promises, signals and callbacks, which Rust refers to by number.
 *
 * @param {() => boolean} runJobs Runs what Rust has queued, and tells whether its time ran out first.
 * @param {(finished: (number | string)[]) => void} finishCalls
 * @param {(name: string) => boolean} rustSeesVariable
 */
(runJobs, finishCalls, rustSeesVariable) => {
  "use strict";

  // The kinds of outcome, numbered as in callback.rs.
  const JSON_OUTCOME = 0;
  const TEXT_OUTCOME = 1;
  const ERROR_OUTCOME = 2;

  // Captured, because test runners replace it.
  const { setImmediate } = globalThis;

  /** @type {Map<number, { resolve: (value: unknown) => void, reject: (error: Error) => void, done: (() => void)[] }>} */
  const promises = new Map();
  /** @type {Map<number, (input: unknown, context: object) => unknown>} */
  const callbacks = new Map();
  /** A controller is made only if the callback reads its signal. @type {Map<number, { controller?: AbortController }>} */
  let calls = new Map();

  // One getter for all calls: V8 would give each object with a getter of its own a shape that outlives it.
  const CALL = Symbol("call");
  /** @type {PropertyDescriptor & ThisType<{ [CALL]: { controller?: AbortController } }>} */
  const SIGNAL = {
    enumerable: true,
    get() {
      return (this[CALL].controller ??= new AbortController()).signal;
    },
  };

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

  /** Calls that finish together cross to Rust together. @type {(call: number, kind: number, body: string) => Promise<void>} */
  async function finishCall(call, kind, body) {
    if (finished.push(call, kind, body) > 3) return;
    await undefined;
    finishCalls(finished.splice(0));
  }

  /** Whether each object that has been `process.env` is the process's real environment. @type {WeakMap<object, boolean>} */
  const isRealEnvironment = new WeakMap();

  /** On Node's main thread it is. Under Bun and in Workers it is a copy. @type {(env: NodeJS.ProcessEnv) => boolean} */
  function probe(env) {
    if (process.versions.bun) return false;
    env.AGENT_TACK_PROBE = "1";
    const isReal = rustSeesVariable("AGENT_TACK_PROBE");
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

    /** @type {(name: string, value?: unknown) => unknown} */
    module: (name, value) => (value === undefined ? modules : modules.set(name, value)).get(name),

    /** Returns nothing if Rust can read the environment itself, which is many times faster. */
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

    /** @type {(id: number, value: unknown) => void} */
    resolve: (id, value) => takePromise(id)?.resolve(value),

    /** @type {(id: number, code: string, message: string) => void} */
    reject: (id, code, message) => takePromise(id)?.reject(Object.assign(new Error(message), { code })),

    /** Listens until promise `id` settles. @type {(id: number, signal: AbortSignal, onAbort: () => void) => void} */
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

    /** @type {(id: number, call: number, input: string, contextJson: string) => Promise<void>} */
    async invoke(id, call, input, contextJson) {
      /** @type {{ controller?: AbortController }} */
      const state = {};
      calls.set(call, state);
      try {
        const context = Object.defineProperty(JSON.parse(contextJson), CALL, { value: state });
        Object.defineProperty(context, "signal", SIGNAL);
        const value = await callbacks.get(id)?.(JSON.parse(input), context);
        if (typeof value === "string" && value.isWellFormed()) finishCall(call, TEXT_OUTCOME, value);
        else finishCall(call, JSON_OUTCOME, JSON.stringify(value) ?? "null");
      } catch (thrown) {
        finishCall(call, ERROR_OUTCOME, messageOf(thrown));
      }
      calls.delete(call);
      // An old Map's discarded tables keep its new ones alive, which makes V8 grow its young generation to the limit.
      if (calls.size === 0) calls = new Map();
    },

    /** @type {(call: number) => void} */
    cancel(call) {
      const state = calls.get(call);
      if (state) (state.controller ??= new AbortController()).abort();
    },
  };
};
