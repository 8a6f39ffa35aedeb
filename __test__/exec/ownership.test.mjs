import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ESCAPERS, allGone, execTest, pidsIn } from "../support/exec.mjs";
import { children, eventually, isAlive, isLinux, startHost } from "../support/processes.mjs";

const LINUX = { skip: !isLinux };

for (const [name, tail, options] of [
  ["a running command", "sleep 30", {}],
  ["a finished command", ":", {}],
  ["a terminal", "sleep 30", { tty: true }],
]) {
  execTest(
    `closing ends every descendant of ${name}`,
    async ({ exec, run }) => {
      const pids = pidsIn((await run(`${ESCAPERS}; ${tail}`, { waitFor: "ready", ...options })).output);
      assert.equal(pids.slice(0, 5).filter(isAlive).length, 5);
      await exec.close();
      assert.deepEqual(pids.filter(isAlive), []);
      await assert.rejects(run("true"), { code: "closed" });
    },
    LINUX,
  );
}

execTest(
  "a host that gets SIGKILL leaves nothing, and a bystander is untouched",
  async ({ folder }) => {
    const bystander = spawn("sleep", ["30"]);
    const body = async ({ ExecSessions }, workspace, escapers) => {
      const exec = new ExecSessions({ workspace, stateDir: workspace });
      let pids = "";
      for (const [tail, tty] of [
        ["sleep 30", false],
        ["sleep 30", true],
        [":", false],
      ]) {
        pids += (await exec.execCommand({ cmd: `${escapers}; ${tail}`, tty, waitFor: "ready" })).output;
      }
      console.log(pids.replaceAll("\n", " "));
      await exec.bash({ command: "sleep 30" });
    };
    const host = startHost(body, { args: [folder, ESCAPERS] });
    const pids = pidsIn(await host.line());
    assert.ok(pids.filter(isAlive).length >= 17);
    const keepers = children("keeper", host.child.pid).map((keeper) => keeper.pid);
    host.child.kill("SIGKILL");
    await allGone([...pids, ...keepers]);
    assert.ok(isAlive(bystander.pid));
    bystander.kill();
  },
  LINUX,
);

execTest(
  "a process that keeps moving to a new id is still caught",
  async ({ exec, run, folder }) => {
    const hopper = `import os, time
end = time.time() + 20
while time.time() < end:
    if os.fork(): os._exit(0)
    os.setsid()
    open("beat", "a").write(".")`;
    await run(`python3 -c '${hopper}' >/dev/null 2>&1; until [ -s beat ]; do sleep 0.01; done`);
    await exec.close();
    const beats = readFileSync(join(folder, "beat")).length;
    await once(spawn("sleep", ["0.1"]), "exit");
    assert.equal(readFileSync(join(folder, "beat")).length, beats);
  },
  LINUX,
);

execTest("only a detached command outlives its owner and its host, and can still print", async ({ folder }) => {
  const body = async ({ ExecSessions }, workspace) => {
    const exec = new ExecSessions({ workspace, stateDir: workspace });
    const cmd = "for i in $(seq 2000); do [ -e go ] && break; sleep 0.01; done; seq 100000 && touch survived";
    await exec.execCommand({ cmd, detach: true, yieldTimeMs: 0 });
    await exec.close();
  };
  await startHost(body, { args: [folder] }).exited;
  writeFileSync(join(folder, "go"), "");
  await eventually(() => existsSync(join(folder, "survived")));
});

execTest("if the keeper is killed, the call fails and the leader's group ends", async ({ exec, run }) => {
  const { sessionId, output } = await run("sleep 30 & echo $PPID $$ $!; wait", { waitFor: "\n" });
  const [keeper, ...group] = pidsIn(output);
  process.kill(keeper, "SIGKILL");
  const { status, error } = await exec.writeStdin({ sessionId });
  assert.deepEqual([status, /was killed/.test(error)], ["error", true]);
  await allGone(group);
});

execTest("an idle keeper that was killed costs no command", async ({ run }) => {
  const [keeper] = pidsIn((await run("echo $PPID")).output);
  process.kill(keeper, "SIGKILL");
  await allGone([keeper]);
  assert.equal((await run("echo fine")).output, "fine\n");
});

for (const [moment, tail] of [
  ["while it runs", "sleep 30"],
  ["after the leader has left descendants", "(for i in $(seq 2000); do echo; sleep 0.01; done) &"],
]) {
  execTest(`cancelling ${moment} kills the whole tree`, async ({ exec, folder }) => {
    for (const start of [
      (cmd, signal) => exec.execCommand({ cmd, signal }),
      (command, signal) => exec.bash({ command, signal }),
    ]) {
      const abort = new AbortController();
      const file = join(folder, `pids-${Math.random()}`);
      const call = start(`sleep 30 & echo $$ $! > ${file}; ${tail}`, abort.signal);
      const pids = pidsIn(await eventually(() => existsSync(file) && readFileSync(file, "utf8")));
      abort.abort();
      await assert.rejects(call, { code: "aborted" });
      assert.deepEqual(pids.filter(isAlive), []);
    }
  });
}

execTest("cancelling around the start leaves nothing running", async ({ run }) => {
  await assert.rejects(run("sleep 29.125", { signal: AbortSignal.abort() }), { code: "aborted" });
  for (let turns = 0; turns < 40; turns++) {
    const abort = new AbortController();
    const call = run("sleep 29.125", { signal: abort.signal });
    for (let turn = 0; turn < turns * 5; turn++) await new Promise(setImmediate);
    abort.abort();
    await assert.rejects(call, { code: "aborted" });
  }
  await eventually(() => children("keeper").every((keeper) => children("29.125", keeper.pid).length === 0), 2000);
});

execTest("cancelling when the result is ready but undelivered still kills", async ({ run, folder }) => {
  const abort = new AbortController();
  const call = run("sleep 30 & echo $! > pid", { signal: abort.signal });
  // The event loop is held until the result has surely been queued.
  while (!existsSync(join(folder, "pid")));
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 400);
  abort.abort();
  await assert.rejects(call, { code: "aborted" });
  await allGone(pidsIn(readFileSync(join(folder, "pid"), "utf8")));
});

execTest(
  "closing a scope kills its commands only, and their output can still be read",
  async ({ exec, run, folder }) => {
    const start = (scope) => run(`echo unread; touch ${scope}; sleep 30`, { scope, yieldTimeMs: 0 });
    const inside = await start("a");
    const outside = await start("b");
    await eventually(() => existsSync(join(folder, "a")));
    await exec.closeScope("a");
    const last = await exec.writeStdin({ sessionId: inside.sessionId });
    assert.deepEqual([last.status, inside.output + last.output], ["killed", "unread\n"]);
    assert.equal((await exec.writeStdin({ sessionId: outside.sessionId, yieldTimeMs: 0 })).status, "running");
  },
);

execTest(
  "1,000 commands leave no descriptor, thread or zombie, and the host's own children alone",
  async ({ folder }) => {
    const body = async ({ ExecSessions }, workspace) => {
      const { readdirSync, readFileSync } = await import("node:fs");
      const own = (await import("node:child_process")).spawn("sh", ["-c", "read line; exit 5"]);
      const ours = () =>
        readdirSync("/proc/self/task").filter(
          (task) => readFileSync(`/proc/self/task/${task}/comm`, "utf8") === "agent-tack\n",
        );
      const kids = () =>
        readdirSync("/proc/self/task").flatMap(
          (task) => readFileSync(`/proc/self/task/${task}/children`, "utf8").match(/\d+/g) ?? [],
        );
      const usage = () => {
        try {
          return [readdirSync("/proc/self/fd").length, ours().length, kids().length].join();
        } catch {
          return "changing";
        }
      };
      const settled = async (check) => {
        for (let tries = 0; tries < 500 && !check(usage()); tries++)
          await new Promise((resolve) => setTimeout(resolve, 10));
        return usage();
      };
      const handlers = () => readFileSync("/proc/self/status", "utf8").match(/SigCgt.*/)[0];
      const before = handlers();
      const exec = new ExecSessions({ workspace, stateDir: workspace, bashShell: "sh" });
      await exec.execCommand({ cmd: "true" });
      const baseline = await settled((now) => now.endsWith(",1,2"));
      for (let batch = 0; batch < 100; batch++) {
        await Promise.all(
          Array.from({ length: 10 }, (_, index) =>
            exec.execCommand({ cmd: "echo", tty: index % 2 === 0, interactive: true }),
          ),
        );
      }
      const after = await settled((now) => now === baseline);
      for (let count = 0; count < 20; count++) await exec.execCommand({ cmd: "sleep 30", yieldTimeMs: 0 });
      const threads = (await settled((now) => now.split(",")[1] === "1")).split(",")[1];
      const sameHandlers = before === handlers();
      own.stdin.end();
      own.on("exit", (code) => console.log(JSON.stringify({ baseline, after, threads, code, sameHandlers })));
    };
    const { baseline, after, ...rest } = JSON.parse(await startHost(body, { args: [folder] }).line());
    assert.deepEqual([after, rest], [baseline, { threads: "1", code: 5, sameHandlers: true }]);
  },
  LINUX,
);

execTest("a running command keeps the host alive only while someone waits for it", async ({ folder }) => {
  const body = async ({ ExecSessions }, workspace) => {
    const exec = new ExecSessions({ workspace, stateDir: workspace });
    await exec.start({ command: "sleep 30" });
    exec.subscribe(await exec.start({ command: "sleep 0.2; echo heard" }), ({ output }) => console.log(output));
  };
  const host = startHost(body, { args: [folder] });
  assert.deepEqual([await host.line(), await host.exited], ["heard", [0, null]]);
});

execTest("closing a scope also stops a command that is still starting", async ({ exec, run }) => {
  const starting = run("sleep 30", { scope: "a" }).catch((error) => ({ status: error.code }));
  await exec.closeScope("a");
  assert.match((await starting).status, /^(aborted|killed)$/);
  assert.equal((await run("true", { scope: "a" })).exitCode, 0);
});
