/** `URL` and `URLSearchParams`. @param {WebSupport} support */
({ operate }) => {
  /** @type {(value: unknown) => string} */
  const asText = (value) => `${value}`.toWellFormed();
  /** @type {(query: string) => [string, string][]} */
  const parseQuery = (query) => JSON.parse(operate("parse-query", query.replace(/^\?/, "")) ?? "[]");

  /** The pairs of each URLSearchParams, and how it tells its URL of a change. */
  const states = /** @type {WeakMap<object, { pairs: [string, string][], onChange?: () => void }>} */ (new WeakMap());
  /** @type {(parameters: object) => [string, string][]} */
  const pairsOf = (parameters) => states.get(parameters)?.pairs ?? [];

  /** @type {(parameters: object, pairs: [string, string][]) => void} */
  function change(parameters, pairs) {
    const state = { ...states.get(parameters), pairs };
    states.set(parameters, state);
    state.onChange?.();
  }

  class URLSearchParams {
    constructor(/** @type {any} */ given = "") {
      if (typeof given !== "object" || given === null) change(this, parseQuery(asText(given ?? "")));
      else {
        const pairs = Symbol.iterator in given ? [...given] : Object.entries(given);
        change(
          this,
          pairs.map(([name, value]) => [asText(name), asText(value)]),
        );
      }
    }

    get size() {
      return pairsOf(this).length;
    }

    /** @type {(name: unknown, value: unknown) => void} */
    append(name, value) {
      pairsOf(this).push([asText(name), asText(value)]);
      change(this, pairsOf(this));
    }

    /** @type {(name: unknown, value?: unknown) => void} */
    delete(name, value) {
      const stays = (/** @type {string[]} */ pair) =>
        pair[0] !== asText(name) || (value !== undefined && pair[1] !== asText(value));
      change(this, pairsOf(this).filter(stays));
    }

    /** @type {(name: unknown, value: unknown) => void} */
    set(name, value) {
      const first = pairsOf(this).find((pair) => pair[0] === asText(name));
      if (!first) return this.append(name, value);
      first[1] = asText(value);
      const stays = (/** @type {string[]} */ pair) => pair === first || pair[0] !== first[0];
      change(this, pairsOf(this).filter(stays));
    }

    /** @type {(name: unknown) => string[]} */
    getAll(name) {
      return pairsOf(this).flatMap((pair) => (pair[0] === asText(name) ? [pair[1]] : []));
    }

    /** @type {(name: unknown) => string | null} */
    get(name) {
      return this.getAll(name)[0] ?? null;
    }

    /** @type {(name: unknown, value?: unknown) => boolean} */
    has(name, value) {
      return this.getAll(name).some((found) => value === undefined || found === asText(value));
    }

    sort() {
      const sorted = pairsOf(this).toSorted(([left], [right]) => (left < right ? -1 : Number(left > right)));
      change(this, sorted);
    }

    /** @type {(visit: (value: string, name: string, all: this) => void, self?: unknown) => void} */
    forEach(visit, self) {
      for (const [name, value] of this) visit.call(self, value, name, this);
    }

    entries() {
      return pairsOf(this)
        .map(([name, value]) => [name, value])
        .values();
    }

    keys() {
      return this.entries().map(([name]) => name);
    }

    values() {
      return this.entries().map(([, value]) => value);
    }

    [Symbol.iterator]() {
      return this.entries();
    }

    get [Symbol.toStringTag]() {
      return "URLSearchParams";
    }

    toString() {
      return operate("write-query", JSON.stringify(pairsOf(this)));
    }
  }

  /** @type {(text: unknown, base?: unknown) => Record<string, string> | null} */
  const parse = (text, base) =>
    JSON.parse(
      operate("parse-url", JSON.stringify([asText(text), base === undefined ? null : asText(base)])) ?? "null",
    );

  /** @type {(text: unknown, base?: unknown) => Record<string, string>} */
  function parseOrThrow(text, base) {
    const parts = parse(text, base);
    if (!parts) throw Object.assign(new TypeError(`Invalid URL: ${text}`), { code: "ERR_INVALID_URL" });
    return parts;
  }

  class URL {
    #parts;
    #parameters = new URLSearchParams();

    constructor(/** @type {unknown} */ text, /** @type {unknown} */ base = undefined) {
      this.#parts = parseOrThrow(text, base);
      this.#readQuery();
    }

    static {
      for (const name of Object.keys(parseOrThrow("http://example.com"))) {
        Object.defineProperty(this.prototype, name, {
          enumerable: true,
          /** @this {URL} */
          get() {
            return this.#parts[name];
          },
          /** @this {URL} */
          set(value) {
            this.#set(name, value);
            this.#readQuery();
          },
        });
      }
    }

    /** @type {(text: unknown, base?: unknown) => boolean} */
    static canParse(text, base) {
      return parse(text, base) !== null;
    }

    /** @type {(text: unknown, base?: unknown) => URL | null} */
    static parse(text, base) {
      return URL.canParse(text, base) ? new URL(text, base) : null;
    }

    /** @type {(name: string, value: unknown) => void} */
    #set(name, value) {
      const input = JSON.stringify([this.#parts.href, asText(value)]);
      this.#parts = name === "href" ? parseOrThrow(value) : JSON.parse(operate(`change-url ${name}`, input) ?? "");
    }

    #readQuery() {
      const onChange = () => this.#set("search", this.#parameters);
      states.set(this.#parameters, { pairs: parseQuery(this.#parts.search), onChange });
    }

    get searchParams() {
      return this.#parameters;
    }

    toString() {
      return this.#parts.href;
    }

    toJSON() {
      return this.#parts.href;
    }
  }

  return { URL, URLSearchParams };
};
