import assert from "node:assert/strict";
import { chmodSync, closeSync, existsSync, mkdirSync, openSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ExecSessions } from "../../index.js";
import { allGone, completed, execTest, pidsIn, untilExists } from "../support/exec.mjs";
import { eventually, isAlive, isLinux, temporaryFolder } from "../support/processes.mjs";

const AT_ONCE = { yieldTimeMs: 0 };

for (const [name, cmd, expected] of [
  ["a failing command completes with its code", "printf problem >&2; exit 7", completed("problem", 7)],
  [
    "both streams keep their true order",
    "for i in 1 2 3; do echo o$i; echo e$i >&2; done",
    completed("o1\ne1\no2\ne2\no3\ne3\n"),
  ],
  ["bad bytes become replacement characters", "printf 'ok\\377done\\346'", completed("ok\ufffddone\ufffd")],
  ["stdin is at its end unless interactive", "cat; echo end", completed("end\n")],
  ["a signal is no exit code", "echo a; kill -KILL $$", { status: "killed", output: "a\n", signal: "SIGKILL" }],
  ["it cannot prompt on the host's terminal", "(: </dev/tty) 2>/dev/null || echo none", completed("none\n")],
  ["it leads a process group of its own", "[ $(ps -o pgid= -p $$) = $$ ] && echo leader", completed("leader\n")],
  ["it is no login shell", "shopt -q login_shell || echo plain", completed("plain\n")],
  ["a broken pipe ends a writer quietly", "yes | head -1", completed("y\n")],
  [
    "programs are told not to page or colour",
    "echo $NO_COLOR $TERM [$COLORTERM] $PAGER $GIT_PAGER $GH_PAGER",
    completed("1 dumb [] cat cat cat\n"),
  ],
]) {
  execTest(name, async ({ run }) => assert.deepEqual(await run(cmd), expected));
}

execTest("the environment is process.env as it is at each call", async ({ run }) => {
  const results = ["one", "t=wo\n汉", undefined].map((value) => {
    if (value) process.env.TACK_VALUE = value;
    else delete process.env.TACK_VALUE;
    return run('printf %s "${TACK_VALUE-unset}"');
  });
  assert.deepEqual(
    (await Promise.all(results)).map((result) => result.output),
    ["one", "t=wo\n汉", "unset"],
  );
});

execTest("a UTF-8 locale is kept, and any other is replaced", async ({ run }) => {
  const original = process.env;
  for (const [LANG, expected] of [
    ["C.utf8", "C.utf8/\n"],
    ["C", "C.UTF-8/C.UTF-8\n"],
  ]) {
    process.env = { PATH: original.PATH, LANG };
    const result = run("echo $LANG/$LC_ALL");
    process.env = original;
    assert.equal((await result).output, expected);
  }
});

execTest(
  "no descriptor or ignored signal of the host reaches a command",
  async ({ run }) => {
    const open = openSync(process.execPath);
    assert.equal((await run("ls /proc/$$/fd; :")).output, "0\n1\n2\n");
    assert.match(
      (await run("exec grep -E 'Sig(Blk|Ign)' /proc/self/status")).output,
      /^SigBlk:\t0+\nSigIgn:\t[0-9a-f]{8}[08]0{7}\n$/,
    );
    closeSync(open);
  },
  { skip: !isLinux },
);

execTest("each kind of shell gets its own flags", async ({ folder, open }) => {
  for (const [name, login, expected] of [
    ["sh", true, "-lc hi"],
    ["pwsh", false, "-NoLogo -NoProfile -Command hi"],
    ["cmd.exe", false, "/c hi"],
  ]) {
    writeFileSync(join(folder, name), '#!/bin/sh\nprintf %s "$*"', { mode: 0o755 });
    assert.equal((await open({ bashShell: join(folder, name), login }).execCommand({ cmd: "hi" })).output, expected);
  }
});

execTest("a character split across results survives, and an unfinished line shows at once", async ({ exec, run }) => {
  const first = await run("printf 'a\\346\\261'; read; printf '\\211>'", { interactive: true, waitFor: "a" });
  assert.deepEqual([first.status, first.output], ["running", "a"]);
  assert.deepEqual(
    await exec.writeStdin({ sessionId: first.sessionId, chars: "\n", yieldTimeMs: 9000 }),
    completed("汉>"),
  );
});

execTest("the working directory stays inside the workspace, with links resolved", async ({ open }) => {
  const top = temporaryFolder();
  for (const name of ["workspace/sub", "workspace-other"]) mkdirSync(join(top, name), { recursive: true });
  symlinkSync("workspace", join(top, "alias"));
  symlinkSync("sub", join(top, "workspace/inside"));
  symlinkSync("../workspace-other", join(top, "workspace/outside"));
  writeFileSync(join(top, "workspace/file"), "");
  const exec = open({ workspace: join(top, "alias") });
  const pwd = async (workdir) => (await exec.execCommand({ cmd: "pwd", workdir })).output.trim();
  assert.equal(await pwd(undefined), join(top, "workspace"));
  for (const workdir of ["sub", "inside", join(top, "alias/sub")])
    assert.equal(await pwd(workdir), join(top, "workspace/sub"));
  for (const workdir of ["..", "outside", "sub/../../workspace-other", join(top, "workspace-other")]) {
    await assert.rejects(pwd(workdir), { code: "invalid_arguments", message: /within the current session workspace/ });
  }
  for (const workdir of ["file", "missing"])
    await assert.rejects(pwd(workdir), { code: "invalid_arguments", message: /not a directory/ });
});

execTest("bad arguments are refused and named", async ({ exec, folder }) => {
  for (const [options, message] of [
    [{ cmd: " " }, /cmd must not be blank/],
    [{ cmd: "true", workdir: "" }, /workdir must not be blank/],
    [{ cmd: "#".repeat(65_537) }, /65,536/],
    [{ cmd: "a\0b" }, /NUL/],
    [{ cmd: 1 }, /cmd has the wrong type/],
    [{ cmd: "true", tty: "false" }, /tty has the wrong type/],
    [{ cmd: "true", shel: "sh" }, /Unknown option "shel"/],
    [{ cmd: "true", waitFor: "(" }, /pattern/],
  ]) {
    await assert.rejects(exec.execCommand(options), { code: "invalid_arguments", message });
  }
  await assert.rejects(exec.writeStdin({ sessionId: "a", chars: "x".repeat(65_537) }), { message: /65,536/ });
  assert.equal((await exec.execCommand({ cmd: "#".repeat(65_536) })).exitCode, 0);
  for (const workspace of [undefined, {}, exec, join(folder, "missing")]) {
    assert.throws(() => new ExecSessions({ workspace }), { code: "invalid_arguments", message: /workspace/ });
  }
});

execTest("a shell that cannot start is named", async ({ open, folder }) => {
  writeFileSync(join(folder, "text"), "");
  chmodSync(join(folder, "text"), 0o644);
  for (const bashShell of ["no-such-shell", "/no/such/shell", join(folder, "text")]) {
    await assert.rejects(open({ bashShell }).execCommand({ cmd: "true" }), {
      code: "command_failed",
      message: new RegExp(bashShell),
    });
  }
});

execTest("new output does not end the wait, but a match does", async ({ exec, run }) => {
  assert.deepEqual(await run("echo a; sleep 0.05; echo b"), completed("a\nb\n"));
  const { sessionId, output } = await run("printf REA; sleep 0.05; printf 'DY 42'; sleep 30", {
    waitFor: /ready \d+/i,
    yieldTimeMs: 50_000,
  });
  assert.equal(output, "READY 42");
  assert.equal((await exec.writeStdin({ sessionId, waitFor: "READY", yieldTimeMs: 20 })).output, "");
});

execTest("successive outputs add up to the whole, and the final result frees the handle", async ({ exec, run }) => {
  let result = await run("for i in $(seq 3000); do echo 汉$i; done", { ...AT_ONCE, maxOutputTokens: 8192 });
  const { sessionId } = result;
  let whole = result.output;
  while (result.status === "running")
    whole += (result = await exec.writeStdin({ sessionId, ...AT_ONCE, maxOutputTokens: 8192 })).output;
  assert.equal(whole, Array.from({ length: 3000 }, (_, index) => `汉${index + 1}\n`).join(""));
  await assert.rejects(exec.writeStdin({ sessionId: sessionId ?? "none" }), { code: "unknown_session" });
});

execTest("a small budget gives a prefix, measured as JSON", async ({ run }) => {
  const brief = async (cmd, maxOutputTokens) => {
    const { output, outputOmittedBytes } = await run(cmd, { maxOutputTokens });
    return [output, outputOmittedBytes];
  };
  assert.deepEqual(await brief("head -c 262244 /dev/zero | tr '\\0' x", 1), ["xx", 262_242]);
  assert.deepEqual(await brief("printf '\\0a'", 0), ["", 2]);
  assert.deepEqual(await brief("printf '\"\\n/汉'", 2), ['"\n/', 3]);
});

execTest(
  "a long log keeps its head and its end inside the budget, and all of it in an artifact",
  async ({ exec, run }) => {
    const result = await run("seq 300000; echo 'error: the real cause'; exit 2");
    const [head, omitted, tail] = result.output.split(/\n\[\.\.\. (\d+) bytes omitted \.\.\.\]\n/);
    assert.ok(head.startsWith("1\n2\n") && tail.endsWith("300000\nerror: the real cause\n"));
    assert.ok(JSON.stringify(result.output).length <= 8000);
    assert.deepEqual(
      [+omitted, head.length + tail.length + +omitted],
      [result.outputOmittedBytes, result.artifact.sizeBytes],
    );
    const { matches } = await exec.searchArtifact({ path: result.artifact.path, pattern: "^150000$" });
    assert.deepEqual(
      matches.map(({ line, text }) => [line, text]),
      [[150_000, "150000"]],
    );
    assert.equal(
      (await exec.readArtifact({ path: result.artifact.path, offset: matches[0].offset, length: 6 })).text,
      "150000",
    );
    assert.ok(JSON.stringify((await run("seq 300000", { maxOutputTokens: 1e9 })).output).length <= 8192 * 4);
  },
);

execTest("input is written exactly, calls run in turn, and eof closes it", async ({ exec, run }) => {
  const { sessionId } = await run("od -An -c", { interactive: true, ...AT_ONCE });
  const calls = [
    { chars: "a", ...AT_ONCE },
    { chars: "b\r", ...AT_ONCE },
    { chars: "c", eof: true, yieldTimeMs: 9000 },
  ];
  const results = await Promise.all(calls.map((call) => exec.writeStdin({ sessionId, ...call })));
  assert.equal(results[2].output.replaceAll(/\s/g, ""), "ab\\rc");
});

execTest("input for a command without stdin is an error that costs nothing", async ({ exec, run, folder }) => {
  const { sessionId } = await run("until [ -e go ]; do sleep 0.01; done; echo kept; touch done; sleep 30", AT_ONCE);
  writeFileSync(join(folder, "go"), "");
  await eventually(() => existsSync(join(folder, "done")));
  await assert.rejects(exec.writeStdin({ sessionId, chars: "x" }), {
    code: "no_interactive_stdin",
    message: /no interactive stdin/,
  });
  const { status, output } = await exec.writeStdin({ sessionId, waitFor: "kept" });
  assert.deepEqual([status, output], ["running", "kept\n"]);
});

execTest("input after the exit is a poll, and a broken pipe before it is an error", async ({ exec, run }) => {
  const first = await run(`echo $$; ${untilExists("go")}; echo late`, { waitFor: "\n" });
  await run("touch go");
  await allGone(pidsIn(first.output));
  assert.deepEqual(
    await eventually(() => exec.writeStdin({ sessionId: first.sessionId, chars: "x" }).catch(() => {})),
    completed("late\n"),
  );
  const { sessionId } = await run("exec <&-; echo closed; sleep 30", { interactive: true, waitFor: "closed" });
  await assert.rejects(exec.writeStdin({ sessionId, chars: "x" }), {
    code: "stdin_failed",
    message: /Failed to write to stdin/,
  });
});

execTest("Ctrl-C interrupts the group, lets it clean up, and does not queue behind a poll", async ({ exec, run }) => {
  const { sessionId } = await run("trap 'echo cleaned; exit 0' INT; echo ready; while :; do sleep 0.05; done", {
    waitFor: "ready\n",
  });
  const results = await Promise.all([
    exec.writeStdin({ sessionId, yieldTimeMs: 50_000 }),
    exec.writeStdin({ sessionId, chars: "\x03" }),
  ]);
  assert.deepEqual(results, [
    { status: "killed", output: "cleaned\n" },
    { status: "killed", output: "" },
  ]);
});

execTest("Ctrl-C kills what ignores it, and no other command", async ({ exec, run }) => {
  const other = await run("cat", { interactive: true, ...AT_ONCE });
  const { sessionId, output } = await run("trap '' INT; sleep 30 & echo $$ $!; wait", { waitFor: "\n" });
  assert.equal((await exec.writeStdin({ sessionId, chars: "\x03" })).status, "killed");
  assert.deepEqual(pidsIn(output).filter(isAlive), []);
  assert.equal(
    (await exec.writeStdin({ sessionId: other.sessionId, chars: "alive", waitFor: "alive" })).output,
    "alive",
  );
});

execTest("a server left running is no failure: it stays drained and owned", async ({ exec, run, folder }) => {
  writeFileSync(
    join(folder, "server.cjs"),
    `setTimeout(process.exit, 30000);
     const server = require("http").createServer((_, reply) => (console.log("x".repeat(200000), "served"), reply.end("hello")));
     server.listen(0, "127.0.0.1", () => require("fs").writeFileSync("port", process.pid + " " + server.address().port));`,
  );
  const result = await run("node server.cjs & until [ -s port ]; do sleep 0.01; done; cat port");
  assert.deepEqual([result.status, result.exitCode, result.backgroundProcesses], ["completed", 0, 1]);
  assert.match(result.note, /captured output is incomplete/);
  const [pid, port] = pidsIn(result.output);
  assert.equal(
    (await run(`node -e 'fetch("http://127.0.0.1:${port}").then((r) => r.text()).then(console.log)'`)).output,
    "hello\n",
  );
  await eventually(
    async () => (await exec.searchArtifact({ path: result.artifact.path, pattern: "served" })).matches.length === 1,
  );
  await exec.close();
  assert.equal(isAlive(pid), false);
});

execTest("a survivor that never pauses is awaited for a bounded time", async ({ run }) => {
  const { status, backgroundProcesses } = await run("(for i in $(seq 3000); do echo tick; sleep 0.01; done) & :");
  assert.ok(status === "completed" && backgroundProcesses >= 1);
});

execTest("with strictCapture, a held output is an error", async ({ open }) => {
  const exec = open({ strictCapture: true });
  const first = await exec.execCommand({ cmd: "sleep 30 & printf done; exit 3", waitFor: "done" });
  const { sessionId } = first;
  await eventually(async () => (await exec.writeStdin({ sessionId, ...AT_ONCE })).polling.exitObserved);
  const { status, exitCode, error } = await exec.writeStdin({ sessionId });
  assert.deepEqual([first.output, status, exitCode], ["done", "error", 3]);
  assert.match(error, /captured output is incomplete/);
});

execTest("polling counts empty results, and output or input resets the count", async ({ exec, run }) => {
  const { sessionId, polling } = await run("while read line; do [ $line = talk ] && echo hi; done", {
    interactive: true,
    ...AT_ONCE,
  });
  const { elapsedMs, outputIdleMs, ...rest } = polling;
  assert.ok(elapsedMs >= 0 && outputIdleMs === elapsedMs);
  assert.deepEqual(rest, {
    consecutiveEmptyReadouts: 1,
    exitObserved: false,
    state: "waiting",
    terminalResultTtlMs: 300_000,
  });
  const counts = [];
  for (const call of [AT_ONCE, AT_ONCE, { chars: "quiet\n", ...AT_ONCE }, { chars: "talk\n", waitFor: "hi\n" }]) {
    counts.push((await exec.writeStdin({ sessionId, ...call })).polling.consecutiveEmptyReadouts);
  }
  assert.deepEqual(counts, [2, 3, 1, 0]);
});

execTest("a handle is only its owner's, and only the polled API's", async ({ exec, open, run }) => {
  const { sessionId } = await run("cat", { interactive: true, ...AT_ONCE });
  await assert.rejects(open().writeStdin({ sessionId, chars: "\x03" }), {
    code: "unknown_session",
    message: /expire.*Host restart/,
  });
  assert.equal((await exec.stopBackgroundCommand({ sessionId })).metadata.status, "missing");
  assert.deepEqual(await exec.listBackgroundCommands(), []);
  const background = await exec.start({ command: "sleep 30" });
  await assert.rejects(exec.writeStdin({ sessionId: background, chars: "\x03" }), { code: "unknown_session" });
  assert.deepEqual(
    [(await exec.writeStdin({ sessionId, ...AT_ONCE })).status, (await exec.check(background)).status],
    ["running", "running"],
  );
});

execTest("an unread result expires into an artifact, and a running command never does", async ({ open }) => {
  const exec = open({ resultTtlMs: 0 });
  const { sessionId } = await exec.execCommand({ cmd: "sleep 30", ...AT_ONCE });
  assert.equal((await exec.writeStdin({ sessionId, ...AT_ONCE })).status, "running");
  await exec.kill({ sessionId });
  const { message } = await exec.writeStdin({ sessionId }).catch((error) => error);
  assert.match(message, /expire.*Host restart/);
  assert.equal((await exec.readArtifact({ path: message.match(/\S+\.txt/)[0] })).text, "\n[killed]\n");
  await assert.rejects(open().writeStdin({ sessionId }), (error) => !error.message.includes(".txt"));
});

execTest("at the limit, a finished handle makes room and a running one does not", async ({ open, folder }) => {
  const exec = open({ maxHandles: 2 });
  const start = (cmd) => exec.execCommand({ cmd, ...AT_ONCE });
  const short = await start("until [ -e go ]; do sleep 0.01; done; echo unread; exit 4");
  const long = await start("sleep 30");
  await assert.rejects(start("true"), { code: "too_many_sessions", message: /limit of 2/ });
  writeFileSync(join(folder, "go"), "");
  await eventually(() => start("sleep 30").catch(() => {}));
  const { message } = await exec.writeStdin({ sessionId: short.sessionId }).catch((error) => error);
  assert.equal(
    (await exec.readArtifact({ path: message.match(/\S+\.txt/)[0] })).text,
    "unread\n\n[completed, exit code 4]\n",
  );
  assert.equal((await exec.writeStdin({ sessionId: long.sessionId, ...AT_ONCE })).status, "running");
});

execTest("cancelling a poll leaves the command running and its output unread", async ({ exec, run }) => {
  const { sessionId } = await run("cat", { interactive: true, ...AT_ONCE });
  const signal = AbortSignal.timeout(100);
  await assert.rejects(exec.writeStdin({ sessionId, chars: "kept", yieldTimeMs: 50_000, signal }), { code: "aborted" });
  assert.equal((await exec.writeStdin({ sessionId, waitFor: "kept" })).output, "kept");
});

execTest("a RegExp keeps its meaning around backslashes and angle brackets", async ({ run }) => {
  const waitFor = new RegExp(String.raw`\<C:\\>`);
  const { status, output } = await run(String.raw`printf '%s' '<C:\>'; sleep 10`, { waitFor, yieldTimeMs: 30_000 });
  assert.deepEqual([status, output], ["running", String.raw`<C:\>`]);
});
