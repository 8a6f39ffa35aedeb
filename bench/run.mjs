// npm run bench [-- SUITE…]. PEERS=a,b CASES=x,y and ROUNDS=n narrow a run.
import { existsSync, readdirSync } from "node:fs";
import { cpus } from "node:os";
import { fileURLToPath } from "node:url";
import { install } from "../scripts/setup.mjs";

if (process.platform !== "linux" || Number.parseInt(process.versions.node) < 24) {
  console.error("The benchmarks read /proc and their peers need Node 24: run them on Linux with Node 24 or later.");
  process.exit(1);
}
const folder = fileURLToPath(new URL(".", import.meta.url));
install(folder);
console.log(`${cpus().length} x ${cpus()[0].model}, Node ${process.versions.node}`);
const suites = readdirSync(folder).filter((name) => existsSync(`${folder}/${name}/suite.mjs`));
for (const suite of process.argv.length > 2 ? process.argv.slice(2) : suites) await import(`./${suite}/suite.mjs`);
