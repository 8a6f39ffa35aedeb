import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { allGone } from "../support/exec.mjs";
import { descendants, eventually, isAlive, isLinux, latch } from "../support/processes.mjs";
import { commandReply } from "../support/toolbox.mjs";
import { textOf } from "./support/model.mjs";
import { write } from "./support/opencode.mjs";
import { call, cell, onEachVersion, printed, sh, wakeUp, wakeUps } from "./support/suite.mjs";

const roles = {
  checker: { description: "Checks.", instructions: "Be thorough.", model: "scripted/b", reasoningEffort: "high" },
};
const itemOf = ({ prompt }) => prompt.match(/Item ID: (.*)/)[1];
const report = (request) =>
  call("report_agent_job_result", {
    job_id: request.prompt.match(/Job ID: (.*)/)[1],
    item_id: itemOf(request),
    result: { of: itemOf(request) },
  });
const names = Array.from({ length: 20 }, (_, index) => `n${index}`);

/** Its workers report at once for the first eight rows. The others wait until `held` is opened. */
function twentyRows({ model, project }, name) {
  const held = latch();
  const worker = model.script(
    async (request) => (names.indexOf(itemOf(request)) >= 8 && (await held), report(request)),
  );
  write(join(project, `${name}.csv`), `name\n${names.join("\n")}\n`);
  const input = { csv_path: `${name}.csv`, output_csv_path: `${name}.out.csv`, id_column: "name", max_concurrency: 4 };
  const started = () =>
    worker
      .requests()
      .filter(({ index }) => index === 0)
      .map(itemOf);
  return {
    step: (more) => call("spawn_agents_on_csv", { ...input, instruction: `Look at {name}. ${worker}`, ...more }),
    isStuck: () => eventually(() => started().length === 12, 60_000),
    async resume(session) {
      held.open();
      const [result] = await session.run([
        cell(`// @exec: {"yield_time_ms": 60000}
          const [job] = (await tools.agent_job_status({})).jobs;
          text([job, await tools.resume_agent_job({ job_id: job.job_id })].map((it) => [it.status, it.completed_items]));`),
      ]);
      const rows = readFileSync(join(project, input.output_csv_path), "utf8").trim().split("\n").slice(1);
      assert.deepEqual(
        rows.map((row) => row.match(/"\{""of"":""(\w+)/)[1]),
        names,
      );
      assert.deepEqual(started().sort(), [...names, ...names.slice(8, 12)].sort());
      return JSON.parse(printed(result));
    },
  };
}

onEachVersion({ options: { agents: { roles } } }, (test) => {
  test("a subagent works in a child session, and its answer ends the wait", async ({ model }, session) => {
    const child = model.script(sh("echo 42"), ({ results }) => `It is ${commandReply(results[0]).output.trim()}.`);
    const steps = [call("spawn_agent", { message: child.tag, task_name: "sums" }), call("wait_agent")];
    const [spawned, waited] = await session.run(steps, { model: "b", variant: "high" });
    assert.equal(JSON.parse(spawned).path, "/root/sums");
    assert.match(waited, /\/root\/sums completed:\nIt is 42\./);
    const [first] = child.requests();
    assert.deepEqual([first.model, first.reasoning_effort], ["b", "high"]);
    assert.deepEqual(
      first.toolNames.filter((name) => /^(task|subagent|question|report_)/.test(name)),
      [],
    );
    assert.equal((await session.children()).length, 1);
  });

  test("an answer or an error that nobody waits for wakes the parent once", async ({ model }, session) => {
    const go = latch();
    const [good, bad] = ["Found it", { status: 400 }].map((step) => model.script(() => go.then(() => step)));
    await session.run([good, bad].map(({ tag }, n) => call("spawn_agent", { message: tag, task_name: `late_${n}` })));
    go.open();
    assert.match((await wakeUp(model, "late_0 completed")).prompt, /Found it/);
    assert.match((await wakeUp(model, "late_1 errored")).prompt, /The model is out/);
    await eventually(session.isIdle);
    await session.run([]);
    assert.deepEqual(
      ["late_0", "late_1"].map((name) => wakeUps(model, name).length),
      [1, 1],
    );
  });

  test("a role, a fork and a follow-up reach the child, and a wrong model is named", async ({ model }, session) => {
    const first = model.script("One");
    const second = model.script("Two");
    await session.run(["The sky is green."]);
    const results = await session.run([
      call("spawn_agent", { message: first.tag, agent_type: "checker", task_name: "c", fork_context: true }),
      call("wait_agent"),
      cell(
        `await tools.send_message({ target: "c", message: "${second}" }); text((await tools.wait_agent({})).agents[0].text)`,
      ),
      call("spawn_agent", { message: "Go", model: "scripted/z" }),
    ]);
    const [request] = first.requests();
    assert.deepEqual([request.model, request.reasoning_effort], ["b", "high"]);
    assert.match(request.messages.map(textOf).join("\n"), /Be thorough\.[^]*The sky is green\./);
    assert.equal(printed(results[2]), "Two");
    assert.match(results[3], /not a known model\. Valid: scripted\/[ab], scripted\/[ab]\./);
  });

  test("an abort stops the children", async (opencode, session) => {
    const child = opencode.model.script(sh("echo $$ > child.pid; sleep 30", { yield_time_ms: 30000 }));
    const turn = session.run([call("spawn_agent", { message: child.tag }), call("wait_agent")]);
    const file = join(opencode.project, "child.pid");
    const pid = await eventually(() => existsSync(file) && Number(readFileSync(file, "utf8")));
    await session.abort();
    await turn;
    await allGone([pid]);
    await eventually(opencode.sessionOf((await session.children())[0]).isIdle);
    assert.equal(child.requests().length, 1);
  });

  test("a job in the background wakes its session", async ({ model, project }, session) => {
    write(join(project, "two.csv"), "name\na\nb\n");
    const instruction = model.script(report).tag;
    const [started] = await session.run([
      call("spawn_agents_on_csv", { csv_path: "two.csv", instruction, background: true }),
    ]);
    assert.match((await wakeUp(model, JSON.parse(started).job_id)).prompt, /"status":"completed".*"completed_items":2/);
  });

  test("a job of 20 rows is aborted and resumed", async (opencode, session) => {
    const job = twentyRows(opencode, "aborted");
    const turn = session.run([job.step()]);
    await job.isStuck();
    await session.abort();
    await turn;
    await eventually(() => existsSync(join(opencode.project, "aborted.out.csv")));
    assert.deepEqual(await job.resume(session), [
      ["cancelled", 8],
      ["completed", 20],
    ]);
  });

  test("SIGKILL of opencode leaves no process, and its job is resumed", async (opencode, session) => {
    const job = twentyRows(opencode, "killed");
    await session.run([
      sh(`${isLinux ? "setsid sleep 50 & (sleep 50 &);" : "sleep 50 & sleep 50 &"} echo ready; sleep 50`, {
        wait_for: "ready",
      }),
      sh("python3 -c 'import time; print(1); time.sleep(50)'", { tty: true, wait_for: "1" }),
      cell(`await yield_control(); await new Promise((end) => setTimeout(end, 50000))`),
      job.step({ background: true }),
    ]);
    await job.isStuck();
    const all = descendants(opencode.pid());
    assert.equal(all.filter(({ command }) => command === "sleep 50").length, 3);
    assert.ok(all.some(({ command }) => command.includes("cell-worker")));
    await opencode.kill();
    await eventually(() => !all.some(({ pid }) => isAlive(pid)));
    await opencode.serve();
    assert.deepEqual(await job.resume(await opencode.session()), [
      ["interrupted", 8],
      ["completed", 20],
    ]);
  });
});
