/**
 * Gives QuickJS an `Intl` by forwarding each call, as plain data, to the host's own (the addon's src/intl.js).
 * Only comparing strings stays in the worker.
 *
 * @param {(operation: number, request: string) => string | undefined} native
 * @param {(resolvedOptions: unknown) => (left: string, right: string) => number} makeComparer
 */
(native, makeComparer) => {
  /** @typedef {{ kind: string, init: unknown[] }} Formatter */
  /** @typedef {{ segment: string, index: number, input: string, isWordLike?: boolean }} Segment */

  /** Text goes to the host in pieces this long, so that segmenting a long text never stalls it. */
  const SEGMENT_WINDOW = 512;
  const { parse, stringify } = JSON;

  /** What each `Intl` object was made from. @type {WeakMap<object, Formatter>} */
  const formatters = new WeakMap();

  /**
   * Encodes a value for the host, with tags for what JSON would lose, such as `undefined` and a BigInt.
   * @type {(value: unknown) => unknown}
   */
  function encode(value) {
    if (value === undefined) return { undefined: true };
    if (typeof value === "number") return { number: Object.is(value, -0) ? "-0" : `${value}` };
    if (typeof value === "bigint") return { bigint: `${value}` };
    if (typeof value !== "object" || value === null) return typeof value === "function" ? `${value}` : value;
    if (value instanceof Date || value instanceof Number) return encode(+value);
    if (value instanceof String || formatters.get(value)?.kind === "Locale") return `${value}`;
    if (Symbol.iterator in value) return Array.from(/** @type {Iterable<unknown>} */ (value), encode);
    const fields = [];
    for (const key in value) fields.push([key, encode(Reflect.get(value, key))]);
    return { fields };
  }

  /** @type {<T>(kind: string, init: unknown[] | undefined, member: string, values?: unknown[]) => T} */
  function forward(kind, init, member, values = []) {
    const { value, error, message } = parse(
      native(INTL, stringify({ kind, init, member, values: values.map(encode) })) ?? "{}",
    );
    if (error) throw new (error === "RangeError" ? RangeError : TypeError)(message);
    return value;
  }

  /** @type {(self: object) => Formatter} */
  function formatterOf(self) {
    const formatter = formatters.get(self);
    if (!formatter) throw new TypeError("This method needs the Intl object that it belongs to");
    return formatter;
  }

  /** @type {<T>(self: object, member: string, values?: unknown[]) => T} */
  const forwardMember = (self, member, values) =>
    forward(formatterOf(self).kind, formatterOf(self).init, member, values);

  /** @type {(target: object, name: PropertyKey, value: unknown) => void} */
  const define = (target, name, value) =>
    void Object.defineProperty(target, name, { value, writable: true, configurable: true });

  /** @type {(target: object, name: string, get: (this: object) => unknown) => void} */
  const defineGetter = (target, name, get) => void Object.defineProperty(target, name, { get, configurable: true });

  // Collation

  /** @type {Map<string, (left: string, right: string) => number>} */
  const comparers = new Map();

  /** @type {(init: unknown[]) => (left: string, right: string) => number} */
  function comparerFor(init) {
    const key = stringify(init);
    const comparer = comparers.get(key) ?? makeComparer(forward("Collator", init, "resolvedOptions"));
    comparers.set(key, comparer);
    return comparer;
  }

  /** @type {(locales: unknown, options: unknown) => (left: string, right: string) => number} */
  const comparerOf = (locales, options) => {
    // A sort passes the same arguments each time, and one `stringify` is much cheaper than encoding them.
    const key = typeof locales === "object" ? "" : `${locales} ${stringify(options)}`;
    const comparer = comparers.get(key) ?? comparerFor([encode(locales), encode(options)]);
    if (key) comparers.set(key, comparer);
    return comparer;
  };

  /** @type {((left: string, right: string) => number) | undefined} */
  let defaultComparer;

  // Segmentation

  /** @type {(segmenter: object, input: string) => Generator<Segment>} */
  function* segmentsOf(segmenter, input) {
    for (let start = 0, window = SEGMENT_WINDOW; start < input.length;) {
      /** @type {[length: number, isWordLike: boolean | null][]} */
      const found = forwardMember(segmenter, "segment", [input.slice(start, start + window)]);
      // The last two segments of a window may change once more text follows, so they are left for the next window.
      const certain = start + window < input.length ? found.slice(0, -2) : found;
      window = certain.length > 0 ? SEGMENT_WINDOW : window * 2;
      for (const [length, isWordLike] of certain) {
        const segment = { segment: input.slice(start, start + length), index: start, input };
        start += length;
        yield isWordLike === null ? segment : { ...segment, isWordLike };
      }
    }
  }

  /** @type {(this: object, text: unknown) => object} */
  function segment(text) {
    const input = `${text}`;
    return {
      [Symbol.iterator]: () => segmentsOf(this, input),
      containing: (at = 0) =>
        at < 0 ? undefined : segmentsOf(this, input).find(({ segment, index }) => at < index + segment.length),
    };
  }

  // The Intl object

  function makeIntl() {
    const range = ["formatToParts", "formatRange", "formatRangeToParts"];
    const methods = {
      Collator: [],
      DateTimeFormat: range,
      DisplayNames: ["of"],
      DurationFormat: ["format", "formatToParts"],
      ListFormat: ["format", "formatToParts"],
      Locale: ["toString"],
      NumberFormat: range,
      PluralRules: ["select", "selectRange"],
      RelativeTimeFormat: ["format", "formatToParts"],
      Segmenter: [],
    };
    /** @type {Record<string, { prototype: object, new (...init: unknown[]): object }>} */
    const intl = {};
    for (const [kind, names] of Object.entries(methods)) {
      const isLocale = kind === "Locale";
      /** @type {(this: object, ...values: unknown[]) => object} */
      function Formatter(...values) {
        const self = new.target ? this : Object.create(Formatter.prototype);
        formatters.set(self, { kind, init: values.map(encode) });
        // Call the host once, so that bad locales and options throw here, as they do in a real constructor.
        forwardMember(self, isLocale ? "toString" : "resolvedOptions");
        return self;
      }
      for (const name of isLocale ? names : [...names, "resolvedOptions"]) {
        /** @type {(this: object, ...values: unknown[]) => unknown} */
        function method(...values) {
          return forwardMember(this, name, values);
        }
        define(Formatter.prototype, name, method);
      }
      /** @type {(...values: unknown[]) => unknown} */
      const supportedLocalesOf = (...values) => forward(kind, undefined, "supportedLocalesOf", values);
      if (!isLocale) define(Formatter, "supportedLocalesOf", supportedLocalesOf);
      Object.defineProperty(Formatter, "name", { value: kind });
      define(Formatter.prototype, Symbol.toStringTag, `Intl.${kind}`);
      define(intl, kind, Formatter);
    }

    // Both `format` functions and `compare` are bound, so that they can be passed to `map` and `sort`.
    for (const { prototype } of [intl.DateTimeFormat, intl.NumberFormat]) {
      defineGetter(prototype, "format", function () {
        return (/** @type {unknown} */ value) => forwardMember(this, "format", [value]);
      });
    }
    defineGetter(intl.Collator.prototype, "compare", function () {
      const compare = comparerFor(formatterOf(this).init);
      return (/** @type {unknown} */ left, /** @type {unknown} */ right) => compare(`${left}`, `${right}`);
    });

    define(intl.Segmenter.prototype, "segment", segment);
    const localeFields =
      "baseName calendar caseFirst collation hourCycle language numberingSystem numeric region script";
    for (const name of localeFields.split(" ")) {
      defineGetter(intl.Locale.prototype, name, function () {
        return forwardMember(this, name);
      });
    }
    for (const name of ["maximize", "minimize"]) {
      /** @type {(this: object) => object} */
      function resize() {
        return new intl.Locale(forwardMember(this, name));
      }
      define(intl.Locale.prototype, name, resize);
    }
    for (const name of ["getCanonicalLocales", "supportedValuesOf"]) {
      define(intl, name, (/** @type {unknown} */ value) => forward("Intl", undefined, name, [value]));
    }
    define(intl, Symbol.toStringTag, "Intl");
    return intl;
  }

  /** @type {object | undefined} */
  let intl;
  defineGetter(globalThis, "Intl", () => (intl ??= makeIntl()));

  // The locale methods of the built-in types

  /** @type {(type: { name: string, prototype: { valueOf(): unknown } }, name: string) => void} */
  function forwardLocaleMethod(type, name) {
    const { valueOf } = type.prototype;
    /** @type {(this: unknown, locales: unknown, options: unknown) => unknown} */
    function method(locales, options) {
      return forward(type.name, [encode(valueOf.call(this))], name, [locales, options]);
    }
    define(type.prototype, name, method);
  }
  forwardLocaleMethod(Date, "toLocaleString");
  forwardLocaleMethod(Date, "toLocaleDateString");
  forwardLocaleMethod(Date, "toLocaleTimeString");
  forwardLocaleMethod(Number, "toLocaleString");
  forwardLocaleMethod(BigInt, "toLocaleString");
  forwardLocaleMethod(String, "toLocaleUpperCase");
  forwardLocaleMethod(String, "toLocaleLowerCase");

  /** @type {(this: ArrayLike<{ toLocaleString(...values: unknown[]): string }>, locales: unknown, options: unknown) => string} */
  function toLocaleString(locales, options) {
    return Array.from(this, (item) => item?.toLocaleString(locales, options) ?? "").join(",");
  }
  define(Array.prototype, "toLocaleString", toLocaleString);
  define(Object.getPrototypeOf(Uint8Array.prototype), "toLocaleString", toLocaleString);

  /** @type {(this: unknown, other: unknown, locales: unknown, options: unknown) => number} */
  function localeCompare(other, locales, options) {
    const compare =
      locales === undefined && options === undefined
        ? (defaultComparer ??= comparerFor([]))
        : comparerOf(locales, options);
    return compare(typeof this === "string" ? this : `${this}`, typeof other === "string" ? other : `${other}`);
  }
  define(String.prototype, "localeCompare", localeCompare);
};
