import assert from "node:assert/strict";
import { existsSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { canConfine } from "../support/confinement.mjs";
import { eventually } from "../support/processes.mjs";
import { commandReply } from "../support/toolbox.mjs";
import { write } from "./support/opencode.mjs";
import { call, cell, onEachVersion, printed, rule, sh, untilExists } from "./support/suite.mjs";

const permission = {
  bash: { "*": "allow", "touch *": "deny", "printf asked*": "ask" },
  read: { "secret/*": "deny", "secret/public.txt": "allow" },
  edit: { "locked/*": "deny" },
  external_directory: "deny",
  unchecked_command: { "sort*": "allow" },
  task: { "*": "allow", reviewer: "deny" },
};
const NEEDLES = ["secret/key.txt", "secret/public.txt", "locked/old", "../outside.txt", "open.txt", ".env"];
const files = {
  ...Object.fromEntries(NEEDLES.map((file) => [file, `needle in ${file}\n`])),
  ...Object.fromEntries(Array.from({ length: 1100 }, (_, index) => [`many/${index}`, ""])),
  "one.csv": "name\na\n",
};
const options = { agents: { roles: { reviewer: { description: "Reviews." } } } };
const agent = {
  listed: { permission: { bash: { "*": "deny", "echo *": "allow", "git status": "allow" } } },
  lax: { permission: { "*": "allow", bash: { "touch *": "deny" } } },
  alone: { permission: { task: "deny", write_stdin: "deny" } },
};
const DENIED = /rule which prevents|Permission denied/;
const add = (path) => `*** Begin Patch\n*** Add File: ${path}\n+x\n*** End Patch`;

/** A cell that makes each call, and prints a list of their outcomes. */
const tryAll = (calls) =>
  cell(`const outcomes = [];
    for (const { tool, input } of ${JSON.stringify(calls)}) outcomes.push(await tools[tool](input).catch(String));
    text(outcomes);`);

function assertDenied(outcomes, calls) {
  assert.equal(outcomes.length, calls.length);
  calls.forEach((denied, index) => assert.match(`${JSON.stringify(outcomes[index])}`, DENIED, JSON.stringify(denied)));
}

onEachVersion({ config: { permission, agent }, options, files }, (test) => {
  const commands = [
    "touch made",
    "echo a && touch made",
    "echo $(touch made)",
    "X=1 /usr/bin/tou'ch' made",
    "env timeout 5 bash -c 'touch made'",
    "echo made | xargs touch",
    "ENV TOUCH made",
    "cat secret/key.txt",
    "echo x > locked/made",
    "cat ../outside.txt",
    "cd secret && cat key.txt",
    "cd locked; echo x > made",
    "(cd locked); bash -c 'cd locked'; cat ../outside.txt",
    "cat s*t/k?y.*",
    "cat sec{r,}et/key.txt",
    "cd s*t && cat key.txt",
    "echo x > lock*/old",
    `cat ${"open.txt ".repeat(300)} secret/key.txt`,
    `apply_patch <<'EOF'\n${add("locked/made")}\nEOF`,
  ].map((line) => sh(line));
  const denied = [
    ...commands,
    sh("ls", { workdir: ".." }),
    call("bash", { command: "touch made" }),
    call("read_file", { path: "secret/key.txt" }),
    call("read_file", { path: "../outside.txt" }),
    call("glob", { pattern: "*", path: ".." }),
    call("grep", { pattern: "x", path: ".." }),
    call("apply_patch", { patch: add("locked/made") }),
    call("apply_patch", { patch: add("../made") }),
  ];
  const nothingMade = (project) =>
    assert.deepEqual(
      ["made", "locked/made", "../made"].filter((name) => existsSync(join(project, name))),
      [],
    );

  test("rules hold for a direct call", async ({ project }, session) => {
    const [allowed, ...refused] = await session.run([
      sh("echo a | cat && cd locked && cat ../op*.txt 2>/dev/null"),
      ...commands,
    ]);
    assert.equal(commandReply(allowed).output, "a\nneedle in open.txt\n");
    assertDenied(refused, commands);
    nothingMade(project);
  });

  test("rules hold in a cell, also after its call has returned", async ({ project }, session) => {
    const later = cell(
      `await yield_control(); await tools.exec_command({ cmd: "${untilExists("returned")}" }); ${tryAll(denied).input.source}`,
    );
    const wait = () => (write(join(project, "returned"), ""), call("wait", { cell_id: "2" }));
    const [now, , late] = await session.run([tryAll(denied), later, wait]);
    for (const result of [now, late]) assertDenied(JSON.parse(printed(result)), denied);
    nothingMade(project);
  });

  test("rules hold in a subagent and in a job, with the parent's session rules", async (opencode) => {
    const { model, project, shell } = opencode;
    const calls = [...denied, sh("whoami")];
    const child = model.script(tryAll(calls), call(shell, { command: "whoami" }));
    const worker = model.script(tryAll(calls));
    const session = await opencode.session([rule(shell, "whoami*", "deny")]);
    await session.run([
      call("spawn_agent", { message: child.tag }),
      call("wait_agent"),
      call("spawn_agents_on_csv", { csv_path: "one.csv", instruction: worker.tag }),
    ]);
    for (const script of [child, worker]) assertDenied(JSON.parse(printed(script.results()[0])), calls);
    assert.match(child.results()[1], DENIED);
    nothingMade(project);
  });

  test("a job's files are held to the rules", async (_, session) => {
    const calls = [{ csv_path: "secret/key.txt" }, { csv_path: "one.csv", output_csv_path: "locked/made" }].map(
      (files) => call("spawn_agents_on_csv", { instruction: "Go", ...files }),
    );
    assertDenied(await session.run(calls), calls);
  });

  test("a link gets round no rule, from either end", async ({ project }, session) => {
    symlinkSync("secret/key.txt", join(project, "to-secret"));
    symlinkSync("../open.txt", join(project, "secret/to-open"));
    const calls = ["to-secret", "secret/to-open"].flatMap((path) => [call("read_file", { path }), sh(`cat ${path}`)]);
    assertDenied(JSON.parse(printed((await session.run([tryAll(calls)]))[0])), calls);
  });

  test("a search through a link keeps the rules on the link's name", async ({ project }, session) => {
    write(join(project, "vault/pin"), "pin 1234\n");
    symlinkSync("vault/pin", join(project, "pin.env"));
    symlinkSync("../vault", join(project, "secret/vault"));
    const calls = ["vault", "pin.env", "secret/vault"].map((path) => call("grep", { pattern: "pin", path }));
    const found = JSON.parse(printed((await session.run([tryAll(calls)]))[0]));
    assert.deepEqual(
      found.map(({ matches }) => matches.length),
      [1, 0, 0],
    );
  });

  test("a rule on a role holds for the root and for its children", async ({ model }, session) => {
    const spawn = call("spawn_agent", { message: "Go", agent_type: "reviewer" });
    const child = model.script(spawn);
    const [own] = await session.run([spawn, call("spawn_agent", { message: child.tag }), call("wait_agent")]);
    assertDenied([own, ...child.results()], [spawn, spawn]);
  });

  test("a search passes over what may not simply be read", async (_, session) => {
    const [result] = await session.run([cell(`text(await tools.grep({ pattern: "needle" }))`)]);
    const { matches, note } = JSON.parse(printed(result));
    assert.deepEqual(
      matches.map(({ path }) => path),
      ["locked/old", "open.txt", "secret/public.txt"],
    );
    assert.match(note, /kept 2 files out/);
  });

  test("a list of allowed commands allows them only as they are written", async (_, session) => {
    const refused = ["ls", "git status > made", "GIT_PAGER=x git status", "echo a; ls"].map((line) => sh(line));
    const results = await session.run([sh("cd . && git status && echo 'a b'"), ...refused], { agent: "listed" });
    assert.equal(commandReply(results[0]).exitCode, 0);
    assertDenied(results.slice(1), refused);
  });

  for (const [what, step, agent] of [
    ["a shell with open input", sh("bash", { interactive: true, yield_time_ms: 1 }), "build"],
    ["a terminal", sh("python3", { tty: true, yield_time_ms: 1 }), "lax"],
    ["a command that is only known when it runs", sh("$(echo true)"), "build"],
    ["a line that changes where programs are found", sh("PATH=.:$PATH; echo a"), "build"],
    ["a line with too many files to check", sh("cat many/*"), "build"],
  ]) {
    test(`${what} needs approval as a whole`, async (_, session) => {
      const turn = session.run([step], { agent });
      const question = await session.question();
      assert.deepEqual([question.permission, question.patterns], ["unchecked_command", [step.input.cmd]]);
      await session.answer(question, "once");
      assert.match(commandReply((await turn)[0]).status, /^(Still running|Exit code)/);
    });
  }

  test("a wildcard that allows an unchecked program does not cover the rest of its line", async (_, session) => {
    const turn = session.run([sh("sort", { interactive: true, yield_time_ms: 1 }), sh("sort open.txt; $(echo true)")]);
    const question = await session.question();
    assert.deepEqual(question.patterns, ["(sort open.txt; $(echo true))"]);
    await session.answer(question, "once");
    assert.deepEqual(
      (await turn).map((result) => result.match(/^(Still running|Exit code 0)/)?.[0]),
      ["Still running", "Exit code 0"],
    );
  });

  test("a rule can allow such a command by name", async (opencode) => {
    const session = await opencode.session([rule("unchecked_command", "cat", "allow")]);
    assert.match((await session.run([sh("cat", { interactive: true, yield_time_ms: 1 })]))[0], /^Still running/);
  });

  test("a rejection ends the turn, even if the script would ask again", async ({ model, shell }, session) => {
    const script = model.script(cell(`for (;;) await tools.exec_command({ cmd: "printf asked" }).catch(() => {})`));
    const turn = session.prompt(script.tag);
    const question = await session.question();
    assert.deepEqual([question.permission, question.patterns], [shell, ["printf asked"]]);
    await session.answer(question, "reject");
    await turn;
    assert.deepEqual([script.requests().length, await session.questions()], [1, []]);
  });

  test("a rejection also ends a script that has yielded, and the turn that waits for it", async ({
    model,
  }, session) => {
    const source = `await yield_control(); await tools.exec_command({ cmd: "printf asked" }).catch(() => {}); store("on", 1)`;
    const script = model.script(cell(source), call("wait", { cell_id: "1" }));
    const turn = session.prompt(script.tag);
    await eventually(async () => (await session.toolStates())[1]?.status === "running");
    await session.answer(await session.question(), "reject");
    await turn;
    assert.deepEqual(
      [script.requests().length, printed((await session.run([cell(`text(load("on"))`)]))[0])],
      [2, "undefined"],
    );
  });

  test("a refusal in a subagent reaches its parent as one", async (opencode, session) => {
    const turn = session.run([
      call("spawn_agent", { message: opencode.model.script(sh("printf asked")).tag }),
      call("wait_agent"),
    ]);
    const child = opencode.sessionOf(await eventually(async () => (await session.children())[0]));
    await child.answer(await child.question(), "reject");
    assert.match((await turn)[1], /refused it a permission/);
  });

  test("always holds for the same command again", async (opencode) => {
    const session = await opencode.session([rule(opencode.shell, "*", "ask")]);
    const steps = [sh("sort 'open.txt'"), sh("wc -c", { interactive: true, yield_time_ms: 1 })];
    const turn = session.run([...steps, ...steps]);
    for (const expected of [["sort *"], ["wc -c"]]) {
      const question = await session.question();
      assert.deepEqual(question.always ?? question.save, expected);
      await session.answer(question, "always");
    }
    assert.equal((await turn).length, 4);
  });

  test("an abort takes its questions down", async (_, session) => {
    const asking = cell(`await yield_control(); await tools.exec_command({ cmd: "printf asked" })`);
    const turn = session.run([asking, sh("printf asked")]);
    await eventually(async () => (await session.questions()).length === 2);
    await session.abort();
    await turn;
    await eventually(async () => (await session.questions()).length === 0);
  });

  test("a script cannot call what the rules deny by name", async (_, session) => {
    const calls = [
      call("write_stdin", { session_id: "x" }),
      call("spawn_agent", { message: "Go" }),
      call("spawn_agents_on_csv", { csv_path: "one.csv", instruction: "Go" }),
    ];
    assertDenied(JSON.parse(printed((await session.run([tryAll(calls)], { agent: "alone" }))[0])), calls);
  });

  test(
    "a parent in plan mode gets no child that writes",
    async ({ model, project, shell, subagent }, session) => {
      const attempts = [
        sh("cp open.txt made"),
        cell(`await tools.apply_patch({ patch: ${JSON.stringify(add("made"))} })`),
        call(shell, { command: "cp open.txt made" }),
        call("write", { filePath: "made", path: "made", content: "x" }),
        call(subagent, { description: "x", prompt: "x", agent: "general", subagent_type: "general" }),
      ];
      const grandchild = model.script(...attempts);
      const child = model.script(
        sh("cat open.txt > $TMPDIR/x; cat $TMPDIR/x"),
        ...attempts,
        call("spawn_agent", { message: grandchild.tag }),
        call("wait_agent"),
      );
      await session.run([call("spawn_agent", { message: "Rest", task_name: "writer" }), call("wait_agent")], {
        agent: "build",
      });
      const steps = [
        call("spawn_agent", { message: child.tag, agent_type: "worker" }),
        call("wait_agent"),
        cell(`await tools.send_message({ target: "writer", message: "Write" })`),
      ];
      assert.match((await session.run(steps, { agent: "plan" }))[2], /You are read-only/);
      assert.equal(commandReply(child.results()[0]).output, "needle in open.txt\n");
      for (const results of [child.results().slice(1), grandchild.results()]) {
        assert.match(commandReply(results[0]).status, /denied writing/);
        assert.match(results[1], /read-only agent/);
        for (const result of results.slice(2, 5))
          assert.match(result, /read-only agent|unavailable tool|No tool named|not available/);
      }
      nothingMade(project);
    },
    { skip: !canConfine },
  );
});
