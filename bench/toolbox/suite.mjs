import { compare, runner } from "../compare.mjs";

await compare("toolbox", ["tack", "tack-bun", "mcp"], runner(import.meta.dirname), {
  command: { rounds: 7, metrics: { ms: "exec_command of true, in the sandbox, ms" } },
  commandsInCell: { rounds: 5, metrics: { ms: "a cell that runs it 100 times, ms" } },
  readsInCell: { rounds: 7, metrics: { ms: "a cell that reads 1,000 files of 4 KB, ms" } },
  start: { rounds: 5, cold: true, metrics: { ms: "from nothing to the list of tools, ms" } },
});
