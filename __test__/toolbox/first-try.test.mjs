// What a model that has seen only the descriptions sends, and what it reads.
import assert from "node:assert/strict";
import { chmodSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Workspace } from "../../index.js";
import { temporaryFolder } from "../support/processes.mjs";
import { commandReply, toolboxTest } from "../support/toolbox.mjs";

const agentHost = { create: () => "child", prompt: () => "" };

async function withEnvironment(variables, body) {
  const before = { ...process.env };
  Object.assign(process.env, variables);
  try {
    await body();
  } finally {
    for (const name of Object.keys(variables)) {
      if (name in before) process.env[name] = before[name];
      else delete process.env[name];
    }
  }
}

toolboxTest("arguments are taken in each form that has one meaning", async ({ open, folder }) => {
  writeFileSync(join(folder, "a.ts"), "7\n8\n");
  writeFileSync(join(folder, "b.tsx"), "7\n");
  writeFileSync(join(folder, "c.js"), "7\n");
  const { ask, script } = open({ show: ["exec", "wait", "exec_command", "read_file", "grep", "glob"] });
  assert.equal(
    await ask("exec_command", { command: "echo a", yieldTimeMs: "2000", tty: "False", cwd: null }),
    "Exit code 0.\na\n",
  );
  assert.equal(await ask("read_file", { file_path: "a.ts", offset: "2", limit: 1.0, environment_id: "local" }), "8\n");
  assert.equal(await ask("grep", { pattern: 7, include: "*.ts, *.tsx" }), "a.ts:1:7\nb.tsx:1:7");
  assert.equal(await ask("glob", { pattern: "*.md" }), "[No paths.]");
  assert.equal(
    await script(`text(await tools.read_file("b.tsx"), (await tools.exec_command("exit 3")).exit_code)`),
    "7\n 3",
  );
  assert.match(await ask("exec", { code: "await new Promise(() => {})", yield_time_ms: "0" }), /as cell 2/);
  assert.match(await ask("wait", { cell_id: 2, terminate: "true" }), /^Script terminated/);
  assert.match(await ask("exec_command", { cmd: "a", command: "b" }), /^ERROR .*unknown field `command`/);
  assert.match(
    await ask("exec_command", { cmd: "true", yield_time_ms: "soon" }),
    /^ERROR .*yield_time_ms: invalid type/,
  );
});

toolboxTest("read_file shows an image, to a model and through a script", async ({ open, folder }) => {
  const png = Buffer.from("89504e470d0a1a0a0000", "hex");
  writeFileSync(join(folder, "shot.png"), png);
  writeFileSync(join(folder, "huge.png"), Buffer.concat([png, Buffer.alloc(4e6)]));
  const { box, ask } = open({ show: ["exec", "read_file"] });
  const expected = { type: "input_image", imageUrl: `data:image/png;base64,${png.toString("base64")}`, detail: "high" };
  for (const [tool, input] of [
    ["read_file", { path: "shot.png" }],
    ["exec", { source: `image(await tools.read_file({ path: "shot.png" }))` }],
  ])
    assert.deepEqual((await box.call(tool, input, { owner: "one" })).items.at(-1), expected);
  assert.match(await ask("read_file", { path: "huge.png" }), /^ERROR .*Make a smaller copy/);
});

toolboxTest("the host's tools are named, and found with their declarations", async ({ open }) => {
  const inputSchema = { type: "object", properties: { title: { type: "string" } }, required: ["title"] };
  const tool = (description) => ({ description, inputSchema, run: () => 1 });
  const few = {
    github_createIssue: tool("Opens a ticket."),
    github_list_issues: tool("Lists tickets."),
    mail_send: tool("Sends the issue."),
  };
  const { box, script } = open({ tools: few, agentHost });
  const about = () => box.definitions()[0].description;
  assert.match(about(), /: github_createIssue, github_list_issues, mail_send\.$/);
  const search = async (query) => JSON.parse(await script(`return tools.search_tools(${JSON.stringify({ query })})`));
  const [best, next] = await search("create an issue");
  assert.deepEqual([best.name, next.name], ["github_createIssue", "github_list_issues"]);
  assert.match(best.declaration, /args: \{ title: string; \}/);
  assert.match((await search("grep"))[0].declaration, /Promise<\{ matches: Array<\{ line: number;/);
  assert.deepEqual(await search("zebra"), []);
  const undeclared = `return ALL_TOOLS.filter((tool) => /Promise<unknown>/.test(tool.declaration)).map((tool) => tool.name)`;
  assert.deepEqual(JSON.parse(await script(undeclared)), Object.keys(few));

  const many = Array.from({ length: 3000 }, (_, index) => [
    `server${index % 2 ? index % 200 : 0}_tool${index}`,
    () => 1,
  ]);
  box.setTools(Object.fromEntries(many));
  assert.match(about(), /: server0_\* \(1500\), server1_\* \(15\), .*, and \d+ more\.$/);
  assert.ok(box.definitions("all").every(({ description }) => description.length < 2048));
  assert.ok(JSON.stringify(box.definitions("worker")).length / 4 < 2500);
});

toolboxTest("schemas use only what every provider takes, and offer only what can apply", async ({ open, folder }) => {
  function check(schema, path) {
    // An object without properties may arrive empty, so text must be on offer too.
    if (schema.anyOf)
      return assert.deepEqual(
        schema.anyOf.map(({ type }) => type),
        ["string", "object"],
        path,
      );
    const { type, properties, items, required = [], description: _, additionalProperties: __, ...rest } = schema;
    assert.deepEqual(rest, {}, path);
    assert.match(type, /^(object|array|string|integer|number|boolean)$/, path);
    assert.deepEqual([Boolean(properties), Boolean(items)], [type === "object", type === "array"], path);
    assert.ok(
      required.every((name) => name in properties),
      path,
    );
    assert.ok(!path.includes(".") || !properties || Object.keys(properties).length > 0, path);
    for (const [name, inner] of Object.entries({ ...properties, ...(items && { items }) }))
      check(inner, `${path}.${name}`);
  }
  for (const { name, inputSchema } of open({ agentHost }).box.definitions("all")) {
    assert.match(name, /^[a-z_]{1,64}$/);
    check(inputSchema, name);
  }
  const offered = (options) => Object.keys(open(options).box.definitions()[2].inputSchema.properties).slice(6);
  const workspace = new Workspace({ cwd: folder, environments: [{ id: "other", cwd: temporaryFolder() }] });
  assert.deepEqual(
    [offered({}), offered({ sandbox: "full-access" }), offered({ workspace })],
    [["max_output_tokens", "escalate"], ["max_output_tokens"], ["max_output_tokens", "environment_id", "escalate"]],
  );
});

toolboxTest("no editor or pager waits", async ({ open }) => {
  await withEnvironment({ EDITOR: "sleep 20 #", GIT_EDITOR: "sleep 20 #", PAGER: "sleep 20" }, async () => {
    const { ask } = open({ show: ["exec_command", "bash"] });
    const git = "git -c user.name=t -c user.email=t@example.com";
    const cmd = `git init -q; ${git} commit -q --allow-empty -m kept && ${git} commit -q --allow-empty --amend && git log --format=%s`;
    assert.match(
      await ask("exec_command", { cmd, tty: true }),
      /^Exit code 0\.\n[^]*No editor opens here[^]*\nkept\n$/,
    );
    assert.match(
      await ask("bash", { command: `${git} commit --allow-empty` }),
      /^ERROR Exit code 1[^]*empty commit message/,
    );
  });
});

toolboxTest("a model reads redrawn lines as they ended, and a script gets every frame", async ({ open }) => {
  const { ask, script } = open({ show: ["exec", "exec_command", "bash"] });
  const bar = `for n in $(seq 2000); do printf '\\r%s%%' $n; done; echo`;
  const cmd = `${bar}; echo warning; ${bar}`;
  const { output, artifact } = commandReply(await ask("exec_command", { cmd }));
  assert.equal(output, "2000%\nwarning\n2000%\n");
  const ofBash = commandReply(await ask("bash", { command: cmd }));
  assert.deepEqual([ofBash.output, typeof ofBash.artifact], [output, "string"]);
  const frames = (text) => `return ${text}.split("\\r").length`;
  assert.equal(await script(frames(`(await tools.read_artifact("${artifact}")).text`)), "4001");
  assert.equal(await script(frames(`(await tools.exec_command(${JSON.stringify(cmd)})).output`)), "4001");
  assert.equal(await ask("exec_command", { cmd: "printf 'a\\r\\n\"b\"\\r\\n'" }), `Exit code 0.\na\r\n"b"\r\n`);
});

toolboxTest("a step in a REPL costs one line of status, and the screen repeats nothing", async ({ open }) => {
  const { ask } = open();
  const { sessionId: session_id } = commandReply(
    await ask("exec_command", { cmd: "PS1='> ' sh", tty: true, wait_for: "> " }),
  );
  const status = `Still running as session_id ${session_id}.\n`;
  assert.equal(
    await ask("write_stdin", { session_id, chars: "echo $((1-4))\n", wait_for: "-3\\s+> " }),
    `${status}echo $((1-4))\n-3\n> `,
  );
  const shown = await ask("write_stdin", {
    session_id,
    chars: "seq 1001 1030\n",
    wait_for: "1030\\s+> ",
    screen: true,
  });
  assert.deepEqual(
    shown.match(/^10\d\d$/gm).map(Number),
    Array.from({ length: 30 }, (_, index) => 1001 + index),
  );
});

toolboxTest("a host with a bare PATH finds the user's programs, and asks the shell once", async ({ open }) => {
  const home = temporaryFolder();
  mkdirSync(join(home, "tools/bin"), { recursive: true });
  writeFileSync(join(home, "tools/bin/mine"), "#!/bin/sh\necho found\n");
  chmodSync(join(home, "tools/bin/mine"), 0o755);
  writeFileSync(join(home, ".bash_profile"), `echo Welcome; echo asked >>~/log; sleep 5 & PATH=~/tools/bin:$PATH`);
  await withEnvironment({ HOME: home, PATH: "/usr/bin:/bin", SHELL: "/bin/bash" }, async () => {
    const { ask } = open();
    const replies = await Promise.all(
      ["one", "two", "one"].map((owner) => ask("exec_command", { cmd: "mine" }, { owner })),
    );
    assert.deepEqual(
      [new Set(replies), readFileSync(join(home, "log"), "utf8")],
      [new Set(["Exit code 0.\nfound\n"]), "asked\n"],
    );
  });
});
