/**
 * `JSON.stringify` writes a Map, a Set or an Error as `{}`, and bytes as `{"0":7}`. This turns such values into plain
 * data first. Both the host and a cell use it, so that values cross the same way in each direction.
 */
() => {
  "use strict";

  /** A replacer for `JSON.stringify`. @type {(key: string, value: unknown) => unknown} */
  function toPlain(_key, value) {
    if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
    const object = /** @type {any} */ (value);
    // Unlike `instanceof`, the tag also identifies a value that another realm has made.
    const kind = Object.prototype.toString.call(value).slice(8, -1);
    switch (kind) {
      case "Object":
        return value;
      case "Map":
        return [...object.keys()].every((key) => typeof key === "string") ? Object.fromEntries(object) : [...object];
      case "Error":
        return { name: object.name, message: object.message, cause: object.cause, ...object };
      case "RegExp":
        return String(value);
      case "ArrayBuffer":
        return [...new Uint8Array(object)];
      case "DataView":
        return [...new Uint8Array(object.buffer, object.byteOffset, object.byteLength)];
      case "Headers":
      case "URLSearchParams":
        return [...object];
      case "Promise":
        throw new TypeError("A Promise has no value yet. Await it first.");
      case "Generator":
      case "AsyncGenerator":
      case "WeakMap":
      case "WeakSet":
        throw new TypeError(`A ${kind} cannot be written as JSON. Put its values in an array.`);
      default:
        return kind === "Set" || kind.endsWith("Iterator") || kind === "Iterator Helper" || ArrayBuffer.isView(value)
          ? [...object]
          : value;
    }
  }

  return {
    toPlain,
    /**
     * Whether `json` may have lost data. A replacer is several times slower, so `toPlain` is used only then.
     * @type {(json: string) => boolean}
     */
    mayHaveLostData: (json) => json.includes("{}") || json.includes('{"0":'),
  };
};
