// Runs in one contender's process: cases.mjs CONTENDER
import { procSum, repeat, serve, time, watch } from "../measure.mjs";

const contender = process.argv[2];
const { start, echoer = pushedEchoer } = await import(
  `./peers/${contender.startsWith("tack") ? "tack" : contender}.mjs`
);
const sh = (script) => ["/bin/sh", "-c", script];
const megabytes = (key) => procSum([process.pid], "status", key) / 1024;
let ballast;

async function pushedEchoer(argv) {
  let wake;
  const data = () => new Promise((resolve) => (wake = resolve));
  const ready = data();
  const terminal = start(argv, { onData: () => wake() });
  await ready;
  return { echo: () => ((echoed) => (terminal.write("x"), echoed))(data()), kill: terminal.kill };
}

const spawnTimes = async () => ({ ms: await repeat(100, 300, () => time(() => start(sh("true")).result)) });

await serve({
  spawn: spawnTimes,
  spawnBig() {
    ballast ??= Array.from({ length: 1024 }, () => Buffer.alloc(2 ** 20, 1));
    return spawnTimes();
  },
  async capture() {
    await start(sh("true")).result;
    const before = megabytes("VmRSS");
    const { ms, stallMs, value } = await watch(() => start(sh('exec cat "$BENCH_FILE"')).result);
    return { rate: value / ms / 1e3, stallMs, growth: megabytes("VmHWM") - before, answer: value };
  },
  async burst() {
    const { stallMs } = await watch(() =>
      Promise.all(Array.from({ length: 200 }, () => start(sh("exec sleep 0.5")).result)),
    );
    return { stallMs };
  },
  async echo() {
    const terminal = await echoer(sh("stty raw -echo; printf R; exec cat"));
    const times = await repeat(1000, 300, () => time(terminal.echo));
    await terminal.kill();
    return { us: times.map((ms) => ms * 1000) };
  },
  async bulk() {
    const { ms, value } = await watch(() => start(sh('exec head -c 20000000 "$BENCH_FILE"'), { tty: true }).result);
    return { rate: value / ms / 1e3 };
  },
});
