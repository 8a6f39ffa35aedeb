import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { chosen, compare, runner, scratchFolder } from "../compare.mjs";

const atScale = (rows, rounds, how) => ({
  rows,
  rounds,
  cold: true,
  metrics: {
    rate: `${rows.toLocaleString("en")} rows imported, run and exported, ${how}, rows/s`,
    addedMb: "… added peak memory, MB",
    stallMs: "… longest event-loop stall, ms",
  },
});
const cases = {
  small: { rows: 100, rounds: 9, metrics: { ms: "a job of 100 rows, ms" } },
  slots: {
    rows: 64 * 30,
    rounds: 3,
    cold: true,
    metrics: { percent: "how full 64 slots stay with 100 ms workers, %" },
  },
  large: atScale(100_000, 3, "16 workers"),
  wide: atScale(100_000, 3, "64 workers"),
  checked: atScale(100_000, 3, "64 workers and a schema"),
  million: atScale(1_000_000, 1, "64 workers"),
};

function* csv(rows) {
  let chunk = "id,path,note\n";
  for (let id = 0; id < rows; id++) {
    chunk += `${id},src/module-${id % 97}/file-${id}.ts,"Check the imports, then the ""exports"" of this file"\n`;
    if (chunk.length < 65_536) continue;
    yield chunk;
    chunk = "";
  }
  yield chunk;
}

const folder = (process.env.BENCH_FOLDER = scratchFolder());
for (const name of chosen("CASES", Object.keys(cases)))
  await writeFile(join(folder, `${name}.csv`), csv(cases[name].rows));

await compare("CSV jobs", ["tack", "tack-bun"], runner(import.meta.dirname), cases);
