import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { canConfine } from "../support/confinement.mjs";
import { allGone, untilExists } from "../support/exec.mjs";
import { jobsTest, numbers } from "../support/jobs.mjs";
import { temporaryFolder } from "../support/processes.mjs";
import { commandReply } from "../support/toolbox.mjs";

const CLI = fileURLToPath(new URL("../../dist/cli.mjs", import.meta.url));
const env = { ...process.env, XDG_STATE_HOME: temporaryFolder(), DUMMY_TOKEN: "dummy" };
const command = (cwd, ...args) =>
  spawnSync(process.execPath, [CLI, ...args], { cwd, env, encoding: "utf8", maxBuffer: 1e7 });

/** `connect(flags, answer)` starts the server for the official client. With `answer`, that client can ask its user. */
function mcpTest(name, body, options) {
  test(name, { timeout: 60_000, ...options }, async () => {
    const folder = temporaryFolder();
    const clients = [];
    async function connect(flags = canConfine ? [] : ["--yes"], answer) {
      const client = new Client({ name: "test", version: "1" }, { capabilities: answer ? { elicitation: {} } : {} });
      if (answer)
        client.setRequestHandler(ElicitRequestSchema, async ({ params }) => ({ action: await answer(params.message) }));
      clients.push(client);
      const args = [CLI, "mcp", ...flags];
      await client.connect(new StdioClientTransport({ command: process.execPath, args, cwd: folder, env }));
      return client;
    }
    try {
      await body({ folder, connect });
    } finally {
      await Promise.all(clients.map((client) => client.close()));
    }
  });
}

mcpTest("mcp lists its tools, runs a cell, and returns images and errors", async ({ connect }) => {
  const client = await connect();
  assert.equal((await client.listTools()).tools.map(({ name }) => name).join(), "exec,wait,exec_command,write_stdin");
  const source = `text((await tools.exec_command({ cmd: "echo hi" })).output); image("data:image/png;base64,AAAA");`;
  const { content, isError } = await client.callTool({ name: "exec", arguments: { source } });
  const image = { type: "image", mimeType: "image/png", data: "AAAA" };
  assert.deepEqual([content.slice(1), isError], [[{ type: "text", text: "hi\n" }, image], false]);
  assert.equal((await client.callTool({ name: "exec", arguments: { source: "throw 1" } })).isError, true);
});

mcpTest("mcp writes outside the workspace only with the user's word or a flag", async ({ connect }) => {
  const questions = [];
  const user = (action) => (question) => (questions.push(question), action);
  for (const [flags, answer, expected] of [
    [[], undefined, false],
    [[], user("decline"), false],
    [[], user("accept"), true],
    [["--yes"], undefined, true],
  ]) {
    const client = await connect(flags, answer);
    const file = join(temporaryFolder(), "f");
    const reply = await client.callTool({ name: "exec_command", arguments: { cmd: `touch ${file}`, escalate: "Why" } });
    assert.deepEqual([existsSync(file), reply.isError], [expected, !expected]);
  }
  assert.equal(questions.length, 2);
  assert.match(questions[0], /outside the sandbox.*\n"touch .*"\nReason: "Why"/);
});

mcpTest(
  "mcp takes the sandbox's settings, and asks once, in a sentence, about a host",
  async ({ connect, folder }) => {
    const servers = [
      createServer((_, response) => response.end("a")),
      createServer((_, response) => response.end("b")),
    ];
    await Promise.all(servers.map((server) => once(server.listen(0, "127.0.0.1").unref(), "listening")));
    const [allowed, other] = servers.map((server) => `127.0.0.1:${server.address().port}`);
    const [readable, writable] = [temporaryFolder(), temporaryFolder()];
    writeFileSync(join(readable, "open"), "c");
    writeFileSync(join(readable, "closed"), "secret");
    const questions = [];
    const flags = [
      "--allow-host",
      allowed,
      "--readable",
      readable,
      "--writable",
      writable,
      "--pass-env",
      "DUMMY_TOKEN",
    ];
    const client = await connect(
      [...flags, "--hide", join(readable, "closed")],
      (it) => (questions.push(it), "accept"),
    );
    const cmd = `curl -s ${allowed} ${other}; cat ${readable}/* 2>/dev/null; touch ${writable}/made; echo $DUMMY_TOKEN`;
    for (let twice = 0; twice < 2; twice++) {
      const { content } = await client.callTool({ name: "exec_command", arguments: { cmd } });
      assert.equal(commandReply(content[0].text).output, "abcdummy\n");
    }
    const question = `Let this command connect to "${other}"?\n${JSON.stringify(cmd)}\nA yes holds until this server stops.`;
    assert.deepEqual([questions, existsSync(join(writable, "made"))], [[question], true]);
    assert.match(command(folder, "mcp", "--allow-host", "a b").stderr, /"a b" is no host/);
  },
  { skip: !canConfine },
);

mcpTest("mcp leaves no command behind when its client goes, or it is killed", async ({ connect }) => {
  const kill = (signal) => (client) => process.kill(client.transport.pid, signal);
  for (const end of [(client) => client.close(), kill("SIGTERM"), kill("SIGKILL")]) {
    const client = await connect();
    const input = { cmd: "echo $$; exec sleep 30", wait_for: "\\n" };
    const { content } = await client.callTool({ name: "exec_command", arguments: input });
    const server = client.transport.pid;
    await end(client);
    await allGone([server, Number(commandReply(content[0].text).output)]);
  }
});

mcpTest("mcp sends progress, and a cancelled wait ends only the wait", async ({ connect, folder }) => {
  const client = await connect();
  const call = async (name, input, options) => {
    const { content } = await client.callTool({ name, arguments: input }, undefined, options);
    return content.map(({ text }) => text).join("\n");
  };
  const waitFor = (file) => `await tools.exec_command({ cmd: "${untilExists(file)}" });`;
  await call("exec", { source: `yield_control(); ${waitFor("go")} text("kept"); notify("half"); ${waitFor("end")}` });
  writeFileSync(join(folder, "go"), "");
  const controller = new AbortController();
  const onprogress = ({ message }) => message === "half" && controller.abort();
  await assert.rejects(call("wait", { cell_id: 1, yield_time_ms: 120_000 }, { signal: controller.signal, onprogress }));
  writeFileSync(join(folder, "end"), "");
  assert.match(await call("wait", { cell_id: 1 }), /^Script completed.*\nkept$/);

  await call("exec", { source: `yield_control(); ${waitFor("on")} notify("half"); await new Promise(() => {})` });
  writeFileSync(join(folder, "on"), "");
  const second = new AbortController();
  await assert.rejects(call("wait", { cell_id: 2 }, { signal: second.signal, onprogress: () => second.abort() }));
  assert.match(await call("wait", { cell_id: 2, terminate: true }), /^Script terminated/);
});

mcpTest(
  "mcp answers within a client's minute, also while the user has yet to decide",
  async ({ connect }) => {
    let decide;
    const decision = new Promise((resolve) => (decide = resolve));
    const client = await connect([], () => decision);
    const call = async (name, input) => (await client.callTool({ name, arguments: input })).content[0].text;
    const [asking, script] = await Promise.all([
      call("exec_command", { cmd: "echo ran", escalate: "Why" }),
      call("exec", { source: "await new Promise(() => {})", yield_time_ms: 120_000 }),
    ]);
    assert.match(script, /^Script still running/);
    decide("accept");
    assert.equal(await call("wait", { cell_id: asking.match(/cell_id "(.*)"/)[1] }), "Exit code 0.\nran\n");
  },
  { timeout: 120_000 },
);

test("run prints a script's whole output, and its exit code tells how it went", { timeout: 60_000 }, () => {
  const folder = temporaryFolder();
  writeFileSync(
    join(folder, "good.js"),
    `text((await tools.glob({ pattern: "g*" })).paths); yield_control(); text("x".repeat(99999))`,
  );
  writeFileSync(join(folder, "bad.js"), `text("before"); await tools.read_file({ path: "absent" })`);
  const good = command(folder, "run", "good.js");
  const bad = command(folder, "run", "bad.js");
  assert.deepEqual([good.status, good.stdout], [0, `["good.js"]\n${"x".repeat(99_999)}\n`]);
  assert.deepEqual([bad.status, bad.stdout], [1, "before\n"]);
  assert.match(bad.stderr, /absent/);
  writeFileSync(join(folder, "lost.js"), `Promise.reject("lost")`);
  const lost = command(folder, "run", "lost.js");
  assert.deepEqual([lost.status, lost.stderr], [1, "agent-tack: Unhandled rejection: lost\n"]);
});

test("run keeps megabytes of output", { timeout: 60_000 }, () => {
  const folder = temporaryFolder();
  writeFileSync(join(folder, "long.js"), `for (let n = 0; n < 100_000; n++) text(String(n).padStart(29))`);
  const expected = Array.from({ length: 100_000 }, (_, n) => `${String(n).padStart(29)}\n`).join("");
  assert.ok(command(folder, "run", "long.js").stdout === expected);
});

test("each command has help, and a wrong command line exits with 2", { timeout: 60_000 }, () => {
  const folder = temporaryFolder();
  for (const name of [[], ["mcp"], ["run"], ["jobs"]]) {
    const { status, stdout } = command(folder, ...name, "--help");
    assert.deepEqual([status, stdout.startsWith(`Usage: agent-tack ${name}`)], [0, true]);
  }
  assert.match(command(folder, "--version").stdout, /^\d+\.\d+\.\d+/);
  for (const [cause, ...args] of [
    [/Name a command/],
    [/no command "serve"/, "serve"],
    [/Name one file/, "run"],
    [/--fast/, "mcp", "--fast"],
    [/no sandbox "off"/, "mcp", "--sandbox", "off"],
    [/absent is not a folder/, "mcp", "--workspace", "absent"],
    [/no tool named "nope"/, "mcp", "--show", "nope"],
    [/is no action/, "jobs", "export"],
  ]) {
    const { status, stderr } = command(folder, ...args);
    assert.equal(status, 2);
    assert.match(stderr, cause);
  }
});

jobsTest("jobs lists and exports", async ({ run, folder, path }) => {
  const { jobId, outputCsvPath } = await run(numbers(3));
  const jobs = (...args) => command(folder, "jobs", "--database", path, ...args);
  assert.match(jobs().stdout, new RegExp(`^${jobId} +completed +3 of 3 done, 0 failed .*in\\.csv\n$`));
  assert.equal(JSON.parse(jobs("--json").stdout)[0].jobId, jobId);
  assert.equal(jobs("export", jobId.slice(0, 8), "copy.csv").stdout, `${join(folder, "copy.csv")}\n`);
  assert.equal(readFileSync(join(folder, "copy.csv"), "utf8"), readFileSync(outputCsvPath, "utf8"));
  assert.equal(jobs("export", "other").status, 1);
});
