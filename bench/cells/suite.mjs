import { fileURLToPath } from "node:url";
import { compare } from "../compare.mjs";

const cases = fileURLToPath(new URL("cases.mjs", import.meta.url));
const command = (contender) =>
  contender.endsWith("-bun") ? ["bun", cases, contender] : [process.execPath, "--no-node-snapshot", cases, contender];

await compare(
  "cells",
  ["tack", "tack-bun", "tack-quickjs", "codex", "isolated-vm", "quickjs-emscripten", "node-vm"],
  command,
  {
    idle: { rounds: 6, metrics: { ms: "fresh cell after 20 ms idle, ms" } },
    idle200: { rounds: 6, metrics: { ms: "the same with 200 tools, ms" } },
    rate: { rounds: 9, metrics: { rate: "cells a second" } },
    serial: { rounds: 9, metrics: { ms: "serial tool call, µs" } },
    parallel: { rounds: 15, metrics: { ms: "1,000 parallel calls, ms" } },
    json: { rounds: 9, metrics: { ms: "5 MB of JSON, ms", stallMs: "… longest event-loop stall, ms" } },
    log: { rounds: 9, metrics: { ms: "5 MB of log, ms" } },
    texts: { rounds: 5, metrics: { ms: "10,000 text() calls, ms" } },
    collate: { rounds: 5, only: ["tack", "tack-bun", "tack-quickjs", "codex", "isolated-vm", "node-vm"], metrics: { ms: "sort 10,000 strings with localeCompare, ms" } },
    terminate: { rounds: 3, only: ["tack", "tack-bun", "tack-quickjs", "codex", "isolated-vm"], metrics: { ms: "terminate a busy loop, ms" } },
    load: { rounds: 9, cold: true, metrics: { ms: "import to first result, ms" } },
    parked: { rounds: 1, cold: true, metrics: { kb: "memory of a waiting cell, KB", threads: "threads added by 200 waiting cells" } },
  },
);
