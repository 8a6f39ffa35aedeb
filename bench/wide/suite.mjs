import { compare, runner } from "../compare.mjs";

const KINDS = {
  texts: "3,000 text() calls",
  store: "1,000 values of 1 KB stored, then loaded",
  tools: "a toolbox with 100 tools of 5 KB of schema, and ALL_TOOLS",
  conversations: "10 new conversations at once, each a cell and a command",
  unicode: "1.4 MB of non-ASCII JSON",
  line: "a line of 1 MB, read, printed and searched",
  terminalLine: "a line of 200 KB on a terminal",
  busyHost: "100 serial calls while the host is busy 4 ms at a time",
};

const rows = Object.entries(KINDS).flatMap(([kind, label]) => [
  [`${kind}-1`, { rounds: 5, metrics: { ms: `${label}, ms` } }],
  [`${kind}-10`, { rounds: 3, metrics: { ms: "… ten times that, ms", stallMs: "… its longest event-loop stall, ms" } }],
]);
await compare(
  "other inputs, through the toolbox",
  ["tack", "tack-bun", "tack-quickjs"],
  runner(import.meta.dirname),
  Object.fromEntries(rows),
);
