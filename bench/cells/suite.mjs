import { compare, runner } from "../compare.mjs";

const without = ["floor"];

await compare(
  "cells",
  ["tack", "tack-bun", "tack-quickjs", "codex", "isolated-vm", "quickjs-emscripten", "node-vm", "floor"],
  runner(import.meta.dirname),
  {
    idle: { rounds: 6, metrics: { ms: "fresh cell after 20 ms idle, ms" } },
    idle200: { rounds: 6, without, metrics: { ms: "the same with 200 tools, ms" } },
    rate: { rounds: 9, without, metrics: { rate: "cells a second" } },
    serial: { rounds: 9, without, metrics: { ms: "serial tool call, µs" } },
    parallel: { rounds: 15, without, metrics: { ms: "1,000 parallel calls, ms" } },
    json: { rounds: 9, without, metrics: { ms: "5 MB of JSON, ms", stallMs: "… longest event-loop stall, ms" } },
    log: { rounds: 9, without, metrics: { ms: "5 MB of log, ms" } },
    texts: { rounds: 5, without, metrics: { ms: "10,000 text() calls, ms" } },
    collate: {
      rounds: 5,
      without: ["quickjs-emscripten", "floor"],
      metrics: { ms: "sort 10,000 strings with localeCompare, ms" },
    },
    terminate: {
      rounds: 3,
      without: ["quickjs-emscripten", "node-vm", "floor"],
      metrics: { ms: "terminate a busy loop, ms" },
    },
    load: { rounds: 9, without, cold: true, metrics: { ms: "import to first result, ms" } },
    parked: {
      rounds: 1,
      without,
      cold: true,
      metrics: { kb: "memory of a waiting cell, KB", threads: "threads added by 200 waiting cells" },
    },
  },
);
