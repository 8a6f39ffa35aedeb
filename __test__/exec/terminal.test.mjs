import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { allGone, completed, execTest, pidsIn } from "../support/exec.mjs";
import { eventually } from "../support/processes.mjs";

/** Starts a program on a terminal, and returns a function that types and waits for a pattern. */
async function terminal(exec, cmd, prompt) {
  const { sessionId, output } = await exec.execCommand({ cmd, tty: true, waitFor: prompt });
  return Object.assign(
    (chars, waitFor = prompt, options) => exec.writeStdin({ sessionId, chars, waitFor, ...options }),
    { sessionId, output },
  );
}
const SHELL = "PS1='ready> ' exec bash --norc -i";

execTest("a command leads a session on a 24 by 80 terminal, on all three streams", async ({ run }) => {
  const cmd =
    "[ -t 0 ] && [ -t 1 ] && [ -t 2 ] && stty size </dev/tty; echo $TERM; python3 -c 'import os; print(os.getsid(0) == os.getppid())'; :";
  assert.deepEqual(await run(cmd, { tty: true }), completed("24 80\nxterm-256color\nTrue\n"));
});

execTest("text has no escapes and shows redrawn lines as they ended up, unless it is raw", async ({ run }) => {
  const cmd = String.raw`printf '\033[31mred\033[0m\n 10%%\r 55%%\r100%%\nlong line\r\033[Kshort\n'`;
  assert.deepEqual(await run(cmd, { tty: true }), completed("red\n100%\nshort\n"));
  assert.match((await run(cmd, { tty: true, raw: true })).output, /^.\[31mred.\[0m\r\n 10%\r/);
});

execTest("all of a terminal's output is drained at the exit", async ({ run }) => {
  const { output, artifact } = await run("seq 100000", { tty: true });
  assert.deepEqual([output.endsWith("99999\n100000\n"), artifact.sizeBytes], [true, 588_895 + 100_000]);
});

execTest("a shell keeps its state, for its own handle only, and Ctrl-C ends only its job", async ({ exec }) => {
  const first = await terminal(exec, SHELL, "ready> $");
  const second = await terminal(exec, SHELL, "ready> $");
  await first("export A=mine\n");
  await first("sh -c 'echo sleep$0; exec sleep 30' ing\n", "sleeping");
  await first("\x03");
  assert.match((await first("echo [$A]\n", /\[mine\]\n.*ready> /)).output, /^echo \[\$A\]\n\[mine\]\nready> $/);
  assert.match((await second("echo [$A]\n", /\[\]/)).output, /\[\]/);
});

execTest("python and node prompts work, and eof ends them", async ({ exec }) => {
  for (const [cmd, prompt] of [
    ["python3", ">>> $"],
    ["NODE_REPL_HISTORY= node", "> $"],
  ]) {
    const type = await terminal(exec, cmd, prompt);
    assert.match((await type("6 * 7\r", `42\n${prompt}`)).output, /6 \* 7\n42\n/);
    assert.equal((await exec.writeStdin({ sessionId: type.sessionId, eof: true, yieldTimeMs: 9000 })).exitCode, 0);
  }
});

execTest("a password prompt can be answered, without an echo", async ({ exec }) => {
  const type = await terminal(exec, "python3 -c 'import getpass; print(len(getpass.getpass()))'", "Password: ");
  assert.deepEqual(await type("hunter2\n", "never"), completed("\n7\n"));
});

execTest("git does not wait in a configured pager", async ({ run }) => {
  const cmd = `git init -q . && git config core.pager 'sleep 30; cat' &&
    git -c user.name=a -c user.email=a@example.invalid commit -q --allow-empty -m subject && git log --format=%s`;
  assert.deepEqual(await run(cmd, { tty: true }), completed("subject\n"));
});

execTest("a full-screen program is seen as its screen, and hears of a resize", async ({ exec, folder }) => {
  writeFileSync(join(folder, "text"), Array.from({ length: 100 }, (_, index) => `line ${index + 1}\n`).join(""));
  const type = await terminal(exec, "LESS= LESSHISTFILE=- less text", "line 23");
  const screen = async () => (await type("", "", { screen: true })).screen.split("\n");
  await type("G", "END");
  assert.deepEqual((await screen()).slice(-3), ["line 99", "line 100", "(END)"]);
  await exec.resize({ sessionId: type.sessionId, rows: 10, columns: 40 });
  await eventually(async () => (await screen()).length === 10 && (await screen())[0] === "line 78");
  assert.equal((await type("q", "never")).exitCode, 0);
});

execTest("the screen shows the end of a long plain output", async ({ run }) => {
  const { screen } = await run("seq 200000; printf end", { tty: true, screen: true });
  assert.deepEqual(screen.split("\n"), [...Array.from({ length: 23 }, (_, index) => String(199_978 + index)), "end"]);
});

execTest("a program that asks where the cursor is gets an answer", async ({ run }) => {
  const cmd = String.raw`stty -echo -icanon; printf 'abc\033[6n'; read -r -d R place; echo " at ${"$"}{place#*[}"`;
  assert.deepEqual(await run(cmd, { tty: true }), completed("abc at 1;4\n"));
});

execTest("stopping a terminal ends its other jobs too", async ({ exec }) => {
  const type = await terminal(exec, SHELL, "ready> $");
  const { output } = await type("nohup sleep 30 >/dev/null 2>&1 & echo pid=$!\n", /pid=\d+\n/);
  await exec.kill({ sessionId: type.sessionId });
  assert.equal((await type("")).status, "killed");
  await allGone(pidsIn(output.match(/pid=\d+/)[0]));
});

execTest("only a terminal can be resized, and only to a sane size", async ({ exec, run }) => {
  const { sessionId } = await run("sleep 30", { yieldTimeMs: 0 });
  await assert.rejects(exec.resize({ sessionId, rows: 9, columns: 9 }), { message: /no terminal/ });
  await assert.rejects(exec.resize({ sessionId, rows: 0, columns: 1e9 }), { message: /from 2 to 1,000/ });
});

execTest("a command that closes its terminal and opens it again is still heard", async ({ run }) => {
  assert.deepEqual(
    await run("exec >/dev/null 2>&1 </dev/null; sleep 0.05; echo hi >/dev/tty", { tty: true }),
    completed("hi\n"),
  );
});
