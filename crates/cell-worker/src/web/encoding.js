/** `TextEncoder`, `TextDecoder`, `atob` and `btoa`. @param {WebSupport} support */
({ operate }) => {
  /** A view of the same memory. @type {(data: unknown) => Uint8Array} */
  function bytesOf(data) {
    if (ArrayBuffer.isView(data)) return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
    if (data instanceof ArrayBuffer) return new Uint8Array(data);
    throw new TypeError("Expected bytes, such as a Uint8Array. new TextEncoder().encode(text) makes them.");
  }

  /** One character for each byte. @type {(bytes: Uint8Array) => string} */
  function toLatin1(bytes) {
    let text = "";
    for (let at = 0; at < bytes.length; at += 8192) text += String.fromCharCode(...bytes.subarray(at, at + 8192));
    return text;
  }

  /** @type {(text: string) => Uint8Array} */
  function fromLatin1(text) {
    const bytes = new Uint8Array(text.length);
    for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
    return bytes;
  }

  /** @type {(message: string) => Error} */
  const invalidCharacter = (message) => Object.assign(new Error(message), { name: "InvalidCharacterError" });

  /** @type {(text: unknown) => string} */
  function btoa(text) {
    if (/[\u0100-\uffff]/.test(`${text}`))
      throw invalidCharacter('btoa takes only Latin-1. Use Buffer.from(text).toString("base64").');
    return fromLatin1(`${text}`).toBase64();
  }

  /** @type {(base64: unknown) => string} */
  function atob(base64) {
    try {
      return toLatin1(Uint8Array.fromBase64(`${base64}`));
    } catch {
      throw invalidCharacter('That is not base64. For the URL alphabet, use Buffer.from(text, "base64url").');
    }
  }

  class TextEncoder {
    get encoding() {
      return "utf-8";
    }

    encode(text = "") {
      return Uint8Array.fromBase64(operate("encode", `${text}`) ?? "");
    }
  }

  /** How many bytes at the end of UTF-8 are only the start of a character. @type {(bytes: Uint8Array) => number} */
  function unfinishedBytes(bytes) {
    for (let count = 1; count <= Math.min(3, bytes.length); count++) {
      const byte = bytes[bytes.length - count];
      if (byte >> 6 !== 0b10) return Math.clz32(~byte << 24) > count ? count : 0;
    }
    return 0;
  }

  class TextDecoder {
    #held = new Uint8Array();
    #hasBegun = false;

    constructor(label = "utf-8", { fatal = false, ignoreBOM = false } = {}) {
      const encoding = operate("encoding", `${label}`);
      if (encoding === undefined) throw new RangeError(`There is no encoding "${label}".`);
      this.encoding = encoding;
      this.fatal = fatal;
      this.ignoreBOM = ignoreBOM;
    }

    decode(/** @type {unknown} */ data = new Uint8Array(), { stream = false } = {}) {
      const given = bytesOf(data);
      const bytes = new Uint8Array(this.#held.length + given.length);
      bytes.set(this.#held);
      bytes.set(given, this.#held.length);
      // In a stream of another encoding, we cannot tell where a character ends. Its text comes with the last call.
      const end = !stream ? bytes.length : this.encoding === "utf-8" ? bytes.length - unfinishedBytes(bytes) : 0;
      this.#held = bytes.slice(end);
      const operation = `${this.fatal ? "decode-strictly" : "decode"} ${this.encoding}`;
      const text = operate(operation, bytes.subarray(0, end).toBase64());
      const dropsMark = !this.#hasBegun && !this.ignoreBOM && text?.startsWith("\ufeff");
      this.#hasBegun = stream && (this.#hasBegun || end > 0);
      if (text === undefined) throw new TypeError(`The bytes are not valid ${this.encoding}.`);
      return dropsMark ? text.slice(1) : text;
    }
  }

  return { TextEncoder, TextDecoder, atob, btoa, bytesOf, toLatin1, fromLatin1 };
};
