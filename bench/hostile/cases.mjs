// One conversation attacks, while another runs a script and reads a file every 5 ms: cases.mjs CONTENDER
import assert from "node:assert/strict";
import { ATTACKS, reportingHost } from "../../__test__/support/hostile.mjs";
import { Toolbox } from "../../index.js";
import { scratchFolder } from "../compare.mjs";
import { now, procSum, serve, sleep } from "../measure.mjs";

const ATTACK_MS = 3000;
const INTERVAL_MS = 5;
const megabytes = (key) => (procSum([process.pid], "status", key) * 1024) / 1e6;

async function beside(attack) {
  const box = new Toolbox({
    workspace: process.env.BENCH_FOLDER,
    stateDir: scratchFolder(),
    show: ["exec", "read_file"],
    agentHost: reportingHost(() => box),
  });
  const times = [];
  /** The clock starts when the call was due, so that a stall of the event loop counts too. */
  async function timed(due, name, input, expected) {
    assert.equal((await box.call(name, input, { owner: "other" })).items.at(-1).text, expected);
    times.push(now() - due);
  }
  async function probe() {
    const due = now() + INTERVAL_MS;
    await sleep(INTERVAL_MS);
    await timed(Math.min(due, now()), "exec", { source: "text(6 * 7)" }, "42");
    await timed(now(), "read_file", { path: "many/1.txt" }, "text\n");
  }
  await probe();
  times.length = 0;

  const before = megabytes("VmRSS");
  const signal = AbortSignal.timeout(ATTACK_MS);
  let isOver = false;
  const attacked = attack(box, { owner: "hostile", signal }).finally(() => (isOver = true));
  do await probe();
  while (!isOver);
  await attacked;
  const addedMb = megabytes("VmHWM") - before;
  await box.close();
  return { p99: times.sort((a, b) => a - b)[Math.ceil(times.length * 0.99) - 1], addedMb };
}

const attacks = { nothing: () => sleep(1000), ...ATTACKS };
await serve(Object.fromEntries(Object.entries(attacks).map(([name, attack]) => [name, () => beside(attack)])));
