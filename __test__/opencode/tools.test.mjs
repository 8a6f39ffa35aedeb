import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { allGone } from "../support/exec.mjs";
import { eventually, isAlive } from "../support/processes.mjs";
import { commandReply } from "../support/toolbox.mjs";
import { write } from "./support/opencode.mjs";
import { call, cell, laterWakeUp, onEachVersion, printed, sh, untilExists, wakeUp, wakeUps } from "./support/suite.mjs";

const server = fileURLToPath(new URL("support/mcp-server.mjs", import.meta.url));
const command = [process.execPath, server];
// The names of those that are off start like those of other tools.
const off = { type: "local", command, enabled: false };
const mcp = { "my-numbers": { type: "local", command }, my: off, apply: off };
const OURS = ["exec", "wait", "exec_command", "write_stdin", "spawn_agent", "wait_agent", "spawn_agents_on_csv"];
const handle = ({ results }) => commandReply(results[0]).sessionId;

onEachVersion({ config: { mcp, permission: { "my-numbers_secret": "deny" } } }, (test) => {
  test("the model is shown seven tools, in under 2,500 tokens", async ({ model }, session) => {
    const script = model.script();
    await session.prompt(script.tag);
    const { tools, toolNames } = script.requests()[0];
    const ours = tools.filter((tool) => OURS.includes(tool.function.name));
    assert.equal(ours.length, OURS.length);
    assert.ok(JSON.stringify(ours).length / 4 < 2500, `${JSON.stringify(ours).length} bytes`);
    assert.deepEqual(ours.find((tool) => tool.function.name === "exec_command").function.parameters.required, ["cmd"]);
    assert.ok(!toolNames.includes("report_agent_job_result"));
  });

  test("a cell runs commands, edits files and calls an MCP server", async (_, session) => {
    const [sum, listed, failures] = await session.run([
      cell(`await tools.apply_patch({ patch: "*** Begin Patch\\n*** Add File: n.txt\\n+40\\n*** End Patch" });
        const [a, b] = await Promise.all(["cat n.txt", "echo 2"].map(async (cmd) => +(await tools.exec_command({ cmd })).output));
        text(await tools.my_numbers_add({ a, b }));`),
      cell(`text(ALL_TOOLS.find(({ name }) => name === "my_numbers_add").description)`),
      cell(
        `for (const name of ["fail", "secret"]) text(await tools["my_numbers_" + name]({}).catch((error) => error))`,
      ),
    ]);
    assert.deepEqual(JSON.parse(printed(sum)), {
      content: [{ type: "text", text: "42" }],
      structuredContent: { sum: 42 },
    });
    assert.equal(printed(listed), "Does add.");
    assert.match(printed(failures), /^No such number\.\n.*(rule|denied)/i);
  });

  test("MCP tools follow the rules in a child, and a read-only one has none", async ({ model }, session) => {
    const attempts = cell(`for (const name of ["add", "secret"])
      text(await tools["my_numbers_" + name]({ a: 1, b: 2 }).then((sum) => sum.content[0].text, String))`);
    const writer = model.script(attempts);
    const reader = model.script(attempts);
    await session.run([
      call("spawn_agent", { message: writer.tag }),
      call("wait_agent"),
      call("spawn_agent", { message: reader.tag, agent_type: "explorer" }),
      call("wait_agent"),
    ]);
    assert.match(printed(writer.results()[0]), /^3\n.*(rule|denied)/i);
    assert.match(printed(reader.results()[0]), /^(.*read-only agent cannot call MCP tools\.\n?){2}$/);
  });

  test("an image arrives as an attachment", async ({ model }, session) => {
    const script = model.script(cell(`image((await tools.my_numbers_show_pixel({})).content[0])`));
    await session.prompt(script.tag);
    assert.match(
      JSON.stringify(script.requests().at(-1).messages),
      /"image_url":\{"url":"data:image\/png;base64,iVBOR/,
    );
  });

  test("a REPL keeps its state between calls", async (_, session) => {
    const type = (chars, more) => (request) => call("write_stdin", { session_id: handle(request), chars, ...more });
    const results = await session.run([
      sh("python3 -q", { tty: true, wait_for: ">>> " }),
      type("x = 6 * 7\n", { wait_for: ">>> " }),
      type("x + 1\n", { wait_for: "43" }),
      type("exit(3)\n", { wait_for: "never" }),
    ]);
    assert.match(commandReply(results[2]).output, /43/);
    assert.equal(commandReply(results[3]).exitCode, 3);
  });

  test("a long reply keeps both ends, and a wrong input is explained", async (_, session) => {
    const [lines, wide, wrong] = await session.run([
      cell(`for (let line = 1; line <= 5000; line++) text(line)`),
      cell(`// @exec: {"max_output_tokens": 100000}\ntext("<" + "x".repeat(200000) + ">")`),
      call("exec_command", { line: "ls" }),
    ]);
    assert.match(printed(lines), /^1\n[^]*bytes omitted[^]*\n5000$/);
    assert.match(printed(wide), /^<x+\n.*omitted.*\nx+>$/);
    assert.match(wrong, /cmd/);
  });

  test("a running command shows its output", async ({ project, listen }, session) => {
    const isShown = await listen(/"output":"halfway\\n"/);
    const turn = session.run([sh(`echo halfway; ${untilExists("shown")}; echo over`)]);
    await eventually(isShown);
    write(join(project, "shown"), "");
    assert.equal(commandReply((await turn)[0]).output, "halfway\nover\n");
    assert.equal((await session.toolStates())[0].status, "completed");
  });

  test("a finished command wakes its session once, with its agent, model and variant", async ({
    model,
    project,
  }, session) => {
    const choices = { agent: "plan", model: "b", variant: "high" };
    const [started] = await session.run(
      [sh(`${untilExists("wake")}; echo built; exit 4`, { yield_time_ms: 1 })],
      choices,
    );
    const id = commandReply(started).sessionId;
    write(join(project, "wake"), "");
    const request = await wakeUp(model, id);
    assert.match(request.prompt, /exit code 4[^]*\nbuilt/);
    assert.deepEqual([request.model, request.reasoning_effort], ["b", "high"]);
    await eventually(session.isIdle);
    assert.deepEqual([...new Set(await session.agents())], ["plan"]);
    await session.run([sh("true")], choices);
    assert.equal(wakeUps(model, id).length, 1);
  });

  test("a script that outlasts its turn wakes the session", async ({ model, project }, session) => {
    await session.run([cell(`await yield_control(); await tools.exec_command({ cmd: "${untilExists("ended")}" })`)]);
    write(join(project, "ended"), "");
    await wakeUp(model, "cell 1 has ended");
  });

  test("a result that the model has read wakes nobody", async ({ model, project }, session) => {
    const [read, unread] = await session.run([
      sh(untilExists("read"), { yield_time_ms: 1 }),
      sh(untilExists("unread"), { yield_time_ms: 1 }),
      (request) => (write(join(project, "read"), ""), call("write_stdin", { session_id: handle(request) })),
    ]);
    write(join(project, "unread"), "");
    await wakeUp(model, commandReply(unread).sessionId);
    assert.deepEqual(wakeUps(model, commandReply(read).sessionId), []);
  });

  test("after an abort, notifications wait until the user has spoken", async (opencode, session) => {
    const { model, project } = opencode;
    const script = model.script(
      sh(`echo $$; ${untilExists("late")}`, { wait_for: "\\d" }),
      cell(`await tools.exec_command({ cmd: "touch waiting; sleep 30", yield_time_ms: 30000 })`),
    );
    const turn = session.prompt(script.tag);
    await eventually(() => readdirSync(project).includes("waiting"));
    await session.abort();
    await turn;
    const { output, sessionId: id } = commandReply(script.results()[0]);
    write(join(project, "late"), "");
    await allGone([Number(output)]);
    await laterWakeUp(opencode);
    assert.deepEqual(wakeUps(model, id), []);
    await session.run([]);
    await wakeUp(model, id);
  });

  test("deleting a session frees what it owned", async ({ home }, session) => {
    const [running, long] = await session.run([sh("echo $$; sleep 30", { wait_for: "\\d" }), sh("seq 100000")]);
    const pid = Number(commandReply(running).output);
    const artifacts = () => readdirSync(join(home, ".local/state/agent-tack/artifacts"), { recursive: true });
    assert.ok(isAlive(pid) && commandReply(long).artifact && artifacts().length > 0);
    await session.remove();
    await allGone([pid]);
    await eventually(() => artifacts().length === 0);
  });
});
