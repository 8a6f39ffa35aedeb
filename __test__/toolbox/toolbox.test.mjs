import assert from "node:assert/strict";
import { existsSync, readFileSync, readdirSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Workspace } from "../../index.js";
import { allGone, untilExists } from "../support/exec.mjs";
import { eventually, isAlive, temporaryFolder } from "../support/processes.mjs";
import { commandReply, patchTo, toolboxTest } from "../support/toolbox.mjs";

toolboxTest("the default tools are few and short, however many a cell can reach", async ({ open }) => {
  const tools = Object.fromEntries(
    Array.from({ length: 200 }, (_, index) => [`t${index}`, (_input, { owner }) => owner]),
  );
  const { box, ask, script } = open({ tools });
  assert.deepEqual(box.definitions().slice(1), open().box.definitions().slice(1));
  assert.equal(
    box
      .definitions()
      .map(({ name }) => name)
      .join(),
    "exec,wait,exec_command,write_stdin",
  );
  assert.ok(JSON.stringify(box.definitions()).length / 4 < 1500);
  assert.equal(await script("text(ALL_TOOLS.length + await tools.t7({}))"), "215one");
  assert.match(await ask("read_file", { path: "a" }), /^ERROR .*Call tools.read_file inside exec/);
  assert.match(await ask("cat", {}), /^ERROR There is no tool named "cat". Use one of: exec,/);
});

toolboxTest("a wrong option or input is named", async ({ open, folder }) => {
  assert.throws(() => open({ show: ["shell"] }), /no tool named "shell".*apply_patch/);
  assert.throws(() => open({ shows: [] }), /Unknown option "shows"/);
  assert.throws(() => open({ tools: { grep() {} } }), /would both be tools.grep/);
  assert.throws(() => open({ workspace: new Workspace({ cwd: folder }), approve() {} }), /Give them to the Workspace/);
  const { box, ask, script } = open();
  await assert.rejects(box.call("exec", {}), /owner/);
  assert.match(await ask("exec_command", { line: "ls" }), /^ERROR .*unknown field `line`, expected one of `cmd`/);
  assert.match(await ask("exec_command", { cmd: 1 }), /^ERROR .*cmd: invalid type/);
  assert.match(await script("await tools.grep({})"), /^ERROR [^]*missing field `pattern`/);
});

toolboxTest("a cell gets whole values, and a model gets them cut", async ({ open, folder }) => {
  const { ask, script } = open({ show: ["exec", "exec_command", "read_file", "grep", "read_artifact"] });
  const source = `const { output, exit_code } = await tools.exec_command({ cmd: "seq 200000 | tee n.txt" });
    const { matches } = await tools.grep({ pattern: "7$" });
    text([output.length, exit_code, (await tools.read_file({ path: "n.txt" })) === output, matches.length]);`;
  assert.equal(await script(source), JSON.stringify([readFileSync(join(folder, "n.txt")).length, 0, true, 20_000]));

  const { output, artifact } = commandReply(await ask("exec_command", { cmd: "cat n.txt" }));
  assert.ok(output.length < 40_000 && output.endsWith("200000\n"));
  assert.equal(
    await ask("read_artifact", { path: artifact, offset: -7 }),
    "200000\n\n[Bytes 1288888 to 1288895 of 1288895]",
  );
  const [, last, next] = (await ask("read_file", { path: "n.txt" })).match(/(\d+)\n\[There is more.*offset (\d+)/);
  assert.equal(await ask("read_file", { path: "n.txt", offset: +next, limit: 1 }), `${+last + 1}\n`);
  const found = (await ask("grep", { pattern: "7$" })).split("\n");
  assert.deepEqual([found.length, found[1]], [101, "n.txt:17:17"]);
  assert.match(found[100], /^\[There are more/);
});

toolboxTest("a reply that does not fit says where the rest is", async ({ open, folder }) => {
  const { ask } = open({ show: ["bash", "read_file", "grep", "read_artifact"] });
  const path = commandReply(await ask("bash", { command: "seq 100000" })).artifact;
  assert.match(await ask("read_artifact", { path }), /^1\n2\n[^]*Bytes 0 to 32000 of/);
  writeFileSync(join(folder, "wide"), `${"x".repeat(60_000)}\n${`needle${"x".repeat(900)}\n`.repeat(100)}`);
  assert.match(await ask("read_file", { path: "wide" }), /^x{32000}\n\[Line 1 is cut/);
  assert.match(
    await ask("grep", { pattern: "needle", include: "", path: "" }),
    /^wide:2:needle[^]*\n\[There are more.*$/,
  );
  assert.match(await ask("bash", "ls"), /^ERROR The input of bash must be an object/);
});

toolboxTest("a model drives a REPL, and only its own", async ({ open }) => {
  const { ask } = open();
  const { sessionId: session_id } = commandReply(
    await ask("exec_command", { cmd: "python3 -q", tty: true, wait_for: ">>> " }),
  );
  const typed = { session_id, chars: "6 * 7\n", wait_for: "42" };
  assert.match(await ask("write_stdin", typed, { owner: "two" }), /^ERROR There is no session/);
  assert.match(commandReply(await ask("write_stdin", typed)).output, /42/);
});

toolboxTest("bash reports failures, and runs in the background", async ({ open }) => {
  const { ask } = open({ show: ["bash", "check_background_command", "stop_background_command"] });
  assert.match(await ask("bash", { command: "cat; exit 3", stdin: "typed" }), /^ERROR Exit code 3\.\ntyped$/);
  const { sessionId: session_id } = commandReply(
    await ask("bash", { command: "echo pid $$; sleep 30", run_in_background: true }),
  );
  const [, pid] = await eventually(async () =>
    (await ask("check_background_command", { session_id })).match(/pid (\d+)/),
  );
  await ask("stop_background_command", { session_id });
  await allGone([+pid]);
});

const START = `text((await tools.exec_command({ cmd: "echo pid $$; exec sleep 30", wait_for: "\\\\n" })).output);`;
const pidIn = (text) => Number(text.match(/pid (\d+)/)[1]);

toolboxTest("a terminated cell's commands end, and a finished cell's are named", async ({ open }) => {
  const { ask, script } = open();
  const finished = await script(START);
  assert.match(finished, /\[Commands that are still running: sh\S+\.\]/);
  const yielded = await script(`${START} yield_control(); await new Promise(() => {});`);
  await ask("wait", { cell_id: yielded.match(/as cell (\d+)/)[1], terminate: true });
  assert.deepEqual([isAlive(pidIn(yielded)), isAlive(pidIn(finished))], [false, true]);
});

toolboxTest("an abort ends the command that a cell is waiting for", async ({ open, folder }) => {
  const controller = new AbortController();
  const file = join(folder, "pid");
  const source = `await tools.exec_command({ cmd: "echo pid $$ > p; mv p pid; exec sleep 30" })`;
  const reply = open().script(source, { signal: controller.signal });
  await eventually(() => existsSync(file));
  controller.abort();
  assert.match(await reply, /^Script terminated/);
  await allGone([pidIn(readFileSync(file, "utf8"))]);
});

toolboxTest("deleting a conversation frees all that it owned, and nothing else", async ({ open, stateDir }) => {
  const { box, ask, script } = open();
  const artifacts = () => readdirSync(stateDir, { recursive: true }).filter((name) => name.endsWith(".txt")).length;
  const pids = [];
  for (const owner of ["one", "two"]) {
    pids.push(pidIn(await script(`store("k", "${owner}"); ${START}`, { owner })));
    await ask("exec_command", { cmd: "seq 100000" }, { owner });
  }
  assert.equal(artifacts(), 2);
  await box.delete("one");
  assert.deepEqual([pids.map(isAlive), artifacts()], [[false, true], 1]);
  const stored = (owner) => script(`text(load("k") ?? "none")`, { owner });
  assert.deepEqual([await stored("one"), await stored("two")], ["none", "two"]);
  await box.close();
  assert.equal(isAlive(pids[1]), false);
  await assert.rejects(stored("two"), { code: "closed" });
});

toolboxTest("by default nothing outside the workspace is written, on any path", async ({ open, folder }) => {
  const { ask, script } = open({ show: ["exec", "exec_command", "apply_patch"], approve: undefined });
  const outside = temporaryFolder();
  const file = join(outside, "f");
  for (const [tool, input] of [
    ["exec_command", { cmd: `touch ${file}` }],
    ["exec_command", { cmd: `touch ${file}`, escalate: "Please" }],
    ["apply_patch", { patch: patchTo(file) }],
  ]) {
    assert.match(await ask(tool, input), /denied|approv/);
    assert.match(await script(`text(await tools.${tool}(${JSON.stringify(input)}))`), /denied|approv/);
  }
  assert.deepEqual(readdirSync(outside), []);
  assert.match(await ask("apply_patch", { patch: patchTo("a.txt") }), /A a\.txt/);
  assert.equal(readFileSync(join(folder, "a.txt"), "utf8"), "hello\n");
});

toolboxTest("an approval names its conversation, and holds only there and for its turn", async ({ open }) => {
  const asked = [];
  const path = join(temporaryFolder(), "secret");
  writeFileSync(path, "42");
  const approve = ({ owner, callId, kind }) => (asked.push(`${owner} ${callId} ${kind}`), owner === "one" && "turn");
  const { box, script } = open({ approve });
  const read = (more) => script(`text(await tools.read_file({ path: ${JSON.stringify(path)} }))`, more);
  assert.deepEqual([await read({ callId: "a" }), await read({ callId: "b" })], ["42", "42"]);
  assert.match(await read({ owner: "two", callId: "c" }), /^ERROR/);
  box.startTurn("one");
  const request = JSON.stringify({ permissions: { file_system: { read: [path] } } });
  assert.match(await script(`text(await tools.request_permissions(${request}))`, { callId: "d" }), /secret.*"turn"/);
  box.startTurn("one");
  await read({ callId: "e" });
  assert.deepEqual(asked, ["one a read", "two c read", "one d permissions", "one e read"]);
});

toolboxTest("setTools changes what later scripts can call", async ({ open }) => {
  const { box, script } = open({ tools: { old: () => 1 } });
  assert.equal(await script("text(await tools.old())"), "1");
  box.setTools({ fresh: () => 2 });
  assert.throws(() => box.setTools({ grep: () => 3 }), /would both be tools\.grep/);
  assert.equal(await script(`text([await tools.fresh(), "old" in tools, "grep" in tools])`), "[2,false,true]");
});

toolboxTest("a long call shows its output and its notifications", async ({ open, folder }) => {
  const { script, ask } = open();
  const shown = [];
  const more = {
    callId: "c",
    onProgress: (text) => (shown.push(text), writeFileSync(join(folder, `${shown.length}`), "")),
  };
  const waitFor = (file) => `for i in $(seq 1000); do [ -e ${file} ] && break; sleep 0.01; done`;
  await ask("exec_command", { cmd: `printf '\\033[31mred'; ${waitFor(1)}` }, more);
  await script(`for (let n = 0; n <= 500; n++) notify(n); await tools.exec_command({ cmd: "${waitFor(2)}" })`, more);
  assert.deepEqual(shown, ["red", "500"]);
});

toolboxTest("approve can keep files out of a search", async ({ open, folder }) => {
  for (const name of ["a.env", "b.env", "c[1].txt", "d.txt"]) writeFileSync(join(folder, name), "needle\n");
  const hide = ["*.env", `!${folder}/?.txt`, "!*/b.env", "*/c[1].txt"];
  const { script } = open({
    workspace: new Workspace({ cwd: folder, approvalPolicy: "always", approve: () => ({ hide }) }),
  });
  assert.equal(
    await script(`text((await tools.grep({ pattern: "n" })).matches.map(({ path }) => path))`),
    `["b.env","d.txt"]`,
  );
  assert.match(await script(`await tools.read_file({ path: "d.txt" })`), /did not approve/);
});

toolboxTest("wait shows the progress of the script that it continues", async ({ open, folder }) => {
  const { ask, script } = open();
  const waitFor = (file) => `await tools.exec_command({ cmd: "${untilExists(file)}" });`;
  const listener = (callId) => ({ callId, onProgress: (text) => writeFileSync(join(folder, `${callId}-${text}`), "") });
  await script(`await yield_control(); ${waitFor("go")} notify("half"); ${waitFor("second-half")}`, listener("first"));
  writeFileSync(join(folder, "go"), "");
  assert.match(await ask("wait", { cell_id: "1", max_tokens: "" }, listener("second")), /^Script completed/);
  assert.deepEqual(readdirSync(folder), ["go", "second-half"]);
});

toolboxTest("an abort stops a script that was called just before it", async ({ open }) => {
  const { box, script } = open();
  for (let round = 0; round < 20; round++) {
    const reply = script("await new Promise((end) => setTimeout(end, 30000))");
    await box.abort("one");
    assert.match(await reply, /^Script terminated/);
  }
});

toolboxTest("pages fit a limit on lines, and come from a file of any size", async ({ open, folder }) => {
  const { ask } = open({ show: ["exec_command", "read_artifact", "read_file"] });
  const path = commandReply(await ask("exec_command", { cmd: "seq 50000" })).artifact;
  assert.equal(
    await ask("read_artifact", { path }, { maxReplyLines: 10 }),
    "1\n2\n3\n4\n5\n6\n7\n8\n\n[Bytes 0 to 16 of 288894]",
  );
  writeFileSync(join(folder, "huge"), `a\nb\n${"é".repeat(20_000)}`);
  assert.equal(await ask("read_file", { path: "huge", offset: 9 }), "[The file has only 3 lines.]");
  truncateSync(join(folder, "huge"), 2 ** 30);
  assert.equal(await ask("read_file", { path: "huge", offset: 2 }), "b\n[There is more. Call again with offset 3.]");
  assert.match(await ask("read_file", { path: "huge", offset: 3 }), /^é{16000}\n\[Line 3 is cut here/);
});
