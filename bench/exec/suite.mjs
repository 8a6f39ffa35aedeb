import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { compare, runner, scratchFolder } from "../compare.mjs";

const folder = scratchFolder();
process.env.BENCH_FILE = join(folder, "text");
writeFileSync(process.env.BENCH_FILE, Buffer.alloc(2e8, `${"log line ".repeat(11)}\n`));
execFileSync("cc", ["-O2", "-o", join(folder, "floor"), join(import.meta.dirname, "floor.c")]);
const command = (contender) =>
  contender === "floor" ? [join(folder, "floor")] : runner(import.meta.dirname)(contender);

await compare("commands", ["tack", "tack-bun", "floor", "child-process", "execa", "bun-spawn"], command, {
  spawn: { rounds: 15, metrics: { ms: "sh -c true, ms" } },
  spawnBig: { rounds: 5, metrics: { ms: "the same with 1 GB in the host, ms" } },
  capture: {
    rounds: 5,
    cold: true,
    metrics: {
      rate: "200 MB of output, MB/s",
      growth: "… memory growth, MB",
      stallMs: "… longest event-loop stall, ms",
    },
  },
  burst: { rounds: 5, without: ["floor"], metrics: { stallMs: "200 commands at once: longest stall, ms" } },
});

await compare("terminals", ["tack", "tack-bun", "node-pty", "bun-terminal"], command, {
  echo: { rounds: 9, metrics: { us: "echo of one byte, µs" } },
  bulk: { rounds: 5, metrics: { rate: "20 MB of output, MB/s" } },
});
