// Runs in one contender's process: cases.mjs CONTENDER
import { family, now, procSum, repeat, serve, sleep, time, watch } from "../measure.mjs";
import { COLLATE_CELL, JSON_CELL, LOG_CELL, logText, rows } from "./workloads.mjs";

const contender = process.argv[2];
let runtime, payload, onPark;
const tools = {
  echo: async (input) => input,
  data: async () => payload,
  park: () => (onPark(), new Promise(() => {})),
};

async function open(toolCount = 3) {
  for (let count = Object.keys(tools).length; count < toolCount; count++) tools[`tool_${count}`] = tools.echo;
  const adapter = await import(`./peers/${contender.startsWith("tack") ? "tack" : contender}.mjs`);
  runtime ??= await adapter.open({ tools, memoryMb: 256, contender });
}

/** One fresh cell. Its time runs to the result; teardown follows, and counts only in the rate. */
async function run(source) {
  const start = now();
  const cell = runtime.start(source);
  const answer = (await cell.result).join();
  const ms = now() - start;
  await cell.dispose();
  return { ms, answer };
}

const afterIdle = (toolCount) => async () => {
  await open(toolCount);
  const runs = await repeat(20, 600, () => sleep(20).then(() => run("text(1)")));
  return { ms: runs.map(({ ms }) => ms), answer: runs[0].answer };
};

const whole = (source, makePayload) => async () => {
  await open();
  payload ??= makePayload?.();
  const { stallMs, value } = await watch(() => run(source));
  return { ...value, stallMs };
};

await serve({
  idle: afterIdle(3),
  idle200: afterIdle(200),
  async rate() {
    await open();
    const start = now();
    const runs = await repeat(500, 400, () => run("text(1)"));
    return { rate: (runs.length / (now() - start)) * 1000, answer: runs.at(-1).answer };
  },
  // 1,000 calls, so the total in ms is one call in µs.
  serial: whole("let n = 0; for (let i = 0; i < 1000; i++) n += (await tools.echo({ i })).i; text(n)"),
  parallel: whole(
    "text((await Promise.all(Array.from({ length: 1000 }, (_, i) => tools.echo({ i })))).reduce((n, r) => n + r.i, 0))",
  ),
  json: whole(JSON_CELL, rows),
  log: whole(LOG_CELL, logText),
  texts: whole("for (let i = 0; i < 10000; i++) text(i % 10)"),
  collate: whole(COLLATE_CELL),
  async terminate() {
    await open();
    const sample = async () => {
      const cell = runtime.start("while (true) {}");
      const ended = cell.result.catch(() => {});
      await sleep(30);
      return time(() => Promise.all([cell.terminate(), ended]));
    };
    return { ms: await repeat(10, 1000, sample) };
  },
  async load() {
    return { ms: await time(() => open().then(() => run("text(1)"))) };
  },
  // Proportional set size counts the pages that worker processes share only once.
  async parked() {
    await open();
    await run("text(1)");
    await sleep(100);
    const usage = () => [procSum(family(), "smaps_rollup", "Pss"), procSum([process.pid], "status", "Threads")];
    const before = usage();
    for (let count = 0; count < 200; count++) {
      await new Promise((resolve) => {
        onPark = resolve;
        runtime.start("text(await tools.park())").result.catch(() => {});
      });
    }
    await sleep(500);
    const after = usage();
    return { kb: (after[0] - before[0]) / 200, threads: after[1] - before[1] };
  },
});
