// Every way in which a model changes a file: the tools, the spellings of a patch, and `apply_patch` in a command line.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import {
  chmodSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readFileSync,
  readdirSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { Policy, Workspace } from "../../index.js";
import { eventually, temporaryFolder } from "../support/processes.mjs";
import { commandReply, patchTo, toolboxTest } from "../support/toolbox.mjs";

const show = ["exec", "exec_command", "write_stdin", "write_file", "edit_file", "apply_patch"];

function editTest(name, body) {
  toolboxTest(name, ({ open, folder }) => {
    const read = (path) => readFileSync(join(folder, path), "utf8");
    const write = (path, text) => writeFileSync(join(folder, path), text);
    return body({ ...open({ show }), open, folder, read, write });
  });
}

editTest(
  "write_file makes a file, and replaces one through its link with its mode kept",
  async ({ ask, folder, read }) => {
    assert.equal(await ask("write_file", { path: "d/e/a.sh", content: "one" }), "A d/e/a.sh\n");
    chmodSync(join(folder, "d/e/a.sh"), 0o755);
    symlinkSync("d/e/a.sh", join(folder, "link"));
    assert.equal(await ask("write_file", { file_path: "link", contents: "" }), "M link\n");
    assert.deepEqual(
      [read("d/e/a.sh"), statSync(join(folder, "link")).mode & 0o777, lstatSync(join(folder, "link")).isSymbolicLink()],
      ["", 0o755, true],
    );
    assert.match(await ask("write_file", { path: "d", content: "x" }), /^ERROR .*directory/);
  },
);

editTest("edit_file replaces text that is there once, and else says what would work", async ({ ask, read, write }) => {
  write("a", "let a = 1;\r\nlet b = 1;\r\naaa\r\n");
  const edit = (old_string, new_string, more) => ask("edit_file", { path: "a", old_string, new_string, ...more });
  assert.match(await edit("= 1", "= 2"), /^ERROR .*more than once \(lines 1, 2\).*replace_all/);
  assert.match(await edit("aa", "b"), /^ERROR .*more than once/);
  assert.match(await edit("let  b = 1;", ""), /^ERROR .*closest place is:\n {2}2: "let b = 1;"/);
  assert.match(await edit("", "x"), /^ERROR .*use write_file/);
  assert.equal(await edit("= 1", "= $&", { replace_all: "true" }), "M a\n[Places changed: 2.]\n");
  assert.equal(await edit(";\nlet b", ";\n\nlet c"), "M a\n");
  assert.equal(await edit("aaa", ""), "M a\n");
  assert.equal(read("a"), "let a = $&;\r\n\r\nlet c = $&;\r\n\r\n");
  write("many", "x".repeat(1e6));
  assert.match(await edit("x", "y".repeat(1e6), { path: "many", replace_all: true }), /^ERROR .*too many to patch/);
});

editTest("every edit is approved as a patch, with its diff", async ({ open, folder, read, write }) => {
  write("a", "old\n");
  const asked = [];
  const approve = ({ kind, diff }) =>
    kind === "command" ? true : (asked.push([kind, diff.match(/^[-+]\w+$/gm).join()]), false);
  const { ask } = open({ show, workspace: new Workspace({ cwd: folder, approvalPolicy: "always", approve }) });
  const diff = "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-old\n+new\n";
  assert.match(await ask("write_file", { path: "a", content: "new\n" }), /^ERROR/);
  assert.match(await ask("edit_file", { path: "a", old_string: "old", new_string: "new" }), /^ERROR/);
  assert.match(await ask("apply_patch", { patch: diff }), /^ERROR/);
  assert.match(await ask("exec_command", { cmd: `true && apply_patch <<'EOF'\n${diff}EOF` }), /^Exit code 1/);
  assert.deepEqual(
    [asked, read("a")],
    [["+new", "-old,+new", "-old,+new", "-old,+new"].map((lines) => ["patch", lines]), "old\n"],
  );

  const rules = [{ permission: "apply_patch", pattern: "*", action: "deny" }];
  const policy = new Policy({ directory: folder, worktree: folder });
  for (const tool of ["write_file", "edit_file"]) assert.equal(policy.reviewTool(tool, { rules }).length, 1);
});

const TWINS = "class A:\n    def run(self):\n        return 1\n\nclass B:\n    def run(self):\n        return 1\n";
const CHANGE = "-        return 1\n+        return 2\n";
const UPDATE = `*** Update File: a.py\n@@ class B:\n${CHANGE}`;
const HUNK = `@@ -6,2 +6,2 @@ class B\n     def run(self):\n${CHANGE}`;

editTest("a patch is taken in each spelling that has one meaning", async ({ ask, read, write }) => {
  for (const patch of [
    `\`\`\`diff\n*** Begin Patch\n${UPDATE}*** End Patch\n\`\`\``,
    `*** Begin Patch ***\n*** Update File: a.py ***\n@@ class B: @@\n${CHANGE}*** End Patch ***`,
    UPDATE,
    `*** Begin Patch\n*** Update File: a.py\n@@ class B:\n@@     def run(self):\n${CHANGE}*** End Patch`,
    `*** Begin Patch\n*** Update File: a.py\n${HUNK}*** End Patch`,
    `*** Begin Patch\n*** Update File: a.py\n--- a/a.py\n+++ b/a.py\n${HUNK}*** End Patch`,
    `--- a/a.py\n+++ b/a.py\n${HUNK}`,
    `--- a.py.orig\t2020-01-01\n+++ a.py\t2020-01-02\n${HUNK}`.replaceAll("\n", "\r\n"),
    `*** Begin Patch\n--- a.py\n+++ a.py\n@@ -90,7 +90,1 @@\n class B:\n     def run(self):\n${CHANGE}*** End Patch`,
    `\`\`\`\ndiff --git a/a.py b/a.py\n--- a/a.py\n+++ b/a.py\n@@ ... @@\n class B:\n     def run(self):\n${CHANGE}\`\`\``,
  ]) {
    write("a.py", TWINS);
    assert.deepEqual(
      [patch, await ask("apply_patch", { patch }), read("a.py")],
      [patch, "M a.py\n", TWINS.replace(/1\n$/, "2\n")],
    );
  }
});

editTest("a patch that is in doubt is refused, at its own line", async ({ ask, read, write }) => {
  write("a.py", TWINS);
  for (const [patch, cause] of [
    [`--- a/a.py\n+++ b/a.py\n@@ -4,1 +4,1 @@\n${CHANGE}`, /patch line 3 fits in several places \(lines 3, 7\)/],
    [`--- a/a.py\n+++ b/b.py\n${HUNK}`, /line 1: the diff names both/],
    [`--- a/a.py\n+++ b/a.py\n@@ -99,0 +100 @@\n+x\n`, /line number that does not fit/],
    [`diff --git a/a.py b/a.py\nold mode 100644\nnew mode 100755\n`, /line 2: .*git apply/],
    [`*** Begin Patch\n--- a/a.py\n+++ b/a.py\n${HUNK}`, /last line must be/],
    [`--- a/a.py\n+++ b/a.py\n${HUNK}diff --git a/b b/b\n@@ -1 +1 @@\n-a\n+b\n`, /line 8: this hunk names no file/],
    [`--- a/a.py\n+++ b/a.py\n${HUNK}diff x y\n+lost\n`, /line 7: .*must start with a space/],
    [`--- a/a.py\n+++ /dev/null\n@@ -1 +0,0 @@\n-x\n*** Add File: b\n+b\n`, /line 5: .*one format/],
    [`--- a/a.py\n+++ b/a.py\n@@ -1 +1 @@\n-class A:\n+class A:\r\n`, /line 5: .*line endings/],
    [`*** Begin Patch\n${UPDATE}`, /last line must be/],
    [`*** Update File: a.py\n@@ class A:\n@@ class B:\n${CHANGE}`, /anchor under the one above/],
  ])
    assert.match(await ask("apply_patch", { patch }), cause);
  assert.equal(read("a.py"), TWINS);
});

editTest("each file of a diff gets its own hunks, whatever the counts say", async ({ ask, read, write }) => {
  for (const name of ["gone", "moved", "kept"]) write(name, "a\n");
  const patch = [
    "--- a/gone\n+++ /dev/null\n@@ -1,2 +0,0 @@\n-a",
    "--- a/new\n+++ b/new\n@@ -0,0 +1 @@\n+n",
    "diff --git a/moved b/there\nrename from moved\nrename to there",
    "--- a/kept\n+++ b/kept\n@@ -1,2 +1 @@\n-a\n+b",
    "--- /dev/null\n+++ b/run.bat\n@@ -0,0 +1,2 @@\n+x\r\n+y\r\n",
  ].join("\n");
  assert.equal(await ask("apply_patch", { patch }), "A new\nA run.bat\nM there\nM kept\nD gone\n");
  assert.deepEqual(["new", "there", "kept", "run.bat"].map(read), ["n\n", "a\n", "b\n", "x\r\ny\r\n"]);
});

editTest("what git diff writes is applied as git would", async ({ ask, folder, read, write }) => {
  const git = (...args) =>
    execFileSync("git", ["-c", "user.name=t", "-c", "user.email=t@example.com", ...args], {
      cwd: folder,
      encoding: "utf8",
    });
  const files = () =>
    Object.fromEntries(
      readdirSync(folder)
        .filter((name) => name !== ".git")
        .map((name) => [name, read(name)]),
    );
  const long = Array.from({ length: 30 }, (_, line) => `line ${line % 5}\n`).join("");
  const before = {
    twins: long,
    moved: TWINS,
    same: "kept\n",
    gone: "x\n",
    empty: "",
    'é "q"': "1",
    "a b": "-- x\n",
    end: "a\nb\n",
  };
  const after = {
    twins: `new\n${long.slice(0, 140)}mid\n${long.slice(147)}`,
    there: `${TWINS}more\n`,
    same2: "kept\n",
    fresh: "no break",
    'é "q"': "2\n",
    "a b": "++ y\n",
    end: "a\nc",
  };
  git("init", "-q");
  for (const state of [before, after]) {
    for (const name of Object.keys(files())) rmSync(join(folder, name));
    for (const [name, text] of Object.entries(state)) write(name, text);
    git("add", "-A");
    git("commit", "-qm", "A change");
  }
  const patches = [git("diff", "HEAD~"), git("diff", "-U0", "HEAD~"), git("format-patch", "--stdout", "HEAD~")];
  git("reset", "-q", "--hard", "HEAD~");
  for (const patch of patches) {
    assert.doesNotMatch(await ask("apply_patch", { patch }), /^ERROR/);
    assert.deepEqual(files(), after);
    git("reset", "-q", "--hard");
    git("clean", "-qfd");
  }
});

editTest("apply_patch works anywhere in a command line", async ({ open, folder, read }) => {
  for (const bashShell of ["bash", "sh"]) {
    const { ask } = open({ bashShell });
    mkdirSync(join(folder, bashShell));
    const run = async (cmd, more) => commandReply(await ask("exec_command", { cmd, workdir: bashShell, ...more }));
    const here = (path) => `<<'EOF'\n${patchTo(path)}\nEOF`;
    assert.equal((await run(`mkdir -p d && cd d && apply_patch ${here("a")}\ncat a`)).output, "A a\nhello\n");
    assert.equal((await run(`cat <<'EOF' | apply_patch\n${patchTo("b")}\nEOF`, { tty: true })).output, "A b\n");
    assert.equal(
      (await run(`cat >p ${here("c")}\napply_patch <p && apply_patch '${patchTo("e")}'`)).output,
      "A c\nA e\n",
    );
    assert.match((await run(`apply_patch p || echo "failed $?"`)).output, /exists already.*\nfailed 1\n$/);
    assert.equal((await run(`set -eu; IFS=:; apply_patch ${here("strict")}\necho on`)).output, "A strict\non\n");
    assert.equal((await run("apply_patch p p")).exitCode, 2);
    const { output } = await run(`for n in 1 2 3 4; do echo "$n $(apply_patch "${patchTo("at$n")}")" & done; wait`);
    assert.deepEqual(
      output.trim().split("\n").sort(),
      [1, 2, 3, 4].map((n) => `${n} A at${n}`),
    );
    assert.equal(read(`${bashShell}/d/a`), "hello\n");

    const outside = join(temporaryFolder(), "f");
    const { exitCode } = await run(`true; apply_patch ${here(outside)}`);
    assert.deepEqual([exitCode, existsSync(outside)], [1, false]);
  }
});

editTest("a command that is stopped withdraws its patch's question", async ({ open, folder }) => {
  let question;
  const approve = ({ kind }, { signal }) => kind === "command" || new Promise(() => (question = signal));
  const { ask } = open({ workspace: new Workspace({ cwd: folder, approvalPolicy: "always", approve }) });
  const cmd = `true; apply_patch <<'EOF'\n${patchTo("a")}\nEOF`;
  const { sessionId } = commandReply(await ask("exec_command", { cmd, yield_time_ms: 1 }));
  await eventually(() => question);
  await ask("write_stdin", { session_id: sessionId, chars: "\u0003" });
  await eventually(() => question.aborted);
  assert.deepEqual(readdirSync(folder), []);
});
