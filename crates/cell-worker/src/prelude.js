/**
 * Installs a cell's helpers on either engine. It runs before the script, and whatever it sends to the host is made with
 * built-ins captured here, so a script that replaces them changes nothing. `native` must never leak. The constants in
 * capitals are listed in numbers.d.ts.
 *
 * @param {(operation: number, ...values: (string | number)[]) => string | undefined} native
 * @param {() => { toPlain: (key: string, value: unknown) => unknown, mayHaveLostData: (json: string) => boolean }} loadPlainJson
 */
(native, loadPlainJson) => {
  "use strict";

  const { eval: evaluate, Error, Map, Number, Promise, Proxy, RangeError, String } = globalThis;
  const { parse, stringify } = JSON;
  const { create, defineProperty } = Object;
  const { apply } = Reflect;
  const { isError } = Error;
  const { includes, slice, toLowerCase, toWellFormed, trim } = String.prototype;
  const { push } = Array.prototype;
  const arrayPrototype = /** @type {{ toJSON?: unknown }} */ (Array.prototype);
  const objectPrototype = /** @type {{ toJSON?: unknown }} */ (Object.prototype);

  /** @param {unknown} value @returns {value is Record<string, unknown>} */
  const isObject = (value) => typeof value === "object" && value !== null;
  /** @param {unknown} value @returns {value is string} */
  const isFilled = (value) => typeof value === "string" && value !== "";
  /** @type {(text: string) => string} */
  const wellFormed = (text) => apply(toWellFormed, text, []);
  /** @type {(text: string, prefix: string) => boolean} */
  const hasPrefix = (text, prefix) => apply(toLowerCase, apply(slice, text, [0, prefix.length]), []) === prefix;
  /** @type {(error: Error) => string} */
  const summary = (error) => (error.message ? `${error.name}: ${error.message}` : `${error.name}`);
  /**
   * Turns an error into its message. Helpers throw plain strings, even when a getter or the engine threw.
   * @type {(thrown: unknown) => unknown}
   */
  const plain = (thrown) => (isError(thrown) ? thrown.message : thrown);
  /** The errors that `caught` has made. @type {WeakSet<object> | undefined} */
  let failures;

  /**
   * What a script catches when a helper or a tool fails: the reason as a string, or in a forgiving cell as an `Error`. That
   * prints as its message alone, so that a script can treat it as either.
   * @type {(reason: unknown) => unknown}
   */
  function caught(reason) {
    if (!IS_FORGIVING || typeof reason !== "string") return reason;
    const error = new Error(reason);
    for (const name of ["toString", "toJSON"]) define(error, name, () => error.message, false);
    (failures ??= new WeakSet()).add(error);
    return error;
  }

  /** @type {(value: unknown) => unknown} */
  const failureAsText = (value) => (isObject(value) && failures?.has(value) ? value.message : value);

  // JSON

  /**
   * A replacer that ignores a `toJSON` which the script has put on `Object.prototype` or `Array.prototype`.
   * @type {(this: Record<string, unknown>, key: string, value: unknown) => unknown}
   */
  function ignorePlantedToJson(key, value) {
    const original = this[key];
    if (!isObject(original)) return value;
    return original.toJSON === objectPrototype.toJSON || original.toJSON === arrayPrototype.toJSON ? original : value;
  }

  /** @type {ReturnType<typeof loadPlainJson> | undefined} */
  let plainJson;

  /** Serializes a tool's input or a value to store. @type {(value: unknown) => string | undefined} */
  function toJson(value) {
    const json = write(value);
    const { mayHaveLostData, toPlain } = (plainJson ??= loadPlainJson());
    return json !== undefined && mayHaveLostData(json) ? write(value, toPlain) : json;
  }

  /**
   * A replacer for printed values. It shows a BigInt, NaN or a promise, where JSON would throw or hide a mistake.
   * @type {(key: string, value: unknown) => unknown}
   */
  function toPrintable(key, value) {
    if (typeof value === "bigint" || (typeof value === "number" && !Number.isFinite(value))) return String(value);
    if (value instanceof Promise) return "[a Promise that was not awaited]";
    return (plainJson ??= loadPlainJson()).toPlain(key, value);
  }

  /** @type {(value: unknown, replacer?: (key: string, value: unknown) => unknown) => string | undefined} */
  function write(value, replacer) {
    try {
      if (!("toJSON" in arrayPrototype)) return stringify(value, replacer);
      return stringify(value, function (key, given) {
        const original = apply(ignorePlantedToJson, this, [key, given]);
        return replacer ? replacer(key, original) : original;
      });
    } catch (thrown) {
      const reason = plain(thrown);
      if (reason === "circular reference") throw "Converting circular structure to JSON";
      if (thrown instanceof RangeError && apply(includes, reason, ["call stack"])) {
        throw `failed to serialize JavaScript value: recursion limit exceeded (${reason})`;
      }
      throw reason;
    }
  }

  /** @type {(value: unknown) => string} */
  function toText(given) {
    const value = failureAsText(given);
    // As JSON, an error would be `{}`.
    if (isError(value) && !("toJSON" in value)) {
      const cause =
        value.cause === undefined
          ? ""
          : ` (cause: ${isError(value.cause) ? summary(value.cause) : toText(value.cause)})`;
      return wellFormed(summary(value) + cause);
    }
    return (isObject(value) ? write(value, toPrintable) : undefined) ?? wellFormed(String(value));
  }

  /** Joins several values into one line, as `console.log` does. @type {(values: unknown[]) => string} */
  function toLine(values) {
    let line = toText(values[0]);
    if (values.length === 3 && isItemOf(values[2], values[1], values[0])) return line;
    for (let index = 1; index < values.length; index++) line += ` ${toText(values[index])}`;
    return line;
  }

  /**
   * Whether these are the arguments that `list.forEach(text)` passes.
   * @type {(collection: unknown, key: unknown, item: unknown) => boolean}
   */
  function isItemOf(collection, key, item) {
    if (Array.isArray(collection))
      return typeof key === "number" && key in collection && Object.is(collection[key], item);
    if (collection instanceof Map) return collection.has(key) && Object.is(collection.get(key), item);
    return collection instanceof Set && collection.has(item) && Object.is(key, item);
  }

  // Output

  /** @type {(detail: unknown) => string | undefined} */
  function knownDetail(detail) {
    const name = typeof detail === "string" ? apply(toLowerCase, detail, []) : undefined;
    return name === "auto" || name === "low" || name === "high" || name === "original" ? name : undefined;
  }

  /** @type {(block: Record<string, unknown>, kind: string) => string} */
  function mcpBlockUrl(block, kind) {
    const { type, data } = block;
    if (type !== kind) throw `${kind} expects an MCP block of type "${kind}", not "${type}"`;
    if (!isFilled(data)) throw `${kind} expects an MCP ${kind} block with base64 data`;
    const mime = block.mimeType ?? block.mime_type;
    return hasPrefix(data, "data:")
      ? data
      : `data:${isFilled(mime) ? mime : "application/octet-stream"};base64,${data}`;
  }

  /** @type {(value: unknown, wanted?: unknown) => void} */
  function emitImage(value, wanted) {
    let url = value;
    let own;
    if (isObject(value)) {
      url = value.image_url;
      if (url === undefined && typeof value.type === "string") {
        url = mcpBlockUrl(value, "image");
        const meta = value._meta;
        own = isObject(meta) ? knownDetail(meta["codex/imageDetail"]) : undefined;
      } else own = value.detail;
    }
    if (!isFilled(url)) {
      throw "image expects a non-empty image URL string, an object with image_url and optional detail, or a raw MCP image block";
    }
    if (hasPrefix(url, "http://") || hasPrefix(url, "https://")) {
      throw "Tool call failed: remote image URLs are not supported in tool outputs. Pass a base64 data URI instead";
    }
    if (!hasPrefix(url, "data:")) throw "Tool call failed: invalid image output. Pass a base64 data URI instead";
    const asked = wanted ?? own ?? "high";
    if (typeof asked !== "string") throw "image detail must be a string: auto, low, high or original";
    const detail = knownDetail(asked);
    if (detail === undefined) throw "image detail must be one of: auto, low, high, original";
    native(IMAGE, url, detail);
  }

  /** @type {(value: unknown) => void} */
  function emitAudio(value) {
    let url = value;
    if (isObject(value)) {
      url = value.audio_url;
      if (url === undefined && typeof value.type === "string") url = mcpBlockUrl(value, "audio");
    }
    if (!isFilled(url)) {
      throw "audio expects a non-empty audio URL string, an object with audio_url, or a raw MCP audio block";
    }
    if (!hasPrefix(url, "data:")) throw "Tool call failed: invalid audio output. Pass a base64 data URI instead";
    native(AUDIO, url);
  }

  /** @type {(value: unknown) => void} */
  function emitGeneratedImage(value) {
    if (!isObject(value)) throw "generatedImage expects an object with image_url and optional output_hint";
    const hint = value.output_hint ?? undefined;
    if (hint !== undefined && typeof hint !== "string") throw "generatedImage expects output_hint to be a string";
    emitImage(value);
    if (hint !== undefined) native(TEXT, wellFormed(hint));
  }

  /** @type {(...values: unknown[]) => void} */
  function emitNotification(...values) {
    const message = toLine(values);
    if (apply(trim, message, []) === "") throw "notify expects text that is not blank";
    native(NOTIFY, message);
  }

  // Stored values

  /**
   * The JSON of the values that this cell has loaded or stored, which spares a trip to the host.
   * @type {Record<string, string | undefined>}
   */
  const stored = create(null);

  /** Marks a stored string as code. `stringify` never starts with a space. */
  const CODE_MARK = " ";

  /**
   * The stored form of a function, or of an object that has functions among its values. `undefined` for anything else.
   * @type {(value: unknown) => string | undefined}
   */
  function toStoredCode(value) {
    if (typeof value === "function") return CODE_MARK + stringify(codeOf(value));
    if (!isObject(value) || Array.isArray(value) || "toJSON" in value) return undefined;
    if (!Object.values(value).some((member) => typeof member === "function")) return undefined;
    const members = Object.entries(value).map(
      ([key, member]) => `[${stringify(key)}]: ${typeof member === "function" ? codeOf(member) : toJson(member)}`,
    );
    return CODE_MARK + stringify(`{${members.join()}}`);
  }

  /** An expression that makes a function again. A method's text needs an object around it. @type {(helper: Function) => string} */
  function codeOf(helper) {
    const code = [`(${helper}\n)`, `Object.values({${helper}\n})[0]`].find(compiles);
    if (code === undefined)
      throw "A built-in or bound function cannot be stored. Store one that the script has written.";
    return code;
  }

  /** @type {(expression: string) => boolean} */
  function compiles(expression) {
    try {
      return Boolean(Function(`(${expression}\n)`));
    } catch {
      return false;
    }
  }

  /** @type {(name: unknown, value: unknown) => void} */
  function store(name, value) {
    const key = wellFormed(String(name));
    const json = (IS_FORGIVING ? toStoredCode(value) : undefined) ?? toJson(value);
    if (json === undefined) throw `Unable to store "${key}". Only plain serializable objects can be stored.`;
    const refusal = native(STORE, key, json);
    if (refusal !== undefined) throw refusal;
    stored[key] = json;
  }

  /** @type {(name: unknown) => unknown} */
  function load(name) {
    const key = wellFormed(String(name));
    const json = key in stored ? stored[key] : (stored[key] = native(LOAD, key));
    if (json === undefined) return undefined;
    return json[0] === CODE_MARK ? evaluate(`"use strict"; (${parse(json)}\n)`) : parse(json);
  }

  // Tools

  /** @type {Record<number, { resolve: (value: unknown) => void, reject: (reason: unknown) => void, list?: unknown[] }>} */
  const calls = create(null);
  let lastCall = 0;

  /**
   * `shorthand` is the argument that a lone string stands for, if the tool has one.
   * @type {(index: number, tool: ToolEntry) => (input?: unknown, more?: unknown) => Promise<unknown>}
   * @typedef {[name: string, takesText: boolean, shorthand: string | null]} ToolEntry
   */
  const makeTool =
    (index, { 0: name, 1: takesText, 2: shorthand }) =>
    (input, more) =>
      new Promise((resolve, reject) => {
        try {
          // A number is allowed as the second argument, because `list.map(tools.name)` passes an index.
          if (more !== undefined && typeof more !== "number")
            throw `tools.${name} takes one argument. Put all its input in the first.`;
          if (shorthand !== null && typeof input === "string") input = { [shorthand]: input };
          const json = toJson(input === undefined && !takesText ? create(null) : input);
          if (json?.[0] !== (takesText ? '"' : "{")) {
            throw `tools.${name} expects ${takesText ? "a string" : "an object"} as its input`;
          }
          const refusal = native(CALL, index, json);
          if (refusal !== undefined) throw refusal;
          calls[++lastCall] = { resolve, reject, list: undefined };
        } catch (thrown) {
          reject(caught(thrown));
        }
      });

  /** @type {(target: object, name: string, value: unknown, enumerable: boolean) => void} */
  function define(target, name, value, enumerable) {
    const descriptor = { __proto__: null, value, enumerable, writable: true, configurable: true };
    defineProperty(target, name, descriptor);
  }

  function makeTools() {
    // A missing tool stays `undefined`, so that a script can test for it. Its name is kept for the error's hint.
    const noteMissing = {
      __proto__: null,
      /** @type {(target: Record<string | symbol, unknown>, name: string | symbol) => unknown} */
      get(target, name) {
        if (typeof name === "string" && !(name in target)) native(MISSING_TOOL, name);
        return target[name];
      },
    };
    const tools = create(new Proxy({}, noteMissing));
    /** @type {ToolEntry[]} */
    const table = parse(native(TOOL_NAMES) ?? "[]");
    for (let index = 0; index < table.length; index++) {
      const name = table[index][0];
      define(tools, name, makeTool(index, table[index]), true);
    }
    return tools;
  }

  function listTools() {
    /** @type {{ declaration: string }[]} */
    const list = parse(native(ALL_TOOLS) ?? "[]");
    // `declaration` is not enumerable, so that printing the list stays short.
    for (let index = 0; index < list.length; index++)
      define(list[index], "declaration", list[index].declaration, false);
    return list;
  }

  /**
   * Defines a global that is made on first use. The realm exists before its cell's tools are known, and most scripts
   * need few of the others.
   * @type {(name: string, make: () => unknown) => void}
   */
  function defineLazily(name, make) {
    /** @type {unknown} */
    let value;
    defineProperty(globalThis, name, {
      get: () => (value ??= make()),
      set: (replacement) => void (value = replacement),
      enumerable: true,
      configurable: true,
    });
  }

  // Timers

  /** @type {Record<number, () => void>} */
  const timers = create(null);
  let lastTimer = 0;

  /** @type {(callback: unknown, delay?: unknown, ...values: unknown[]) => number} */
  function setTimeout(callback, delay, ...values) {
    if (typeof callback !== "function") throw caught("setTimeout expects a function as its first argument");
    return setTimer(() => apply(callback, undefined, values), delay);
  }

  /** @type {WebSupport["setTimeout"]} */
  function setTimer(callback, delay, id = ++lastTimer) {
    const ms = Number(delay);
    timers[id] = callback;
    native(SET_TIMER, id, ms > 0 && ms < Infinity ? ms : 0);
    return id;
  }

  /** @type {(id: unknown) => void} */
  function clearTimeout(id) {
    if (typeof id !== "number" || !(id in timers)) return;
    delete timers[id];
    native(CLEAR_TIMER, id);
  }

  // Promises in the order that they settle

  /** @type {(iterable: Iterable<unknown>) => AsyncGenerator<object>} */
  function as_settled(iterable) {
    /** @type {Record<number, object>} */
    const records = create(null);
    let total = 0;
    let settled = 0;
    /** @type {((value: void) => void) | undefined} */
    let wake;
    /** @type {(index: unknown, promise: unknown) => Promise<void>} */
    const subscribe = async (index, promise) => {
      total++;
      let record;
      try {
        record = { index, status: "fulfilled", value: await promise };
      } catch (reason) {
        record = { index, status: "rejected", reason };
      }
      records[settled++] = record;
      wake?.();
    };
    if (iterable instanceof Map) for (const [key, promise] of iterable) void subscribe(key, promise);
    else for (const promise of iterable) void subscribe(total, promise);

    return (async function* () {
      for (let next = 0; next < total; next++) {
        if (next === settled) await new Promise((resolve) => (wake = resolve));
        const record = records[next];
        delete records[next];
        yield record;
      }
    })();
  }

  /** @type {(iterable: Iterable<unknown>, callback: unknown) => Promise<void>} */
  async function stream_settled(iterable, callback) {
    if (typeof callback !== "function") throw new TypeError("stream_settled expects a function as its second argument");
    for await (const record of as_settled(iterable)) await callback(record);
  }

  // The engine's hooks

  /** @type {(thrown: unknown, position?: string) => void} */
  function fail(given, position = "") {
    try {
      const thrown = failureAsText(given);
      const stack = isObject(thrown) ? thrown.stack : undefined;
      if (typeof stack === "string") {
        native(THROW_ERROR, isError(thrown) ? wellFormed(summary(thrown)) : "", wellFormed(stack + position));
      } else {
        const text = String(thrown);
        native(THROW_VALUE, text === "[object Object]" ? toText(thrown) : wellFormed(text));
      }
    } catch {
      native(THROW_VALUE, "The script threw a value that cannot be turned into text.");
    }
  }

  /**
   * Whether `code`, which starts with no comment, is one function and nothing else. This runs before the script, so the
   * built-ins can still be trusted.
   * @type {(code: string) => boolean}
   */
  function isLoneFunction(code) {
    const isArrow = (/** @type {string} */ text) => /^(async\s*)?(\([^()]*\)|[\w$]+)\s*=>/.test(text);
    // Compile the declaration as a method, because a method cannot be the start of a longer expression.
    const isDeclaration = (/** @type {string} */ text) =>
      /^(async\s+)?function\b/.test(text) && compiles(`{${text.replace(/function\s*[\w$]*/, "method")}\n}`);
    const statement = code.trimEnd().replace(/;$/, "");
    if (isArrow(statement) || isDeclaration(statement)) return true;
    const inner = /^\(([^]*)\)$/.exec(statement)?.[1].trim() ?? "";
    return (isArrow(inner) && compiles(`[${inner}\n]`)) || isDeclaration(inner);
  }

  /** @type {(exports: { default?: unknown }) => Promise<void>} */
  async function callDefaultExport({ default: main }) {
    const value = typeof main === "function" ? await main() : IS_FORGIVING ? await main : undefined;
    if (value !== undefined) native(TEXT, toText(value));
  }

  /** @type {(kind: number, id: number, body: string) => void} */
  function deliver(kind, id, body) {
    if (kind === TIMER) return runTimer(id);
    const { resolve, reject, list } = calls[id];
    if (kind !== PART_REPLY) delete calls[id];
    try {
      if (kind === ERROR_REPLY) reject(caught(body));
      else if (kind === PART_REPLY) apply(push, (calls[id].list ??= []), parse(body));
      else if (kind === AFTER_PARTS_REPLY) resolve(around(list, parse(body)));
      else resolve(kind === JSON_REPLY ? parse(body) : body);
    } catch (thrown) {
      reject(caught(plain(thrown)));
    }
  }

  /** @type {(list: unknown, rest: [] | [string, object]) => unknown} */
  function around(list, rest) {
    if (rest.length === 0) return list;
    define(rest[1], rest[0], list, true);
    return rest[1];
  }

  /** @type {(id: number) => void} */
  function runTimer(id) {
    const callback = timers[id];
    delete timers[id];
    try {
      callback?.();
    } catch (thrown) {
      fail(thrown);
      native(EXIT);
    }
  }

  // Globals

  /** @type {(helper: (...values: unknown[]) => unknown) => (...values: unknown[]) => unknown} */
  const asHelper =
    (helper) =>
    (...values) => {
      try {
        return apply(helper, undefined, values);
      } catch (thrown) {
        throw caught(plain(thrown));
      }
    };

  const global = /** @type {Record<string, unknown>} */ (globalThis);
  global.text = asHelper((...values) => void native(TEXT, toLine(values)));
  global.image = asHelper(emitImage);
  global.audio = asHelper(emitAudio);
  global.generatedImage = asHelper(emitGeneratedImage);
  global.notify = asHelper(emitNotification);
  global.store = asHelper(store);
  global.load = asHelper(load);
  global.exit = () => void native(EXIT);
  global.yield_control = () => void native(YIELD);
  global.setTimeout = setTimeout;
  global.clearTimeout = clearTimeout;
  global.as_settled = as_settled;
  global.stream_settled = stream_settled;
  defineLazily("tools", makeTools);
  defineLazily("ALL_TOOLS", listTools);

  // Remove the globals that one engine or the other has beyond standard JavaScript.
  for (const name of [
    "Atomics",
    "DOMException",
    "InternalError",
    "SharedArrayBuffer",
    "WebAssembly",
    "atob",
    "btoa",
    "console",
    "performance",
    "queueMicrotask",
  ]) {
    delete global[name];
  }
  // Through `prepareStackTrace`, QuickJS would give a script the prelude's own functions.
  Reflect.deleteProperty(Error, "prepareStackTrace");

  if (IS_FORGIVING) {
    const made = create(null);
    /** @type {WebSupport} */
    const support = {
      operate: (operation, input) => native(WEB, operation, input),
      use: (file) => (made[file] ??= evaluate(`"use strict"; ${native(WEB, "source", file)}`)(support)),
      print: /** @type {WebSupport["print"]} */ (global.text),
      toText,
      setTimeout: setTimer,
      clearTimeout,
    };
    /** @type {(file: string, ...names: string[]) => void} */
    const defineFrom = (file, ...names) => names.forEach((name) => defineLazily(name, () => support.use(file)[name]));
    defineFrom("buffer", "Buffer");
    defineFrom("clone", "structuredClone");
    defineFrom("console", "console");
    defineFrom("crypto", "crypto");
    defineFrom("encoding", "TextEncoder", "TextDecoder", "atob", "btoa");
    defineFrom("timing", "performance", "setInterval", "clearInterval", "queueMicrotask");
    defineFrom("url", "URL", "URLSearchParams");
  }

  return [deliver, fail, isLoneFunction, callDefaultExport];
};
