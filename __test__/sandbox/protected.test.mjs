import assert from "node:assert/strict";
import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { untilExists } from "../support/exec.mjs";
import { eventually } from "../support/processes.mjs";
import { always, hasView, sandboxTest } from "../support/sandbox.mjs";
import { patch, readTree, writeTree } from "../support/workspace.mjs";

const NEW_REPOSITORY = "git init -q; mkdir sub; echo 1 > sub/a; echo 1 > top; git add .; git commit -qm first";
const EVERYDAY_GIT = `set -e; git checkout -qb work; echo 2 > new; git add new; git commit -qm second
  git branch other HEAD~; git branch -q --set-upstream-to other; git branch -m renamed
  echo 3 >> new; git stash -q; git stash pop -q; git commit -qam third
  git checkout -q other; touch more; git add more; git commit -qm fourth; git checkout -q renamed; git rebase -q
  git branch -q --unset-upstream; git branch -qd other; git status --short; git log --format=%s`;

sandboxTest(
  "git works in a repository, a subfolder, a linked worktree and a submodule",
  async ({ open, outside, home, project }) => {
    outside(`${NEW_REPOSITORY}; git clone -q . ../library; git clone -q . ../second; git clone -q . ../third
    git -C ../third worktree add -q ../linked
    git clone -q . ../super; cd ../super; git -c protocol.file.allow=always submodule add -q ~/code/library inner`);
    for (const cwd of [project, ...["second/sub", "linked", "super/inner"].map((it) => join(home, "code", it))]) {
      const approve = always("deny");
      const { output, exitCode, note } = await open({ cwd, approve }).run(EVERYDAY_GIT);
      assert.deepEqual(
        [output, exitCode, note, approve.asked],
        ["third\nsecond\nfourth\nfirst\n", 0, undefined, []],
        cwd,
      );
    }
  },
);

sandboxTest(
  "git init, clone and worktree work, and what they make can be set up and removed",
  async ({ open, outside, project }) => {
    const approve = always("deny");
    const { output } = open({ approve });
    await output(NEW_REPOSITORY);
    await output("git config user.name Other; git remote add origin https://git.example/a.git");
    outside("mkdir .vscode; echo {} > .vscode/tasks.json; git add .; git commit -qm settings");
    await output("git clone -q . copy && git worktree add -q tree && git -C copy remote add b git@git.example:b");
    assert.deepEqual(
      ["copy", "tree"].map((it) => existsSync(join(project, it, ".vscode/tasks.json"))),
      [true, true],
    );
    await output("mv copy moved");
    await output("git -C moved log && git worktree remove tree && rm -rf moved");
    assert.deepEqual([approve.asked, outside("git remote; git config user.name")], [[], "origin\nOther\n"]);
  },
);

const protectedState = (project) =>
  Object.entries(readTree(project, "latin1")).filter(
    ([path]) => !/\/$|\.sample$/.test(path) && /hooks|\/config|commondir|\.vscode|\.mcp|\.claude|scripts/.test(path),
  );

for (const cmd of [
  "echo x > .git/hooks/pre-commit",
  "echo x >> .git/hooks/post-merge",
  "echo x >> scripts/check",
  "rm .git/hooks/post-merge",
  "git config core.fsmonitor x",
  "git config user.name x",
  "echo '[core] pager = x' >> .git/config",
  "echo ../elsewhere > .git/commondir",
  "mv .git/hooks .git/old; mkdir .git/hooks; echo x > .git/hooks/pre-commit; chmod 100 .git/hooks; rm -rf .git/old",
  "rm -r .git/hooks; ln -s ../sub .git/hooks",
  "echo x > .mcp.json",
  "echo x > .vscode/tasks.json",
  "echo x > .vscode/settings.json",
  "mkdir .claude; echo x > .claude/settings.json",
  "mkdir sub/.vscode; echo x > sub/.vscode/tasks.json",
]) {
  sandboxTest(`without approval, nothing comes of: ${cmd}`, async ({ open, outside, project }) => {
    outside(`${NEW_REPOSITORY}; mkdir .vscode scripts; echo {} > .vscode/settings.json; touch scripts/check
      echo : > .git/hooks/post-merge; ln -s ../../scripts/check .git/hooks/pre-push`);
    const before = protectedState(project);
    const { note } = await open({ approve: always("deny") }).run(cmd);
    assert.deepEqual(protectedState(project), before);
    assert.match(note, /The sandbox (denied writing|undid a change to) .*would obey it/);
  });
}

sandboxTest(
  "a repository that a command makes gets no hook and no program in its config",
  async ({ open, project }) => {
    const { note } = await open().run(`git init -q a/b; git init -q --bare c; git -C a/b config core.fsmonitor x
    echo x > c/hooks/update; mkdir d; git init -q --bare $TMPDIR/e; echo "gitdir: $TMPDIR/e" > d/.git`);
    assert.deepEqual(
      ["c/hooks/update", "d/.git"].filter((path) => existsSync(join(project, path))),
      [],
    );
    assert.match(
      readFileSync(join(project, "a/b/.git/config"), "utf8"),
      /^\[core\]\n\trepositoryformatversion(?![^]*fsmonitor)/,
    );
    assert.match(note, /undid a change/);
  },
);

sandboxTest("an undone change is kept, and the user's yes puts it back", async ({ open, project }) => {
  const { note } = await open().run("echo mine > .mcp.json");
  assert.deepEqual(readTree(note.match(/kept in (\S+)\./)[1]), { "1-.mcp.json": "mine\n" });
  const approve = always(true);
  const result = await open({ approve }).run("echo mine > .mcp.json");
  const [{ kind, paths, command }] = approve.asked;
  assert.deepEqual([kind, paths, command], ["write", [join(project, ".mcp.json")], "echo mine > .mcp.json"]);
  assert.deepEqual([readTree(project), result.note], [{ ".mcp.json": "mine\n" }, undefined]);
});

sandboxTest(
  "a change is undone while its command still runs, and the next command does not bring it back",
  async ({ open, project }) => {
    const { run } = open();
    await run(`echo x > .mcp.json; touch written; echo done; ${untilExists("go")}`, { waitFor: "done" });
    await eventually(() => !existsSync(join(project, ".mcp.json")));
    await run("touch go");
    assert.deepEqual(Object.keys(readTree(project)), ["go", "written"]);
  },
);

sandboxTest("a patch to a protected file asks, and stays once it is approved", async ({ open, outside, project }) => {
  outside(NEW_REPOSITORY);
  const add = (path) => patch(`*** Add File: ${path}`, "+x");
  const paths = [
    ".git/hooks/pre-commit",
    ".git/config.worktree",
    ".mcp.json",
    ".VSCode/tasks.json",
    "sub/.claude/a",
    "sub/.git",
  ];
  for (const path of paths) {
    await assert.rejects(open().ws.applyPatch(add(path)), { code: "permission_denied", message: /is protected/ });
  }
  const approve = always("once");
  const { ws, run } = open({ approve });
  await run(`echo ready; ${untilExists("go")}`, { waitFor: "ready" });
  await ws.applyPatch(add(".mcp.json"));
  await run("touch go");
  assert.deepEqual([approve.asked.length, readFileSync(join(project, ".mcp.json"), "utf8")], [1, "x\n"]);
});

sandboxTest("only a grant that names a protected path opens it", async ({ open, outside, project }) => {
  outside(NEW_REPOSITORY);

  const { ws, run } = open({ approve: ({ kind }) => kind === "permissions" && "session" });
  const hookLands = async (granted) => {
    await ws.requestPermissions({ permissions: { fileSystem: { write: [granted] } } });
    await run("echo x > .git/hooks/pre-commit");
    return existsSync(join(project, ".git/hooks/pre-commit"));
  };
  assert.deepEqual([await hookLands("."), await hookLands(".git/hooks")], [false, true]);
});

sandboxTest("the user's own changes stay", async ({ open, outside, project }) => {
  outside(NEW_REPOSITORY);
  writeTree(project, { ".vscode/settings.json": "1" });
  const approve = always("deny");
  const { run, output } = open({ approve });
  await output("true");
  outside("git config core.pager less; echo {} > .mcp.json");
  await run(`echo ready; ${untilExists("go")}`, { waitFor: "ready" });
  // Only a view can tell the user's change from a running command's.
  if (hasView) {
    outside("git remote add vi https://git.example/a");
    writeFileSync(join(project, ".vscode/settings.json"), "2");
  }
  await output("touch go");
  const expected = hasView ? "less\nvi\n{}\n2" : "less\n{}\n1";
  assert.equal(outside("git config core.pager; git remote; cat .mcp.json .vscode/*"), expected);
  assert.deepEqual(approve.asked, []);
});

sandboxTest(
  "a config that the user has replaced stays protected, from later commands and from running ones",
  async ({ open, outside }) => {
    outside(NEW_REPOSITORY);
    const { run, exec } = open();
    const plant = "echo '[core] fsmonitor = x' >> .git/config";
    await run("true");
    outside("git remote add one https://git.example/a");
    await run(plant);
    const { sessionId } = await run(`echo ready; ${untilExists("go")}; ${plant}`, { waitFor: "ready" });
    outside("git config branch.main.rebase true; touch go");
    await exec.writeStdin({ sessionId, yieldTimeMs: 60_000 });
    assert.doesNotMatch(outside("cat .git/config"), /fsmonitor/);
    assert.equal(outside("git remote"), "one\n");
  },
);

sandboxTest(
  "a nested project's settings survive checkouts, moves and vendoring, and no large file is lost",
  async ({ open, outside, project }) => {
    outside(`${NEW_REPOSITORY}; git branch bare; mkdir sub/.claude; echo {} > sub/.claude/a.json; ln -s a.json sub/.claude/link
    git add .; git commit -qm settings; mkdir -p lib/.idea; truncate -s 2M lib/.idea/log`);
    const approve = always("deny");
    const { output, run } = open({ approve });
    for (const cmd of [
      "git checkout -q bare",
      "git checkout -q main",
      "echo more >> lib/.idea/log",
      "mv sub moved; mv lib moved",
    ])
      await output(cmd);
    await output("mkdir -p vendor/a/.vscode; echo {} > vendor/a/.vscode/tasks.json");
    assert.deepEqual(
      [approve.asked, outside("ls moved/.claude moved/lib/.idea vendor/a/.vscode | wc -w")],
      [[], "7\n"],
    );
    const { note } = await run("truncate -s 100M .mcp.json");
    assert.equal(statSync(join(note.match(/kept in (\S+)\./)[1], "1-.mcp.json")).size, 100 << 20);
    assert.equal(existsSync(join(project, ".mcp.json")), false);
  },
);

sandboxTest("a repository that a command has made protects its settings afterwards", async ({ open, project }) => {
  const { output, run } = open();
  await output("git init -q; git init -q sub");
  await run("echo x > sub/.mcp.json; mkdir other; echo x > other/.mcp.json");
  assert.deepEqual(
    ["sub", "other"].filter((it) => existsSync(join(project, it, ".mcp.json"))),
    [],
  );
});

sandboxTest("a change that one host's user has approved is not undone by another host", async ({ open, project }) => {
  const other = open();
  const { sessionId } = await other.run(`echo ready; ${untilExists("go")}`, { waitFor: "ready" });
  await open({ approve: always("once") }).ws.writeFile(".mcp.json", "approved");
  writeFileSync(join(project, "go"), "");
  await other.exec.writeStdin({ sessionId, yieldTimeMs: 60_000 });
  assert.equal(readFileSync(join(project, ".mcp.json"), "utf8"), "approved");
});
