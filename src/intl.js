/**
 * Answers a QuickJS cell's `Intl` calls (quickjs/intl.js in the worker) with the host's own.
 * The request is untrusted: it reaches only what is listed here, with plain data of a bounded size.
 */
(() => {
  "use strict";

  /** @typedef {{ kind: string, init?: unknown[], member: string, values: unknown[] }} Request */
  /** @typedef {{ undefined?: true, number?: string, bigint?: string, fields?: [string, unknown][] }} Tagged */

  const FORMATTERS =
    /^(Collator|DisplayNames|Locale|PluralRules|Segmenter|(DateTime|Duration|List|Number|RelativeTime)Format)$/;
  const FORMATTER_MEMBERS =
    /^(format(Range)?(ToParts)?|select(Range)?|of|resolvedOptions|segment|toString|m(ax|in)imize|baseName|calendar|caseFirst|collation|hourCycle|language|numberingSystem|numeric|region|script)$/;
  const STATIC_MEMBERS = /^(supportedLocalesOf|getCanonicalLocales|supportedValuesOf)$/;
  const LOCALE_METHODS = /^toLocale((Date|Time)?String|(Upper|Lower)Case)$/;
  /**
   * The length limit for slow inputs. Some runtimes take quadratic time to segment text, and to parse a number or a
   * list of locales.
   */
  const MAX_SLOW_LENGTH = 4096;
  const MAX_CACHED_FORMATTERS = 64;

  /** A cache of formatters, because making one costs far more than using it. @type {Map<string, object>} */
  const formatters = new Map();

  /** @type {(value: unknown) => string} */
  function short(value) {
    const text = String(value);
    if (text.length > MAX_SLOW_LENGTH) throw new RangeError("This is too long for one Intl call on this engine");
    return text;
  }

  /** @type {(value: unknown) => unknown} */
  function decode(value) {
    if (Array.isArray(value)) return value.map(decode);
    if (typeof value !== "object" || value === null) return value;
    const { number, bigint, fields } = /** @type {Tagged} */ (value);
    if (number !== undefined) return Number(number);
    if (bigint !== undefined) return BigInt(short(bigint));
    return fields && Object.fromEntries(fields.map(([key, field]) => [key, decode(field)]));
  }

  /** @type {(kind: string, init: unknown[]) => object} */
  function formatterFor(kind, init) {
    const key = short(kind + JSON.stringify(init));
    if (formatters.size >= MAX_CACHED_FORMATTERS) formatters.clear();
    /** @type {object} */
    const formatter = formatters.get(key) ?? Reflect.construct(Reflect.get(Intl, kind), init.map(decode));
    formatters.set(key, formatter);
    return formatter;
  }

  /** @type {(request: Request) => unknown} */
  function receiverOf({ kind, init, member, values }) {
    if (init && FORMATTERS.test(kind) && FORMATTER_MEMBERS.test(member)) return formatterFor(kind, init);
    short(JSON.stringify(values));
    if (init && LOCALE_METHODS.test(member))
      return kind === "Date" ? new Date(Number(decode(init[0]))) : decode(init[0]);
    if (STATIC_MEMBERS.test(member)) return FORMATTERS.test(kind) ? Reflect.get(Intl, kind) : Intl;
    throw new TypeError("Intl has no such function");
  }

  /** @type {(request: Request) => unknown} */
  function answer(request) {
    const receiver = receiverOf(request);
    if (receiver instanceof Intl.Segmenter && request.member === "segment") {
      return Array.from(receiver.segment(short(request.values[0])), (part) => [part.segment.length, part.isWordLike]);
    }
    const member = Reflect.get(Object(receiver), request.member);
    return typeof member === "function" ? Reflect.apply(member, receiver, request.values.map(decode)) : member;
  }

  return (/** @type {Request} */ request) => {
    try {
      const value = answer(request);
      return { value: value instanceof Intl.Locale ? value.toString() : value };
    } catch (error) {
      return { error: Object(error).name, message: Object(error).message };
    }
  };
})();
