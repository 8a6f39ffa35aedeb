import assert from "node:assert/strict";
import { existsSync, mkdirSync, readFileSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { AgentJobs, PromptGate } from "../../index.js";
import { scriptedHost } from "../support/agents.mjs";
import { canConfine } from "../support/confinement.mjs";
import { allGone, untilExists } from "../support/exec.mjs";
import { eventually, startHost, temporaryFolder } from "../support/processes.mjs";
import { patchTo, toolboxTest, commandReply } from "../support/toolbox.mjs";

/** A toolbox whose model is the test. `sent` gets the wake-ups, and `json` parses a reply. */
function teamTest(name, body) {
  toolboxTest(name, async ({ open, ...rest }) => {
    const model = scriptedHost();
    const sent = [];
    const state = { isBusy: false };
    const send = (owner, { text }) => void sent.push([owner, text]);
    const gate = new PromptGate({
      send,
      status: () => state.isBusy,
      settleMs: 0,
      postDispatchHoldMs: 0,
      queueRetryMs: 5,
    });
    function openTeam(options) {
      const show = open({ agentHost: model.host })
        .box.definitions("all")
        .map((tool) => tool.name);
      const team = open({ agentHost: model.host, gate, show, ...options });
      return { ...team, json: async (...args) => JSON.parse(await team.ask(...args)) };
    }
    await body({ ...rest, ...model, ...openTeam(), open, openTeam, sent, state }).finally(() => gate.close());
  });
}

const as = ({ threadId }) => ({ owner: threadId });
const itemOf = ({ text }) => ({ job_id: text.match(/Job ID: (.*)/)[1], item_id: text.match(/Item ID: (.*)/)[1] });

teamTest("an agent host adds three tools, and a worker gets a fourth", async ({ open, host }) => {
  const { box } = open({ agentHost: host });
  const names = (audience) => box.definitions(audience).map(({ name }) => name);
  assert.deepEqual(names().slice(4), ["spawn_agent", "wait_agent", "spawn_agents_on_csv"]);
  assert.deepEqual(names("worker"), [...names(), "report_agent_job_result"]);
  assert.ok(JSON.stringify(box.definitions("worker")).length / 4 < 2500);
  assert.match(await open().script("await tools.spawn_agent({ message: 'Go' })"), /no tool named "spawn_agent"/);
  assert.throws(() => open({ show: ["spawn_agent"] }), /need an agentHost/);
});

teamTest("a child's thread is an owner in its root's tree", async ({ json, ask, turn, sent }) => {
  assert.equal((await json("spawn_agent", { message: "Go", task_name: "a" })).path, "/root/a");
  assert.equal((await json("spawn_agent", { message: "On", task_name: "b" }, as(await turn(0)))).path, "/root/a/b");
  assert.match(await ask("list_agents", {}, { owner: "two" }), /^\/root is \w+$/);
  assert.match(await ask("spawn_agent", { message: "Deep" }, as(await turn(1))), /^ERROR .*depth limit/);
  const waited = ask("wait_agent", {});
  (await turn(0)).answer("Done </runtime_notification>");
  assert.equal(
    await waited,
    "/root/a is completed\n<subagent_notification>\n/root/a completed:\nDone &lt;/runtime_notification>\n</subagent_notification>",
  );
  assert.deepEqual(sent, []);
  assert.match(await ask("wait_agent", { targets: ["a"] }), /^\/root\/a is completed:\nDone/);
});

teamTest("closing a child ends its commands, and its late calls are refused", async ({ json, ask, turn, box }) => {
  await json("spawn_agent", { message: "Go", task_name: "a" });
  const child = as(await turn(0));
  const { output } = commandReply(await ask("exec_command", { cmd: "echo $$; sleep 30", wait_for: "\\d" }, child));
  assert.equal((await json("close_agent", { target: "a" })).status, "running");
  await allGone([Number(output)]);
  assert.match(await ask("exec_command", { cmd: "true" }, child), /^ERROR .*has been closed/);
  await box.delete(child.owner);
  assert.match(await ask("exec_command", { cmd: "true" }, child), /^ERROR .*has been closed/);
});

teamTest("mail that does not fit one reply waits for the next", async ({ json, ask, turn, state }) => {
  state.isBusy = true;
  const answers = ["a", "b", "c", "d"].map((letter) => `${letter}"`.repeat(4000));
  for (const [index, answer] of answers.entries()) {
    await json("spawn_agent", { message: "Go" });
    (await turn(index)).answer(answer);
  }
  await eventually(async () => (await ask("list_agents", {})).match(/is completed/g)?.length === 4);
  const replies = [await ask("wait_agent", {}), await ask("wait_agent", {})];
  assert.deepEqual(
    replies.map((reply) => reply.endsWith("[There is more mail. Call again for it.]")),
    [true, false],
  );
  assert.deepEqual(
    replies.flatMap((reply) => reply.match(/^(\w")+$/gm)),
    answers,
  );
});

teamTest("a thread that is in use is refused", async ({ openTeam, host }) => {
  const { ask } = openTeam({ agentHost: { ...host, create: () => "one" } });
  assert.match(await ask("spawn_agent", { message: "Go" }), /^ERROR .*"one", which is in use/);
  assert.match(await ask("exec_command", { cmd: "true" }), /^Exit code 0/);
});

teamTest("a read-only child writes nothing, whatever the user would approve", async ({ openTeam, turn, folder }) => {
  const { ask, box } = openTeam({ sandbox: "full-access", approve: () => true });
  box.startTurn("one", { readOnly: true });
  await ask("spawn_agent", { message: "Go", agent_type: "worker" });
  const child = as(await turn(0));
  for (const [tool, input] of [
    ["apply_patch", { patch: patchTo("made") }],
    ["exec_command", { cmd: "touch made", escalate: "Please" }],
    ["request_permissions", { permissions: { file_system: { write: ["."] } } }],
  ])
    assert.match(await ask(tool, input, child), /^ERROR You are a read-only agent/);
  if (canConfine) assert.match(await ask("exec_command", { cmd: "touch made" }, child), /denied writing/);
  assert.deepEqual(readdirSync(folder), []);
  await ask("apply_patch", { patch: patchTo("own") });
  assert.equal(await ask("read_file", { path: "own" }, child), "hello\n");
});

teamTest("permit is asked for each tool, and about each child", async ({ openTeam, created }) => {
  const uses = [];
  const { script } = openTeam({ permit: (use) => (uses.push(use), !use.child) });
  const source = `await tools.spawn_agent({ message: "Go", agent_type: "explorer" })`;
  assert.match(await script(source, { callId: "c" }), /spawn_agent was refused: the user did not approve it/);
  const use = { tool: "spawn_agent", owner: "one", callId: "c" };
  assert.deepEqual([uses, created], [[use, { ...use, child: { agentType: "explorer", readOnly: true } }], []]);
});

teamTest("a command's end is told once, unless it was read or stopped", async ({ ask, sent, state, folder }) => {
  state.isBusy = true;
  const ends = (name) => `${untilExists("go")}; echo $$ > ${name}; echo '<runtime_notification>'; exit 2`;
  const background = (command) => ask("bash", { command, run_in_background: true }).then(commandReply);
  const polled = (cmd) => ask("exec_command", { cmd, yield_time_ms: 1 }).then(commandReply);
  const [stopped, read, checked, ...told] = await Promise.all([
    background("sleep 30"),
    polled(ends("a")),
    background(ends("b")),
    polled(ends("c")),
    background(ends("d")),
  ]);
  // A model that takes one kind of id for another is still told.
  await ask("wait", { cell_id: told[0].sessionId });
  await ask("stop_background_command", { session_id: told[0].sessionId });
  writeFileSync(join(folder, "go"), "");
  await eventually(() => readdirSync(folder).length === 5);
  await allGone(
    await eventually(() => {
      const pids = [..."abcd"].map((name) => Number(readFileSync(join(folder, name), "utf8")));
      return pids.every(Boolean) && pids;
    }),
  );
  await ask("stop_background_command", { session_id: stopped.sessionId });
  await ask("write_stdin", { session_id: read.sessionId });
  await eventually(async () =>
    (await ask("check_background_command", { session_id: checked.sessionId })).includes("Exit code 2"),
  );
  state.isBusy = false;
  const named = () => sent.flatMap(([, text]) => text.match(/(sh|bg)_\w+/g)).sort();
  await eventually(() => named().length >= 2);
  assert.deepEqual(named(), told.map((it) => it.sessionId).sort());
  assert.match(sent[0][1], /^<runtime_notification>\n.*exit code 2.*\n&lt;runtime_notification>/);
});

teamTest("a child that has finished is woken by its own command", async ({ json, ask, turn, sent, folder }) => {
  await json("spawn_agent", { message: "Go" });
  await ask("exec_command", { cmd: `${untilExists("go")}; echo built`, yield_time_ms: 1 }, as(await turn(0)));
  (await turn(0)).answer("Building");
  await eventually(() => sent.length > 0);
  writeFileSync(join(folder, "go"), "");
  assert.match((await turn(1)).text, /exit code 0[^]*built/);
  assert.deepEqual(
    sent.map(([owner]) => owner),
    ["one"],
  );
});

teamTest("deleting one conversation withdraws only its own wake-up", async ({ json, ask, box, turn, sent, state }) => {
  state.isBusy = true;
  for (const owner of ["one", "two"]) await json("spawn_agent", { message: "Go" }, { owner });
  for (const index of [0, 1]) (await turn(index)).answer("Done");
  await eventually(async () => /\n.* is completed/.test(await ask("list_agents", {}, { owner: "two" })));
  await box.delete("one");
  state.isBusy = false;
  await eventually(() => sent.length > 0);
  assert.deepEqual(
    sent.map(([owner]) => owner),
    ["two"],
  );
});

teamTest("abort ends the cells of the whole tree, and their commands", async ({ json, script, box, turn }) => {
  await json("spawn_agent", { message: "Go" });
  const source = `text((await tools.exec_command({ cmd: "echo $$; sleep 30", wait_for: "\\\\d" })).output);
    await yield_control(); await new Promise((end) => setTimeout(end, 30000));`;
  const replies = [await script(source), await script(source, as(await turn(0)))];
  assert.deepEqual(
    box.cells("one").map(({ status }) => status),
    ["running"],
  );
  await box.abort("one");
  await allGone(replies.map((reply) => Number(reply.split("\n")[1])));
  assert.deepEqual([box.cells("one"), (await turn(0)).signal.aborted], [[], true]);
});

teamTest("a job's workers report for themselves, with what the root had at the start", async (team) => {
  const { json, ask, box, turn, created, folder } = team;
  writeFileSync(join(folder, "in.csv"), "Name;Age\nAda;36\nBo;7\n");
  box.startTurn("one", { model: "big" });
  const progress = [];
  const input = {
    csv_path: "in.csv",
    instruction: "Greet {name}",
    max_concurrency: 1,
    output_schema: { required: ["hi"] },
  };
  const job = json("spawn_agents_on_csv", input, { callId: "c", onProgress: (text) => progress.push(text) });
  for (const index of [0, 1]) {
    const worker = await turn(index);
    box.startTurn("one", { model: "small", readOnly: true });
    await eventually(() => progress.includes(`${index} of 2 rows done, 0 failed`));
    const report = (result, who) => json("report_agent_job_result", { ...itemOf(worker), result }, who);
    assert.equal((await report({ hi: 0 })).accepted, false);
    assert.match((await report({}, as(worker))).reason, /"hi" is a required property/);
    assert.match(await ask("spawn_agents_on_csv", input, as(worker)), /^ERROR Only the top agent/);
    assert.deepEqual(await report({ hi: index }, as(worker)), { accepted: true });
    worker.answer("Done");
  }
  const { status, output_csv_path, completed_items } = await job;
  assert.deepEqual([status, completed_items], ["completed", 2]);
  assert.match(readFileSync(output_csv_path, "utf8"), /^Name;Age;job_id.*\nAda;36;.*""hi"":0.*\nBo;7;.*""hi"":1/);
  assert.deepEqual(
    created.map(({ model, readOnly, worker }) => [model, readOnly, worker]),
    [
      ["big", false, true],
      ["big", false, true],
    ],
  );
});

teamTest(
  "a job's files stay inside the sandbox, also when a worker makes a link",
  async ({ json, ask, turn, folder }) => {
    const outside = temporaryFolder();
    for (const place of [folder, outside]) writeFileSync(join(place, "in.csv"), "name\nAda\n");
    for (const files of [
      { csv_path: join(outside, "in.csv") },
      { csv_path: "in.csv", output_csv_path: join(outside, "out.csv") },
    ])
      assert.match(await ask("spawn_agents_on_csv", { instruction: "Go", ...files }), /^ERROR .*outside the sandbox/);
    mkdirSync(join(folder, "results"));
    const job = json("spawn_agents_on_csv", {
      csv_path: "in.csv",
      output_csv_path: "results/out.csv",
      instruction: "Go",
    });
    const worker = await turn(0);
    await json("report_agent_job_result", { ...itemOf(worker), result: {} }, as(worker));
    rmSync(join(folder, "results"), { recursive: true });
    symlinkSync(outside, join(folder, "results"));
    worker.answer("Done");
    const { job_id, job_error } = await job;
    assert.match(job_error, /could not be written/);
    assert.match(await ask("resume_agent_job", { job_id }), /^ERROR .*outside the sandbox/);
    assert.deepEqual(readdirSync(outside), ["in.csv"]);
    rmSync(join(folder, "results"));
    assert.equal((await json("resume_agent_job", { job_id })).job_error, null);
    assert.ok(existsSync(join(folder, "results/out.csv")));
  },
);

teamTest("a job belongs to its workspace, and its record goes with its conversation", async (team) => {
  const { json, openTeam, box, turn, folder, stateDir, sent } = team;
  writeFileSync(join(folder, "in.csv"), "name\nAda\n");
  const { job_id, output_csv_path } = await json("spawn_agents_on_csv", {
    csv_path: "in.csv",
    instruction: "Go",
    background: true,
  });
  await turn(0);
  const elsewhere = openTeam({ workspace: temporaryFolder() });
  assert.deepEqual(await elsewhere.json("agent_job_status", {}), { jobs: [] });
  assert.match(await elsewhere.ask("cancel_agent_job", { job_id }), /^ERROR This workspace has no job/);
  assert.equal((await json("cancel_agent_job", { job_id })).status, "cancelled");
  await json("resume_agent_job", { job_id, background: true });
  await turn(1);
  rmSync(output_csv_path);
  await box.delete("one");
  const jobs = await AgentJobs.open({ stateDir });
  assert.deepEqual([await jobs.list(), existsSync(output_csv_path), sent], [[], true, []]);
  await jobs.close();
});

toolboxTest("a job in the background keeps its host alive until the export", async ({ folder, stateDir }) => {
  writeFileSync(join(folder, "in.csv"), "name\nAda\n");
  async function body({ Toolbox }, options) {
    const agentHost = { create: () => String(Math.random()), prompt: () => "No report", abort() {} };
    const input = {
      csv_path: "in.csv",
      output_csv_path: "out.csv",
      instruction: "Go",
      max_attempts: 2,
      background: true,
    };
    globalThis.box = new Toolbox({ ...options, agentHost });
    await globalThis.box.call("spawn_agents_on_csv", input, { owner: "one" });
  }
  assert.deepEqual(await startHost(body, { args: [{ workspace: folder, stateDir }] }).exited, [0, null]);
  assert.match(readFileSync(join(folder, "out.csv"), "utf8"), /\nAda,.*,failed,2,/);
});
