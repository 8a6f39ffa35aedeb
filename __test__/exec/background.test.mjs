import assert from "node:assert/strict";
import { existsSync, mkdirSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { assertError, execTest, finalOf, idOf, pidsIn } from "../support/exec.mjs";
import { eventually, isAlive, startHost, temporaryFolder } from "../support/processes.mjs";

const GAP = "\n... output omitted; full text in artifact ...\n";
const UNTIL_GO = "until [ -e go ]; do sleep 0.01; done";
const repeat = (text, count) => `python3 -c 'import sys; sys.stdout.buffer.write("${text}".encode() * ${count})'`;
const savedFiles = (stateDir) =>
  readdirSync(stateDir, { recursive: true })
    .map((name) => join(stateDir, name))
    .filter((path) => statSync(path).isFile());

execTest(
  "a quick command gives its raw output, its code and its folder, and never touches the disk",
  async ({ exec, folder, stateDir, open }) => {
    const expected = { status: "success", content: "hello\n", metadata: { exitCode: 0, cwd: "." }, truncated: false };
    assert.deepEqual(await exec.bash({ command: "echo hello" }), expected);
    mkdirSync(join(folder, "sub"));
    assert.equal((await exec.bash({ command: "true", execDir: "sub" })).metadata.cwd, "sub");
    const outside = temporaryFolder();
    assert.equal(
      (await open({ allowOutsideWorkspacePaths: true }).bash({ command: "true", execDir: outside })).metadata.cwd,
      outside,
    );
    assert.equal(existsSync(stateDir), false);
  },
);

execTest("any other exit is an error with the output, and a signal is -1", async ({ exec }) => {
  for (const [ending, exitCode] of [
    ["exit 3", 3],
    ["kill -KILL $$", -1],
  ]) {
    const { status, errorCode, content, metadata } = await exec.bash({ command: `echo out; ${ending}` });
    assert.deepEqual([status, errorCode, content, metadata.exitCode], ["error", "command_failed", "out\n", exitCode]);
  }
});

execTest("the leader's exit ends the call, with a note about what is left", async ({ exec }) => {
  const { status, content, metadata } = await exec.bash({ command: "sleep 30 & echo started" });
  assert.deepEqual([status, content, metadata.backgroundProcesses], ["success", "started\n", 1]);
  assert.match(metadata.note, /captured output is incomplete/);
});

execTest("stdin is supplied whole and closed, and autoConfirm says yes", async ({ exec }) => {
  assert.equal((await exec.bash({ command: "wc -c", stdin: "x".repeat(3e6) })).content.trim(), "3000000");
  assert.equal((await exec.bash({ command: "true", stdin: "x".repeat(3e6) })).status, "success");
  assert.equal((await exec.bash({ command: "head -100000 | uniq -c", autoConfirm: true })).content.trim(), "100000 y");
});

execTest("the host's shell and variables are used", async ({ open }) => {
  const exec = open({ bashShell: "sh", bashEnv: { GREETING: "a b" } });
  assert.equal((await exec.bash({ command: 'echo "$0 $GREETING"' })).content, "sh a b\n");
});

execTest("each mistake has its code, and runs nothing", async ({ exec, open, folder }) => {
  const command = "touch ran";
  for (const [field, value] of [
    ["timeout", "1"],
    ["runInBackground", "false"],
    ["command", 1],
  ]) {
    const result = await exec.bash({ command, [field]: value });
    assertError(result, "invalid_tool_arguments");
    assert.deepEqual(JSON.parse(result.content).issues, [{ instance_path: `/${field}`, rule: "type" }]);
  }
  assertError(await exec.checkBackgroundCommand({ sessionId: 1 }), "invalid_tool_arguments");
  assertError(await exec.checkBackgroundCommand({ sessionId: " " }), "session_id_required");
  assertError(await exec.bash({ command: " " }), "command_required");
  assertError(await exec.bash({ command, execDir: ".." }), "path_escapes_workspace");
  assertError(await exec.bash({ command, execDir: "missing" }), "invalid_exec_dir");
  assertError(await open({ bashEnv: "A=1" }).bash({ command }), "invalid_shell_config", /bashEnv/);
  assertError(await open({ bashShell: "no-such-shell" }).bash({ command }), "command_failed", /no-such-shell/);
  assert.deepEqual(readdirSync(folder), []);
});

execTest("12,000 characters come back whole, and more as a preview with an artifact", async ({ open, stateDir }) => {
  const exec = open({ owner: "task-1" });
  const whole = await exec.bash({ command: repeat("😀", 12_000) });
  assert.deepEqual([whole.content, whole.truncated, whole.artifact], ["😀".repeat(12_000), false, undefined]);
  const { content, truncated, originalBytes, visibleBytes, artifact } = await exec.bash({
    command: `${repeat("😀", 12_000)}; printf z`,
    callId: "call/1",
  });
  assert.equal(content, `${"😀".repeat(6000)}${GAP}${"😀".repeat(5952)}z`);
  assert.deepEqual(
    [truncated, originalBytes, visibleBytes, artifact.sizeBytes],
    [true, 48_001, Buffer.byteLength(content), 48_001],
  );
  assert.match(artifact.path, /^\.agent-tack\/artifacts\/task-1\/call_1-[0-9a-f]{32}\.txt$/);
  assert.deepEqual(
    savedFiles(stateDir).map((path) => statSync(path).mode & 0o777),
    [0o600],
  );

  let text = "";
  for (let page = { nextOffset: 0 }; page.nextOffset < artifact.sizeBytes; text += page.text) {
    page = await exec.readArtifact({ path: artifact.path, offset: page.nextOffset, length: 9999 });
  }
  assert.equal(text, `${"😀".repeat(12_000)}z`);
  assert.equal((await open({ owner: "task-1" }).readArtifact({ path: artifact.path, offset: -7 })).text, "😀z");
});

execTest("an artifact is private to its owner", async ({ open }) => {
  const { path } = (await open({ owner: "a/b" }).bash({ command: "seq 9999" })).artifact;
  const other = open({ owner: "a_b" });
  for (const attempt of [path, `.agent-tack/artifacts/a_b/../${path.split("/").slice(-2).join("/")}`]) {
    await assert.rejects(other.readArtifact({ path: attempt }), { code: "not_found" });
    await assert.rejects(other.searchArtifact({ path: attempt, pattern: "1" }), { code: "not_found" });
  }
});

execTest("an artifact at its cap keeps the head and the tail, and says so", async ({ open }) => {
  const exec = open({ maxArtifactBytes: 100_000 });
  const { artifact, originalBytes } = await exec.bash({ command: "seq 500000" });
  const { text } = await exec.readArtifact({ path: artifact.path });
  const [head, omitted, tail] = text.split(/\n\[\.\.\. +(\d+) bytes omitted.*\n/);
  const whole = Array.from({ length: 500_000 }, (_, index) => `${index + 1}\n`).join("");
  assert.ok(whole.startsWith(head) && whole.endsWith(tail) && text.length <= 100_000 && tail.length > 20_000);
  assert.deepEqual([head.length + +omitted + tail.length, artifact.sizeBytes], [originalBytes, text.length]);
});

execTest("over the total cap, the oldest artifacts go", async ({ open, stateDir }) => {
  const paths = [];
  const exec = open({ maxTotalArtifactBytes: 1e6 });
  for (let count = 0; count < 6; count++) paths.push((await exec.bash({ command: "seq 50000" })).artifact.path);
  assert.ok(savedFiles(stateDir).reduce((sum, path) => sum + statSync(path).size, 0) <= 1e6);
  await assert.rejects(exec.readArtifact({ path: paths[0] }), { code: "not_found", message: /make room/ });
  assert.equal((await exec.readArtifact({ path: paths[4], length: 4 })).text, "1\n2\n");
});

execTest("a disk that takes no more costs the artifact, not the command", async ({ folder, stateDir }) => {
  const body = async ({ ExecSessions }, workspace, stateDir) => {
    const { status, content, artifact, metadata } = await new ExecSessions({ workspace, stateDir }).bash({
      command: "seq 900000",
    });
    console.log(JSON.stringify([status, content.slice(-7), artifact, metadata.note]));
  };
  // A limit on the size of files fails a write just as a full disk does.
  const host = startHost(body, { args: [folder, stateDir], shellSetup: "trap '' XFSZ; ulimit -f 1000" });
  const [status, end, artifact, note] = JSON.parse(await host.line());
  assert.deepEqual([status, end, artifact, savedFiles(stateDir)], ["success", "900000\n", null, []]);
  assert.match(note, /could not be saved: File too large/);
});

execTest("a slow command moves to the background, is not killed, and can be checked", async ({ exec, folder }) => {
  const moved = await exec.bash({ command: `echo early; ${UNTIL_GO}; seq 9999`, timeout: 0 });
  const { session_id: sessionId, message, ...rest } = JSON.parse(moved.content);
  assert.deepEqual(
    [moved.status, rest],
    ["running", { status: "running", transitioned_to_background: true, output: "early\n" }],
  );
  assert.match(message, /check_background_command/);
  const running = await eventually(async () => {
    const snapshot = JSON.parse((await exec.checkBackgroundCommand({ sessionId })).content);
    return snapshot.elapsed_seconds > 2.1 && snapshot;
  });
  assert.deepEqual([running.status, running.output, running.shell, running.cwd], ["running", "early\n", null, "."]);

  writeFileSync(join(folder, "go"), "");
  await finalOf(exec, sessionId);
  const done = await exec.checkBackgroundCommand({ sessionId });
  assert.deepEqual(
    [done.status, done.metadata, done.content.length],
    ["success", { status: "completed", exitCode: 0 }, 12_000],
  );
  assert.deepEqual(await exec.checkBackgroundCommand({ sessionId }), done);
});

execTest("runInBackground returns at once, even for an instant command", async ({ exec, open }) => {
  const result = await exec.bash({ command: "echo out; exit 2", runInBackground: true });
  const sessionId = idOf(result);
  assert.deepEqual(
    [result.status, JSON.parse(result.content)],
    ["running", { status: "running", session_id: sessionId }],
  );
  assert.match(sessionId, /^bg_/);
  const expected = {
    status: "failed",
    sessionId,
    command: "echo out; exit 2",
    shell: null,
    cwd: ".",
    exitCode: 2,
    output: "out\n",
  };
  assert.deepEqual([await finalOf(exec, sessionId), await exec.listBackgroundCommands()], [expected, [expected]]);
  const failed = await exec.checkBackgroundCommand({ sessionId });
  const foreign = await open().checkBackgroundCommand({ sessionId });
  assert.deepEqual(
    [failed.errorCode, failed.content, failed.metadata.exitCode],
    ["background_command_failed", "out\n", 2],
  );
  assert.deepEqual([foreign.errorCode, foreign.metadata.status], ["background_command_failed", "missing"]);
});

execTest("past its deadline a command gets SIGTERM, then SIGKILL, and keeps its output", async ({ exec }) => {
  const polite = idOf(
    await exec.bash({
      command: "trap 'echo term; exit 5' TERM; echo a; sleep 30 & wait",
      runInBackground: true,
      timeout: 1,
    }),
  );
  const stubborn = await exec.start({
    command: "trap '' TERM; echo $A; sleep 30",
    timeoutSeconds: 1,
    shell: "sh",
    env: { A: "b" },
  });
  const brief = ({ status, exitCode, output, shell }) => [status, exitCode, output, shell];
  assert.deepEqual(brief(await finalOf(exec, polite)), ["timeout", 5, "a\nterm\n", null]);
  assert.deepEqual(brief(await finalOf(exec, stubborn)), ["timeout", -9, "b\n", "sh"]);
});

execTest("a process can be read while it runs, and adopted with its real age", async ({ exec }) => {
  const process = await exec.spawn({ argv: ["sh", "-c", 'echo "$0"; sleep 30', "汉 'text' $HOME"] });
  await eventually(() => process.readOutput() === "汉 'text' $HOME\n");
  assert.equal(process.readOutput(3), "汉 '");
  const young = exec.adopt({ process, command: "mine", startedAt: Date.now() - 50_000, timeoutSeconds: 500 });
  assert.ok((await exec.check(young)).elapsedSeconds >= 50);
  const overdue = exec.adopt({ process, command: "mine", startedAt: Date.now() - 50_000, timeoutSeconds: 5 });
  assert.deepEqual([(await exec.check(overdue)).status, isAlive(process.pid)], ["timeout", false]);
  assert.throws(() => exec.adopt({ process: exec, command: "mine" }), { code: "invalid_arguments" });
});

execTest("stopping a command ends it and keeps its output", async ({ exec }) => {
  const sessionId = await exec.start({ command: "sleep 30 & echo $!; wait" });
  const output = await eventually(async () => (await exec.check(sessionId)).output);
  const { status, content, metadata } = await exec.stopBackgroundCommand({ sessionId });
  assert.deepEqual(
    [status, content, metadata.status, pidsIn(output).filter(isAlive)],
    ["success", output, "stopped", []],
  );
});

execTest("each listener hears once, before a check says so, unless it was cancelled", async ({ exec, folder }) => {
  const id = await exec.start({ command: UNTIL_GO });
  const heard = [];
  exec.subscribe(id, () => assert.fail("the host's own bug"));
  exec.subscribe(id, () => heard.push("cancelled"))();
  exec.subscribe(id, (snapshot) => heard.push(snapshot.status));
  exec.subscribe("bg_unknown", () => heard.push("unknown"));
  writeFileSync(join(folder, "go"), "");
  while ((await exec.check(id)).status === "running");
  assert.deepEqual(heard, ["completed"]);
  await finalOf(exec, id);
  assert.deepEqual(heard, ["completed"]);
});

execTest("background commands are limited, and so is how many finished ones are kept", async ({ open }) => {
  const exec = open({ maxHandles: 1, bashShell: "sh" });
  const ids = [];
  while (ids.length < 260) await finalOf(exec, ids[ids.push(await exec.start({ command: "true" })) - 1]);
  assert.deepEqual([(await exec.check(ids[0])).status, (await exec.check(ids[9])).status], ["missing", "completed"]);
  const racing = await Promise.allSettled([1, 2, 3].map(() => exec.start({ command: "sleep 30" })));
  assert.equal(racing.filter(({ status }) => status === "fulfilled").length, 1);
  assertError(await exec.bash({ command: "true", runInBackground: true }), "too_many_sessions");
});
