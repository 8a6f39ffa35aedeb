import { ATTACKS, prepareFolder } from "../../__test__/support/hostile.mjs";
import { compare, runner, scratchFolder } from "../compare.mjs";

prepareFolder((process.env.BENCH_FOLDER = scratchFolder()));
const measured = (name) => ({
  rounds: 3,
  cold: true,
  metrics: { p99: `${name}: the other's calls, 99th percentile, ms`, addedMb: "… the host's added peak memory, MB" },
});
const cases = Object.fromEntries(["nothing", ...Object.keys(ATTACKS)].map((name) => [name, measured(name)]));
await compare("while one conversation does", ["tack", "tack-bun"], runner(import.meta.dirname), cases);
