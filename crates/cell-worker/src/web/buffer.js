/** The common uses of Node's `Buffer`: text to bytes and back, joining, comparing and reading numbers. @param {WebSupport} support */
({ use }) => {
  const { TextEncoder, TextDecoder, bytesOf, toLatin1, fromLatin1 } = use("encoding");
  /** @type {(label: string) => (bytes: Uint8Array) => string} */
  const decoder = (label) => (bytes) => new TextDecoder(label, { ignoreBOM: true }).decode(bytes);

  /** Like Node, this reads either alphabet, and skips what is in neither. @type {(text: string) => Uint8Array} */
  function fromBase64(text) {
    const digits = text
      .split("=", 1)[0]
      .replaceAll("-", "+")
      .replaceAll("_", "/")
      .replace(/[^A-Za-z0-9+/]/g, "");
    return Uint8Array.fromBase64(digits.length % 4 === 1 ? digits.slice(0, -1) : digits);
  }

  /** @type {(text: string) => Uint8Array} */
  function fromHex(text) {
    const digits = /^[0-9a-f]*/i.exec(text)?.[0] ?? "";
    return Uint8Array.fromHex(digits.slice(0, digits.length - (digits.length % 2)));
  }

  /** @type {Record<string, { toBytes: (text: string) => Uint8Array, toText: (bytes: Uint8Array) => string }>} */
  const encodings = {
    utf8: { toBytes: (text) => new TextEncoder().encode(text), toText: decoder("utf-8") },
    utf16le: {
      toBytes: (text) => bytesOf(Uint16Array.from(text.split(""), (unit) => unit.charCodeAt(0))),
      toText: decoder("utf-16le"),
    },
    latin1: { toBytes: fromLatin1, toText: toLatin1 },
    ascii: { toBytes: fromLatin1, toText: (bytes) => toLatin1(bytes.map((byte) => byte & 0x7f)) },
    hex: { toBytes: fromHex, toText: (bytes) => bytes.toHex() },
    base64: { toBytes: fromBase64, toText: (bytes) => bytes.toBase64() },
    base64url: { toBytes: fromBase64, toText: (bytes) => bytes.toBase64({ alphabet: "base64url", omitPadding: true }) },
  };

  function encodingNamed(name = "utf8") {
    const key = name.toLowerCase().replace("-", "").replace("binary", "latin1").replace("ucs2", "utf16le");
    if (!Object.hasOwn(encodings, key)) throw new TypeError(`Unknown encoding: ${name}`);
    return encodings[key];
  }

  /** @type {any} Buffer's `from` and `toString` do not have the signatures of those that they replace. */
  const Bytes = Uint8Array;

  class Buffer extends Bytes {
    /** @type {(value: any, encodingOrOffset?: any, length?: number) => Buffer} */
    static from(value, encodingOrOffset, length) {
      if (typeof value === "string") return Reflect.construct(Buffer, [encodingNamed(encodingOrOffset).toBytes(value)]);
      if (typeof value !== "object" || value === null) throw new TypeError("Buffer.from expects text or bytes.");
      return Reflect.construct(Buffer, [value.type === "Buffer" ? value.data : value, encodingOrOffset, length]);
    }

    /** @type {(size: number, fill?: number | string, encoding?: string) => Buffer} */
    static alloc(size, fill = 0, encoding) {
      const pattern = typeof fill === "number" ? [fill] : bytesOf(Buffer.from(fill, encoding));
      const buffer = Reflect.construct(Buffer, [size]);
      return fill
        ? buffer.map((/** @type {number} */ _, /** @type {number} */ at) => pattern[at % pattern.length])
        : buffer;
    }

    /** @type {(list: Uint8Array[], length?: number) => Buffer} */
    static concat(list, length = list.reduce((sum, bytes) => sum + bytes.length, 0)) {
      const joined = Buffer.alloc(length);
      let at = 0;
      for (const bytes of list) {
        const fitting = bytes.subarray(0, length - at);
        joined.set(fitting, at);
        at += fitting.length;
      }
      return joined;
    }

    /** @type {(value: string | ArrayBuffer, encoding?: string) => number} */
    static byteLength(value, encoding) {
      return (typeof value === "string" ? encodingNamed(encoding).toBytes(value) : value).byteLength;
    }

    /** @type {(value: unknown) => boolean} */
    static isBuffer(value) {
      return value instanceof Buffer;
    }

    /** @type {(left: unknown, right: unknown) => number} */
    static compare(left, right) {
      const [first, second] = [toLatin1(bytesOf(left)), toLatin1(bytesOf(right))];
      return first < second ? -1 : Number(first > second);
    }

    /** @type {(encoding?: string, start?: number, end?: number) => string} */
    toString(encoding, start, end) {
      return encodingNamed(encoding).toText(bytesOf(this).subarray(start, end));
    }

    toJSON() {
      return { type: "Buffer", data: [...bytesOf(this)] };
    }

    /** @type {(other: unknown) => boolean} */
    equals(other) {
      return Buffer.compare(this, other) === 0;
    }

    /** As in Node, a slice shares its memory. @type {(start?: number, end?: number) => Buffer} */
    slice(start, end) {
      return this.subarray(start, end);
    }

    /** @type {(wanted: number | string | Uint8Array, from?: number) => number} */
    indexOf(wanted, from = 0) {
      const needle = Buffer.from(typeof wanted === "number" ? [wanted] : wanted).toString("latin1");
      return this.toString("latin1").indexOf(needle, from < 0 ? this.length + from : from);
    }

    /** @type {(wanted: number | string | Uint8Array, from?: number) => boolean} */
    includes(wanted, from) {
      return this.indexOf(wanted, from) >= 0;
    }
  }

  // Methods such as `readUInt32BE` and `writeInt8` are those of a DataView under other names.
  const NUMBERS = { UInt8: "Uint8", Int8: "Int8", UInt16: "Uint16", Int16: "Int16", UInt32: "Uint32", Int32: "Int32" };
  const WIDE_NUMBERS = { Float: "Float32", Double: "Float64", BigUInt64: "BigUint64", BigInt64: "BigInt64" };
  /** @type {(buffer: Buffer) => any} */
  const viewOf = (buffer) => new DataView(buffer.buffer, buffer.byteOffset, buffer.byteLength);
  for (const [name, type] of Object.entries({ ...NUMBERS, ...WIDE_NUMBERS })) {
    const bytes = Number(type.replace(/\D/g, "")) / 8;
    for (const order of bytes === 1 ? [""] : ["BE", "LE"]) {
      Buffer.prototype[`read${name}${order}`] = function (offset = 0) {
        return viewOf(this)[`get${type}`](offset, order === "LE");
      };
      Buffer.prototype[`write${name}${order}`] = function (/** @type {unknown} */ value, offset = 0) {
        viewOf(this)[`set${type}`](offset, value, order === "LE");
        return offset + bytes;
      };
    }
  }

  return { Buffer };
};
