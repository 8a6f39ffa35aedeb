/** `structuredClone`. */
() => {
  const ERRORS = [EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError];

  /** Copies an object without the values in it. @type {(value: any, clone: (value: unknown) => any) => any} */
  function emptyCopy(value, clone) {
    if (Array.isArray(value)) return Object.assign([], { length: value.length });
    if (value instanceof Map) return new Map();
    if (value instanceof Set) return new Set();
    if (value instanceof Date) return new Date(value);
    if (value instanceof RegExp) return new RegExp(value);
    if (value instanceof ArrayBuffer) return value.slice();
    if ([Boolean, Number, String, BigInt].some((type) => value instanceof type)) return Object(value.valueOf());
    if (ArrayBuffer.isView(value)) {
      const type = Reflect.get(globalThis, Reflect.get(value, Symbol.toStringTag));
      return new type(clone(value.buffer), value.byteOffset, Reflect.get(value, "length") ?? value.byteLength);
    }
    if (value instanceof Error) return new (ERRORS.find(({ name }) => name === value.name) ?? Error)(value.message);
    return [Promise, WeakMap, WeakSet, WeakRef].some((type) => value instanceof type) ? refuse(value) : {};
  }

  /** @type {(value: unknown) => never} */
  function refuse(value) {
    const what = typeof value === "object" ? String(value) : `A ${typeof value}`;
    throw Object.assign(new Error(`${what} cannot be cloned.`), { name: "DataCloneError" });
  }

  /** @type {(original: unknown) => unknown} */
  function structuredClone(original) {
    const copies = new Map();
    /** @type {(value: any) => unknown} */
    function clone(value) {
      if (typeof value === "function" || typeof value === "symbol") refuse(value);
      if (typeof value !== "object" || value === null) return value;
      if (copies.has(value)) return copies.get(value);
      const copy = emptyCopy(value, clone);
      copies.set(value, copy);
      if (copy instanceof Map) for (const [key, item] of value) copy.set(clone(key), clone(item));
      else if (copy instanceof Set) for (const item of value) copy.add(clone(item));
      else if (copy instanceof Error && "cause" in value) copy.cause = clone(value.cause);
      else if (Array.isArray(copy) || copy.constructor === Object) {
        // The keys are defined and not assigned, because one may be `__proto__`.
        for (const [key, item] of Object.entries(value))
          Object.defineProperty(copy, key, {
            value: clone(item),
            enumerable: true,
            writable: true,
            configurable: true,
          });
      }
      return copy;
    }
    return clone(original);
  }

  return { structuredClone };
};
