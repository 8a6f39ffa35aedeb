// What a contender's process uses to time itself and to answer the driver.
import { readFileSync, readdirSync } from "node:fs";
import { createInterface } from "node:readline";

export const now = () => performance.now();
export { setTimeout as sleep } from "node:timers/promises";

function procFile(pid, file) {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch {
    return "";
  }
}

/** This process and its descendants. */
export function family(pid = process.pid) {
  const children = readdirSync(`/proc/${pid}/task`).flatMap((task) =>
    procFile(pid, `task/${task}/children`).split(" "),
  );
  return [pid, ...children.filter(Boolean).flatMap((child) => family(+child))];
}

/** The sum of a field of `/proc/PID/status` or `smaps_rollup`. */
export function procSum(pids, file, key) {
  const field = new RegExp(`^${key}:\\s+(\\d+)`, "m");
  return pids.reduce((sum, pid) => sum + Number(procFile(pid, file).match(field)?.[1] ?? 0), 0);
}

/** Runs `sample` up to `times` times, stopping early after `budgetMs`. */
export async function repeat(times, budgetMs, sample) {
  const samples = [];
  const end = now() + budgetMs;
  do samples.push(await sample());
  while (samples.length < times && now() < end);
  return samples;
}

export async function time(work) {
  const start = now();
  await work();
  return now() - start;
}

/** The wall time of `work`, and the longest gap between ticks of a 1 ms timer. */
export async function watch(work) {
  let last = now();
  let stallMs = 0;
  const tick = () => {
    stallMs = Math.max(stallMs, now() - last);
    last = now();
  };
  const timer = setInterval(tick, 1);
  const start = now();
  const value = await work();
  const ms = now() - start;
  tick();
  clearInterval(timer);
  return { ms, stallMs, value };
}

/** Answers each case name on standard input with one line of JSON: `{ metric: number | number[], answer? }`. */
export async function serve(cases) {
  for await (const name of createInterface({ input: process.stdin })) console.log(JSON.stringify(await cases[name]()));
  process.exit(0);
}
