/** `crypto`: random values and digests. @param {WebSupport} support */
({ operate, use }) => {
  const MAX_RANDOM_BYTES = 65_536;
  const { bytesOf } = use("encoding");

  /** @type {<T>(array: T) => T} */
  function getRandomValues(array) {
    const bytes = bytesOf(array);
    if (bytes.length > MAX_RANDOM_BYTES) throw new RangeError("getRandomValues fills at most 65,536 bytes.");
    const random = operate("random", `${bytes.length}`);
    if (random === undefined) throw new Error("The system has no random bytes to give.");
    bytes.set(Uint8Array.fromBase64(random));
    return array;
  }

  function randomUUID() {
    const bytes = getRandomValues(new Uint8Array(16));
    // These bits say that it is a random UUID, of version 4.
    bytes[6] = 0x40 | (bytes[6] & 0x0f);
    bytes[8] = 0x80 | (bytes[8] & 0x3f);
    return bytes.toHex().replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
  }

  /** @type {(algorithm: string, data: unknown) => Uint8Array} */
  function digestOf(algorithm, data) {
    const digest = operate(`digest ${`${algorithm}`.toUpperCase().replace("-", "")}`, bytesOf(data).toBase64());
    if (digest === undefined)
      throw new Error(`There is no digest "${algorithm}". Use SHA-1, SHA-256, SHA-384 or SHA-512, or run a command.`);
    return Uint8Array.fromBase64(digest);
  }

  /** Node's way to a digest. @param {string} algorithm */
  function createHash(algorithm) {
    const { Buffer } = use("buffer");
    /** @type {Uint8Array[]} */
    const parts = [];
    /** @type {{ update(data: unknown, encoding?: string): unknown, digest(encoding?: string): unknown }} */
    const hash = {
      update: (data, encoding) => (parts.push(Buffer.from(data, encoding)), hash),
      digest(encoding) {
        const digest = Buffer.from(digestOf(algorithm, Buffer.concat(parts)));
        return encoding ? digest.toString(encoding) : digest;
      },
    };
    return hash;
  }

  /** @type {(algorithm: string | { name: string }, data: unknown) => Promise<ArrayBufferLike>} */
  const digest = async (algorithm, data) =>
    digestOf(typeof algorithm === "object" ? algorithm.name : algorithm, data).buffer;

  return { crypto: { getRandomValues, randomUUID, createHash, subtle: { digest } } };
};
