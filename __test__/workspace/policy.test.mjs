import assert from "node:assert/strict";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ExecSessions, Policy, Workspace, scriptName } from "../../index.js";
import { temporaryFolder } from "../support/processes.mjs";

const top = temporaryFolder();
const directory = join(top, "project");
mkdirSync(directory);
writeFileSync(join(directory, ".env"), "DUMMY=1\n");
symlinkSync(".env", join(directory, "settings"));
const policy = new Policy({ directory });

/** Each rule is written as `permission:pattern:action`, and follows one that allows everything. */
const rulesOf = (texts) =>
  ["*:*:allow", ...texts]
    .map((text) => text.split(":"))
    .map(([permission, pattern, action]) => ({ permission, pattern, action }));

/** Reviews what `act` would do. The request is refused, so nothing runs. */
async function review(act, rules) {
  let request;
  const approve = (asked) => ((request = asked), false);
  const workspace = new Workspace({ cwd: directory, sandbox: "full-access", approvalPolicy: "always", approve });
  const exec = new ExecSessions({ workspace, stateDir: top });
  const acting = typeof act === "string" ? exec.execCommand({ cmd: act }) : act(workspace);
  await assert.rejects(acting, { code: "permission_denied" });
  await Promise.all([exec.close(), workspace.close()]);
  return policy.review(request, { rules: rulesOf(rules) });
}

for (const [name, act, rules, expected] of [
  ["each command of a line is asked about", "cd . && ls | wc -l", [], { bash: ["ls", "wc -l"] }],
  [
    "another spelling counts if a rule names it",
    "X=1 /bin/RM x",
    ["bash:rm *:deny"],
    { bash: ["X=1 /bin/RM x", "rm x"] },
  ],
  [
    "a command's files are asked about",
    "cat .env > out",
    [],
    { bash: ["cat .env > out"], read: [".env"], edit: ["out"] },
  ],
  [
    "a path that does not resolve loses its dots",
    "ls > none/../.env",
    [],
    { bash: ["ls > none/../.env"], edit: [".env"] },
  ],
  ["a link is asked about by its target", (files) => files.readFile("settings"), [], { read: [".env"] }],
  [
    "and by its own name if a rule has that",
    (files) => files.readFile("settings"),
    ["read:sett*:ask"],
    { read: [".env", "settings"] },
  ],
  [
    "a patch cannot quote or move a file that may not be read",
    (files) => files.applyPatch("*** Begin Patch\n*** Update File: .env\n*** Move to: x\n*** End Patch"),
    ["read:*.env:ask"],
    { read: [".env"], edit: [".env", "x"] },
  ],
  ["nor can a copy", (files) => files.copy(".env", "x"), ["read:*:deny"], { read: [".env"], edit: [".env", "x"] }],
  [
    "a file outside needs its folder",
    (files) => files.writeFile("../x", ""),
    [],
    { external_directory: [`${top}/*`], edit: [`${top}/x`] },
  ],
  [
    "a hidden program is put to the user once a rule restricts commands",
    "$A",
    ["bash:rm *:deny"],
    { unchecked_command: ["$A"] },
  ],
  [
    "a rule for one program does not cover a longer line",
    "python3 x; $A",
    ["bash:rm *:deny", "unchecked_command:python3*:allow"],
    { unchecked_command: ["(python3 x; $A)"] },
  ],
]) {
  test(name, async () => {
    const { questions } = await review(act, rules);
    assert.deepEqual(Object.fromEntries(questions.map(({ permission, patterns }) => [permission, patterns])), expected);
  });
}

test("always allows a command's kind, and no more", async () => {
  const { questions } = await review("git commit -m x; ls src; tar --list; X=1 make", []);
  assert.deepEqual(questions[0].always, ["git commit *", "ls *", "tar --list *", "X=1 make"]);
});

test("each question has the strictest answer of the rules", async () => {
  const rules = ["bash:git push *:ask", "bash:rm *:deny"];
  const actionOf = async (line) => (await review(line, rules)).questions[0].action;
  const lines = ["git status", "ls; git push", "git push; rm x", "$A"];
  assert.deepEqual(await Promise.all(lines.map(actionOf)), ["allow", "ask", "deny", "ask"]);
});

test("a search hides what may not be read", async () => {
  const { hide } = await review((files) => files.grep("x"), ["read:*.env:deny", "read:public.env:allow"]);
  assert.deepEqual(hide, [`${directory}/*.env`, `!${directory}/public.env`]);
});

test("tools and subagents are asked about by name", () => {
  const rules = rulesOf(["write_stdin:*:deny", "task:reviewer:ask", "edit:*:deny"]);
  const patterns = (questions) => questions.flatMap((question) => question.patterns);
  const child = { agentType: "reviewer", readOnly: true };
  const { readOnly, rootRules } = policy.childRights(rules);
  assert.deepEqual(
    ["write_stdin", "exec"].map((tool) => patterns(policy.reviewTool(tool, { rules }))),
    [["*"], []],
  );
  assert.deepEqual([patterns(policy.reviewChild(child, { rules })), readOnly], [["explore", "reviewer"], true]);
  assert.throws(() => policy.reviewChild(child, { rules: [], rootRules }), { code: "permission_denied" });
  assert.equal(scriptName("1st-tool"), "_st_tool");
});

test("a wrong rule, request or folder is named", async () => {
  const wrong = (message) => ({ code: "invalid_arguments", message });
  assert.throws(() => policy.reviewTool("exec", { rules: rulesOf(["bash:*:maybe"]) }), wrong(/rules\[1\].action/));
  await assert.rejects(policy.review({}, { rules: [] }), wrong(/missing field `kind`/));
  assert.throws(() => new Policy({ directory: join(top, "none") }), wrong(/none: No such file/));
});
