// npm run soak [-- SECONDS [SEED]]: mixed load with random cancellations and kills. It fails on a leak, a hang or a wrong outcome.
import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { descendants, eventually, temporaryFolder } from "../support/processes.mjs";
import { seeded } from "../support/random.mjs";
import { openLoad } from "./load.mjs";

const [seconds = 600, seed = 1] = process.argv.slice(2).map(Number);
const LANES = 6;
const ROUND_MS = 2000;
const TIMEOUT_MS = 30_000;
const random = seeded(seed);
const counts = { cancelled: 0, killed: 0 };

async function operate({ operations, isExplained }) {
  const name = Object.keys(operations)[random(Object.keys(operations).length)];
  const cancel = new AbortController();
  const timers = [setTimeout(() => assert.fail(`A call of ${name} did not settle`), TIMEOUT_MS)];
  if (random(4) === 0) timers.push(setTimeout(() => (cancel.abort(), counts.cancelled++), random(15)));
  await operations[name](cancel.signal).catch((error) => assert.ok(isExplained(error, cancel.signal), error));
  timers.forEach(clearTimeout);
  counts[name] = (counts[name] ?? 0) + 1;
}

/** Only this process's own children, which are all workers and keepers. */
function killOne() {
  const childrenOf = (task) => readFileSync(`/proc/self/task/${task}/children`, "utf8").split(" ").filter(Boolean);
  try {
    const all = readdirSync("/proc/self/task").flatMap(childrenOf);
    if (all.length > 0 && process.kill(Number(all[random(all.length)]), "SIGKILL")) counts.killed++;
  } catch (error) {
    // A thread or a child can end between the look and the kill.
    assert.match(error.code, /ENOENT|ESRCH/);
  }
}

/** Each round opens the services anew, so that closing them is tested too. */
async function runFor(ms) {
  const killer = setInterval(killOne, 50);
  for (const end = Date.now() + ms; Date.now() < end;) {
    const load = await openLoad({ folder, stateDir, random });
    const roundEnd = Math.min(end, Date.now() + ROUND_MS * (1 + random(10)));
    const lane = async () => {
      while (Date.now() < roundEnd) await operate(load);
    };
    await Promise.all(Array.from({ length: LANES }, lane));
    await load.close();
  }
  clearInterval(killer);
}

/** All of them under Node. Bun's own come and go as it likes, so there only ours count. */
async function steadyThreads() {
  const nameOf = (task) => readFile(`/proc/self/task/${task}/comm`, "utf8").catch(() => "");
  const names = await Promise.all(readdirSync("/proc/self/task").map(nameOf));
  return names.filter((name) => name && (!process.versions.bun || name.startsWith("agent-tack")));
}

/** With the same spare worker and keeper each time, and no thread that is only waiting to leave. */
async function usageAtRest() {
  const { CellRuntime, ExecSessions } = await import("../../index.js");
  const megabytes = (bytes) => Math.round(bytes / 2 ** 20);
  const cells = new CellRuntime();
  const exec = new ExecSessions({ workspace: folder, stateDir });
  await Promise.all([cells.execute({ source: "1" }), exec.bash({ command: "true" })]);
  await Promise.all([cells.close(), exec.close()]);
  for (let round = 0; round < 3; round++) await sleep(300).then(globalThis.gc);
  return {
    // First, because Bun keeps two descriptors once it has run `ps`.
    processes: descendants(process.pid).filter(({ command }) => !command.startsWith("ps ")).length,
    descriptors: readdirSync("/proc/self/fd").length,
    threads: (await steadyThreads()).length,
    heapMb: megabytes(process.memoryUsage().heapUsed),
    residentMb: megabytes(process.memoryUsage().rss),
  };
}

const folder = temporaryFolder();
const stateDir = temporaryFolder();
// The first part lets the heaps and the caches grow to their working size.
await runFor(seconds * 200);
const before = await usageAtRest();
assert.ok(before.threads > 0, "The runtime's threads have other names now");
await runFor(seconds * 800);
let after;
const isLevel = async () => {
  after = await usageAtRest();
  const counted = ["descriptors", "threads", "processes"].every((name) => after[name] <= before[name]);
  return counted && after.heapMb <= before.heapMb + 3 && after.residentMb <= before.residentMb + 40;
};
await eventually(isLevel, 5000).finally(() => console.log(JSON.stringify({ seconds, seed, counts, before, after })));
