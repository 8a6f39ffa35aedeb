import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { compare, runner, scratchFolder } from "../compare.mjs";
import { startSshd } from "../../__test__/support/ssh.mjs";

// The sources of this project's own dependencies: a large, real tree that every contributor has.
const sources = join(process.env.CARGO_HOME ?? join(homedir(), ".cargo"), "registry/src");
process.env.BENCH_TREE ??= join(sources, readdirSync(sources)[0]);
process.env.BENCH_FOLDER = scratchFolder();
const host = await startSshd();
process.env.BENCH_SSH = JSON.stringify(host.ssh);
console.log(
  `\nThe tree holds ${execFileSync("du", ["-sh", process.env.BENCH_TREE], { encoding: "utf8" }).split("\t")[0]}.`,
);

const without = ["program"];
await compare("workspaces", ["tack", "tack-bun", "program"], runner(import.meta.dirname), {
  patch: {
    rounds: 5,
    without,
    metrics: { small: "patch the end of 100,000 lines, ms", large: "… of 1,000,000 lines, ms" },
  },
  miss: {
    rounds: 5,
    without,
    metrics: { small: "a patch that matches nothing in 100,000 lines, ms", large: "… in 1,000,000 lines, ms" },
  },
  grepRare: { rounds: 7, metrics: { ms: "grep for a rare word (program: rg), ms" } },
  grepCommon: { rounds: 7, metrics: { ms: "grep for a common pattern (rg), ms" } },
  remote: { rounds: 5, metrics: { ms: "a remote command after the first (ssh, shared connection), ms" } },
});
host.stop();
