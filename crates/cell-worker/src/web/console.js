/** `console`. Whatever a script logs, at any level, is its output. @param {WebSupport} support */
({ print, toText }) => {
  /** Prints a line. A first string may have placeholders such as `%s`. @type {(...values: unknown[]) => void} */
  function log(...values) {
    const [first, ...rest] = values;
    if (values.length === 0) return print("");
    const isForEach = Array.isArray(rest[1]) && rest[1][Number(rest[0])] === first;
    if (typeof first !== "string" || rest.length === 0 || isForEach || !first.includes("%")) return print(...values);
    const filled = first.replace(/%[sdifoOjc%]/g, (placeholder) => {
      if (placeholder === "%%") return "%";
      if (rest.length === 0) return placeholder;
      const value = rest.shift();
      if (placeholder === "%i") return String(Math.trunc(Number(value)));
      return placeholder === "%c" ? "" : toText(value);
    });
    print(filled, ...rest);
  }

  /** @type {(rows: unknown, wanted?: string[]) => void} */
  function table(rows, wanted) {
    if (typeof rows !== "object" || rows === null) return log(rows);
    const entries = rows instanceof Map ? [...rows] : Object.entries(rows instanceof Set ? [...rows] : rows);
    const records = entries.map(([index, row]) => [index, typeof row === "object" && row ? row : { value: row }]);
    const columns = wanted ?? [...new Set(records.flatMap(([, row]) => Object.keys(row)))];
    const cells = records.map(([index, row]) => [index, ...columns.map((column) => row[column] ?? "")]);
    print([["(index)", ...columns], ...cells].map((line) => line.map(toText).join(" | ")).join("\n"));
  }

  const counts = new Map();
  const started = new Map();
  const timeLog = (label = "default") => log(`${label}: ${Date.now() - started.get(label)} ms`);
  const group = (/** @type {unknown[]} */ ...labels) => void (labels.length > 0 && log(...labels));
  const console = {
    log,
    info: log,
    warn: log,
    error: log,
    debug: log,
    trace: log,
    table,
    dir: (/** @type {unknown} */ value) => print(value),
    /** @type {(holds: unknown, ...values: unknown[]) => void} */
    assert: (holds, ...values) => void (holds || print("Assertion failed", ...values)),
    count: (label = "default") => log(`${label}: ${counts.set(label, (counts.get(label) ?? 0) + 1).get(label)}`),
    time: (label = "default") => void started.set(label, Date.now()),
    timeLog,
    timeEnd: timeLog,
    group,
    groupCollapsed: group,
    groupEnd() {},
  };
  return { console };
};
