import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { canConfine } from "../support/confinement.mjs";
import { eventually, temporaryFolder } from "../support/processes.mjs";
import { noSshd, startSshd } from "../support/ssh.mjs";
import { commandReply } from "../support/toolbox.mjs";
import { VERSIONS } from "./support/api.mjs";
import { serveOverHttp } from "./support/mcp-server.mjs";
import { openOpencode, startOpencode, thisPackage, write } from "./support/opencode.mjs";
import { call, cell, laterWakeUp, printed, sh, untilExists, wakeUp, wakeUps } from "./support/suite.mjs";

/** A test with a server of its own. */
function serverTest(name, version, settings, body, { skip } = {}) {
  test(`opencode ${version}: ${name}`, { skip, timeout: 90_000 }, async () => {
    const opencode = await startOpencode(version, settings);
    await body(opencode, await opencode.session()).finally(() => opencode.close());
  });
}

for (const version of Object.keys(VERSIONS)) {
  const example = { plugins: [{ path: join(thisPackage, "examples/plugin") }] };
  serverTest("the example plugin adds a tool and a guard", version, example, async (_, session) => {
    const [found, pushed] = await session.run([
      cell(`text((await tools.find_issues({ text: "The" })).map(({ id }) => id))`),
      sh("git push"),
    ]);
    assert.equal(printed(found), "[1,3]");
    assert.match(pushed, /only people push here/);
  });

  const other = temporaryFolder();
  const options = {
    show: ["exec", "exec_command", "read_file", "spawn_agent"],
    environments: [{ id: "other", cwd: other }],
    sandbox: "workspace-write",
    agents: { maxThreads: 1 },
    maxReplyLines: 50,
  };
  const beyond_sandbox = canConfine ? "ask" : { pwd: "allow" };
  const config = { permission: { external_directory: "allow", beyond_sandbox } };
  serverTest(
    "options choose tools, limits, a sandbox and environments",
    version,
    { options, config },
    async (opencode, session) => {
      write(join(opencode.project, "lines"), "line\n".repeat(100));
      const script = opencode.model.script(
        call("read_file", { path: "lines" }),
        sh("pwd", { environment_id: "other" }),
        call("spawn_agent", { message: "Go" }),
        ...(canConfine ? [sh("touch ../made")] : []),
        sh("touch ../made", { escalate: "It has to." }),
      );
      const turn = session.prompt(script.tag);
      const question = await session.question();
      assert.deepEqual([question.permission, existsSync(join(opencode.home, "made"))], ["beyond_sandbox", false]);
      await session.answer(question, "once");
      await turn;
      const [page, folder, spawned] = script.results();
      assert.match(page, /^(line\n){48}\[There is more\. Call again with offset 49\.]$/);
      assert.equal(commandReply(folder).output, `${other}\n`);
      assert.match(spawned, /agent thread limit reached/);
      assert.ok(existsSync(join(opencode.home, "made")) && !script.requests()[0].toolNames.includes("write_stdin"));
    },
  );

  serverTest(
    "a confined command's host is put to the user, also after its call has returned",
    version,
    {
      options: { sandbox: { base: "workspace-write", passEnv: ["A_TOKEN"] } },
      env: { A_TOKEN: "dummy", B_TOKEN: "dummy" },
    },
    async (opencode, session) => {
      const server = createServer((_, response) => response.end("hello"));
      await once(server.listen(0, "127.0.0.1").unref(), "listening");
      const host = `127.0.0.1:${server.address().port}`;
      const cmd = `echo $A_TOKEN $B_TOKEN; ${untilExists("go")}; curl -s ${host} ${host} > part; mv part fetched`;
      const [started] = await session.run([sh(cmd, { wait_for: "dummy" })]);
      assert.equal(commandReply(started).output, "dummy\n");
      write(join(opencode.project, "go"), "");
      const question = await session.question();
      assert.deepEqual([question.permission, question.patterns], ["beyond_sandbox", [`connect to ${host}`]]);
      await session.answer(question, "once");
      await eventually(() => existsSync(join(opencode.project, "fetched")));
      assert.equal(readFileSync(join(opencode.project, "fetched"), "utf8"), "hellohello");
    },
    { skip: !canConfine },
  );

  serverTest(
    "a wrong option is named, and opencode goes on",
    version,
    { options: { shw: [] } },
    async (opencode, session) => {
      await session.run([]);
      await eventually(() => /Unknown option \\*"shw\\*"\. The options are: show,/.test(opencode.log()));
    },
  );

  test(`opencode ${version}: rules hold on a remote host`, { timeout: 90_000, skip: noSshd }, async () => {
    const sshd = await startSshd();
    const cwd = temporaryFolder();
    write(join(cwd, "secret/key"), "hidden");
    const options = { environments: [{ id: "box", ssh: sshd.ssh, cwd }] };
    const config = { permission: { read: { "secret/*": "deny" }, external_directory: "deny" } };
    const opencode = await startOpencode(version, { options, config });
    const steps = ["ls secret", "cat secret/key", "cat ../x"].map((cmd) => sh(cmd, { environment_id: "box" }));
    const [listed, ...refused] = await (
      await opencode.session()
    )
      .run(steps)
      .finally(() => (sshd.stop(), opencode.close()));
    assert.equal(commandReply(listed).output, "key\n");
    assert.deepEqual(
      refused.map((result) => /rule which prevents|Permission denied/.test(result)),
      [true, true],
    );
  });

  test(`opencode ${version}: run uses the tools, and exits`, { timeout: 90_000 }, async () => {
    const opencode = await openOpencode(version);
    const script = opencode.model.script(sh("sleep 50", { yield_time_ms: 1 }), cell("text(6 * 7)"));
    const run = opencode.launch("run", ...(version === "2" ? ["--standalone"] : []), "--title", "test", script.tag);
    const [code] = await run.exited.finally(() => opencode.close());
    assert.deepEqual([code, printed(script.results()[1])], [0, "42"], run.log);
  });
}

serverTest("replies fit its tool_output", "1", { config: { tool_output: { max_bytes: 2000 } } }, async (_, session) => {
  const [lines, command] = await session.run([cell(`text("<" + "x".repeat(5000) + ">")`), sh("seq 1000")]);
  assert.match(lines, /<x+\n.*omitted.*\nx+>$/);
  assert.match(commandReply(command).output, /^1\n[^]*\n1000\n$/);
});

serverTest("an abort between turns stops the children, and wakes nobody", "1", {}, async (opencode, session) => {
  const child = opencode.model.script(sh("touch started; sleep 30", { yield_time_ms: 30000 }));
  await session.run([call("spawn_agent", { message: child.tag })]);
  await eventually(() => existsSync(join(opencode.project, "started")));
  await session.abort();
  await eventually(opencode.sessionOf((await session.children())[0]).isIdle);
  const [listed] = await session.run([cell("text((await tools.list_agents({})).agents[1].status)")]);
  assert.deepEqual([printed(listed), wakeUps(opencode.model, "")], ["interrupted", []]);
});

const nudge = { plugins: [{ path: join(thisPackage, "__test__/opencode/support/nudge") }] };
serverTest(
  "agent-tack/gate sends racing prompts once, in order, between turns",
  "1",
  nudge,
  async ({ model }, session) => {
    const slow = call("bash", { command: "sleep 0.3" });
    const script = model.script(slow, slow);
    await session.prompt(script.tag);
    await wakeUp(model, "second");
    const prompts = model.requests.map(({ prompt }) => prompt.replace("<test_notification>", ""));
    assert.deepEqual(prompts, [script.tag, script.tag, script.tag, "first", "second"]);
  },
);

serverTest("a wake-up waits while messages are undone", "1", {}, async (opencode, session) => {
  const id = commandReply((await session.run([sh(untilExists("go"), { yield_time_ms: 1 })]))[0]).sessionId;
  await session.undoAll();
  write(join(opencode.project, "go"), "");
  await laterWakeUp(opencode);
  assert.deepEqual(wakeUps(opencode.model, id), []);
  await session.redo();
  assert.match(JSON.stringify((await wakeUp(opencode.model, id)).messages), /\[script 0]/);
});

test("opencode 1: scripts reach a remote MCP server again after its restart", { timeout: 90_000 }, async () => {
  const remote = await serveOverHttp();
  const opencode = await startOpencode("1", {
    config: { mcp: { far: { type: "remote", url: remote.url, oauth: false } } },
  });
  const add = cell("text((await tools.far_add({ a: 1, b: 2 })).content[0].text)");
  const steps = [add, () => (remote.forgetSessions(), add)];
  const results = await (await opencode.session()).run(steps).finally(() => (remote.close(), opencode.close()));
  assert.deepEqual(results.map(printed), ["3", "3"]);
});
