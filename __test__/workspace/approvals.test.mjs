import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { Workspace } from "../../index.js";
import { canConfine } from "../support/confinement.mjs";
import { latch } from "../support/processes.mjs";
import { answering, patch, readTree, workspaceTest, writeTree } from "../support/workspace.mjs";

const DENIED = { code: "permission_denied" };
const SSH = { places: ["ssh"] };
const LANDLOCK = { places: ["local"], skip: !canConfine };
const append = (path, ...header) => patch(...header, `*** Update File: ${path}`, "+line");

workspaceTest(
  "a command or a patch lands in the environment that it names, and no other",
  async ({ open, sessions, host, folder, outside }) => {
    const ws = open({
      cwd: outside,
      sandbox: "full-access",
      environments: [{ id: "far", cwd: folder, ssh: host.ssh }],
    });
    const exec = sessions(ws);
    await exec.execCommand({ cmd: "echo ${SSH_CONNECTION:+remote} > default" });
    await exec.execCommand({ cmd: "echo ${SSH_CONNECTION:+remote} > named", environmentId: "far" });
    await ws.applyPatch(patch("*** Environment ID: far", "*** Add File: patched"));
    assert.deepEqual([readTree(outside), readTree(folder)], [{ default: "\n" }, { named: "remote\n", patched: "" }]);
    const unknown = { code: "unknown_environment", message: /"near".*local, far/ };
    await assert.rejects(exec.execCommand({ cmd: "true", environmentId: "near" }), unknown);
    await assert.rejects(ws.applyPatch(patch("*** Environment ID: near", "*** Add File: a")), unknown);
    await assert.rejects(
      ws.applyPatch(patch("*** Environment ID: far", "*** Add File: a"), { environmentId: "local" }),
      { code: "invalid_patch" },
    );

    ws.startTurn(["far"]);
    assert.equal(`${await ws.readFile("named")}`, "remote\n");
    await assert.rejects(ws.readFile("default", { environmentId: "local" }), { code: "unknown_environment" });
  },
  SSH,
);

workspaceTest(
  "the context names each environment's own folder and shell",
  async ({ open, host, folder, outside }) => {
    const environments = [
      { id: "far", cwd: folder, ssh: host.ssh },
      { id: "a<b", cwd: outside, shell: "/opt/pwsh" },
    ];
    const context = await open({ environments }).environmentContext();
    assert.deepEqual(context.match(/(?<=id="|<cwd>|<shell>)[^"<]+/g), [
      "far",
      folder,
      "bash",
      "a&lt;b",
      outside,
      "powershell",
    ]);
  },
  SSH,
);

workspaceTest(
  "under read-only a patch asks, with its call id, and the answer lasts as long as it says",
  async ({ open, folder, place }) => {
    writeTree(folder, { a: "", b: "" });
    const approve = answering("deny", true, "turn", "session");
    const ws = open({ sandbox: "read-only", approve });
    await assert.rejects(ws.applyPatch(append("a"), { callId: "call-1" }), {
      ...DENIED,
      message: /read-only: the user did not approve/,
    });
    const expected = {
      kind: "patch",
      environmentId: place,
      callId: "call-1",
      beyondSandbox: true,
      root: folder,
      cwd: folder,
      paths: [join(folder, "a")],
      reads: [join(folder, "a")],
      spellings: [],
      patch: append("a"),
      diff: "--- a\n+++ a\n@@ -1,0 +1,1 @@\n+line\n",
    };
    assert.deepEqual([approve.asked, readTree(folder).a], [[expected], ""]);

    const asks = async (path) => {
      const before = approve.asked.length;
      await ws.applyPatch(append(path)).catch(() => {});
      return approve.asked.length > before;
    };
    assert.deepEqual([await asks("a"), await asks("a"), await asks("a")], [true, true, false]);
    ws.startTurn();
    assert.equal(await asks("a"), true);
    ws.startTurn();
    assert.deepEqual(
      [await asks("a"), await asks("b"), readTree(folder)],
      [false, true, { a: "line\n".repeat(5), b: "" }],
    );
  },
);

workspaceTest(
  "an approval in one environment does not cover the same path in another",
  async ({ open, host, folder }) => {
    writeTree(folder, { a: "" });
    const approve = answering("session", "session");
    const ws = open({
      cwd: folder,
      sandbox: "read-only",
      approve,
      environments: [{ id: "far", cwd: folder, ssh: host.ssh }],
    });
    for (const id of ["local", "far", "far", "local"]) await ws.applyPatch(append("a", `*** Environment ID: ${id}`));
    assert.deepEqual(
      approve.asked.map((request) => request.environmentId),
      ["local", "far"],
    );
  },
  SSH,
);

workspaceTest(
  "a patch inside the writable roots needs no approval, but a move out of them does",
  async ({ open, folder, outside }) => {
    writeTree(folder, { a: "" });
    const approve = answering();
    await open({ approve }).applyPatch(append("a"));
    const move = patch("*** Update File: a", "*** Move to: ../outside/a", "+x");
    await assert.rejects(open({ approve, approvalPolicy: "never" }).applyPatch(move), {
      ...DENIED,
      message: /approvals are off/,
    });
    assert.deepEqual(approve.asked, []);
    await assert.rejects(open({ approve }).applyPatch(move), DENIED);
    assert.deepEqual(approve.asked[0].paths, [join(folder, "a"), join(outside, "a")]);
  },
);

workspaceTest(
  "a callback that throws, answers nonsense or hangs costs one call",
  async ({ open, folder }) => {
    const write = (approve, signal) => open({ sandbox: "read-only", approve }).writeFile("a", "", { signal });
    await assert.rejects(
      write(() => assert.fail("oops")),
      { ...DENIED, message: /oops/ },
    );
    for (const answer of [undefined, "yes", 1, {}, { permissions: {} }])
      await assert.rejects(
        write(() => answer),
        DENIED,
      );
    const abort = new AbortController();
    const told = latch();
    const hang = (_, { signal }) => (signal.addEventListener("abort", told.open), abort.abort(), told);
    await assert.rejects(write(hang, abort.signal), { code: "aborted" });
    await told;
    assert.deepEqual(readTree(folder), {});
  },
  { places: ["local"] },
);

workspaceTest(
  "the policy always asks about everything, with each simple command and the paths that it names",
  async ({ open, sessions, folder, outside }) => {
    const approve = answering(true, true, false);
    const ws = open({ sandbox: "full-access", approvalPolicy: "always", approve });
    await ws.writeFile("a", "1");
    assert.equal((await sessions(ws).execCommand({ cmd: "cat a ../outside/b 2>/dev/null | tr 1 2" })).output, "2");
    await assert.rejects(ws.grep("1"), DENIED);
    const [write, command, grep] = approve.asked;
    assert.deepEqual([write.kind, write.beyondSandbox, grep.kind, grep.pattern], ["write", false, "grep", "1"]);
    assert.deepEqual([command.commands.map(({ argv }) => argv[0]), command.opaque], [["cat", "tr"], false]);
    assert.deepEqual(command.paths, [join(outside, "b"), join(folder, "a")]);
  },
);

workspaceTest(
  "a granted permission covers later commands and file calls, until its turn ends",
  async ({ open, sessions, folder, place }) => {
    const approve = answering("turn");
    const ws = open({ sandbox: "read-only", approve });
    const granted = await ws.requestPermissions({ permissions: { fileSystem: { write: ["."] } }, reason: "to build" });
    assert.deepEqual(granted, {
      permissions: { fileSystem: { read: [], write: [folder] }, network: { enabled: false } },
      scope: "turn",
    });
    assert.deepEqual(
      [approve.asked[0].kind, approve.asked[0].reason, approve.asked[0].environmentId],
      ["permissions", "to build", place],
    );
    await sessions(ws).execCommand({ cmd: "touch a" });
    await ws.writeFile("b", "");
    assert.equal(approve.asked.length, 1);
    ws.startTurn();
    await sessions(ws)
      .execCommand({ cmd: "touch c" })
      .catch(() => {});
    assert.deepEqual(readTree(folder), { a: "", b: "" });
  },
  { skip: !canConfine },
);

workspaceTest(
  "the user may grant part of a request, or none, but never more; and only in its environment",
  async ({ open, folder, outside }) => {
    const approve = answering("deny", {
      permissions: { fileSystem: { write: ["a/b", "/", "a/../c"] }, network: { enabled: true } },
      scope: "session",
    });
    const ws = open({
      sandbox: "read-only",
      approve,
      environments: [
        { id: "one", cwd: folder },
        { id: "two", cwd: outside },
      ],
    });
    const request = { permissions: { fileSystem: { write: ["a"] } } };
    assert.deepEqual((await ws.requestPermissions(request)).permissions.fileSystem.write, []);
    const { permissions, scope } = await ws.requestPermissions(request);
    assert.deepEqual(
      [permissions.fileSystem.write, permissions.network.enabled, scope],
      [[join(folder, "a/b")], false, "session"],
    );
    ws.startTurn();
    await ws.writeFile("a/b/file", "");
    await assert.rejects(ws.writeFile(join(folder, "a/b/file"), "", { environmentId: "two" }), DENIED);
    await assert.rejects(ws.requestPermissions({ permissions: {} }), { code: "invalid_arguments", message: /empty/ });
  },
  { places: ["local"] },
);

workspaceTest(
  "a local command is held to its sandbox by the kernel",
  async ({ open, sessions, folder, outside }) => {
    writeTree(outside, { secret: "s" });
    const works = async (sandbox, ...commands) => {
      const exec = sessions(open({ sandbox }));
      return Promise.all(commands.map(async (cmd) => (await exec.execCommand({ cmd })).exitCode === 0));
    };
    const escapes = [
      "echo x > ../outside/new",
      "ln -s ../outside out; echo x > out/secret",
      "mv ../outside/secret .",
      "ln ../outside/secret hard",
      `python3 -c 'import os; os.truncate("../outside/secret", 0)'`,
      "cat ../outside/secret",
    ];
    assert.deepEqual(
      await works("workspace-write", ...escapes),
      escapes.map(() => false),
    );
    const ordinary = [
      "mkdir a && echo x > a/b && mv a/b c",
      "cat /etc/passwd >/dev/null",
      "echo x > $(mktemp)",
      "echo x > /dev/stderr",
    ];
    assert.deepEqual(await works("workspace-write", ...ordinary), [true, true, true, true]);
    assert.deepEqual(await works("read-only", "cat c", "rm c"), [true, false]);
    assert.deepEqual(await works({ readableRoots: [folder] }, "cat c", "cat ../outside/secret"), [true, false]);
    assert.deepEqual(await works("full-access", "echo x > ../outside/free"), [true]);
    assert.deepEqual(readTree(outside), { secret: "s", free: "x\n" });
    assert.equal((await sessions(open()).execCommand({ cmd: "echo hi > $(tty)", tty: true })).output, "hi\n");
  },
  LANDLOCK,
);

workspaceTest(
  "a command cannot move a root by putting a link in its place",
  async ({ open, sessions, outside }) => {
    const ws = open({ sandbox: { writableRoots: [".", "build"] } });
    for (const cmd of ["ln -s ../outside build", "touch build/a"]) await sessions(ws).execCommand({ cmd });
    await assert.rejects(ws.writeFile("build/b", ""), DENIED);
    assert.deepEqual(readTree(outside), {});
  },
  LANDLOCK,
);

workspaceTest(
  "a confined command has no network until it is granted",
  async ({ open, sessions }) => {
    const server = createServer((socket) => socket.on("error", () => {}).end());
    await once(server.listen(0, "127.0.0.1").unref(), "listening");
    const ws = open({ approve: answering("deny", "turn") });
    const connects = async () =>
      (await sessions(ws).execCommand({ cmd: `: < /dev/tcp/127.0.0.1/${server.address().port}` })).exitCode === 0;
    const before = await connects();
    await ws.requestPermissions({ permissions: { network: { enabled: true } } });
    assert.deepEqual([before, await connects()], [false, true]);
    server.close();
  },
  LANDLOCK,
);

workspaceTest(
  "a command leaves its sandbox only when it asks and the user agrees",
  async ({ open, sessions, outside }) => {
    const approve = answering("deny", "once");
    const run = () => sessions(open({ approve })).execCommand({ cmd: "touch ../outside/a", escalate: "to install" });
    await assert.rejects(run(), DENIED);
    await run();
    assert.deepEqual(
      [readTree(outside), approve.asked[1].reason, approve.asked[1].beyondSandbox],
      [{ a: "" }, "to install", true],
    );
  },
  LANDLOCK,
);

workspaceTest(
  "a command that cannot be confined never runs without approval",
  async ({ ws, open, sessions, folder }) => {
    await assert.rejects(sessions(ws).execCommand({ cmd: "touch a" }), { ...DENIED, message: /outside the sandbox/ });
    const approve = answering("session");
    const exec = sessions(open({ approve }));
    for (let twice = 0; twice < 2; twice++) await exec.execCommand({ cmd: "echo x >> b" });
    assert.equal((await exec.bash({ command: "touch c" })).errorCode, "permission_denied");
    assert.deepEqual(
      [readTree(folder), approve.asked.map((request) => request.command)],
      [{ b: "x\nx\n" }, ["echo x >> b", "touch c"]],
    );
  },
  SSH,
);

test("a wrong workspace option is named", () => {
  for (const [options, message] of [
    [{}, /needs a cwd/],
    [{ cwd: "/no/such/folder" }, /no\/such\/folder/],
    [{ cwd: ".", sandbox: "readonly" }, /"readonly"/],
    [{ cwd: ".", sandbox: { writeableRoots: [] } }, /writeableRoots/],
    [{ cwd: ".", approvalPolicy: "ask" }, /on-request, never, always/],
    [{ cwd: ".", environments: [{ id: "local", cwd: "." }] }, /id of its own/],
  ]) {
    assert.throws(() => new Workspace(options), { code: "invalid_arguments", message });
  }
});

workspaceTest(
  "an approval covers its own path, in its own turn, while the workspace is open",
  async ({ open, folder }) => {
    const answers = [
      () => "session",
      () => "deny",
      () => (ws.startTurn(), "turn"),
      () => "deny",
      () => ws.close().then(() => "once"),
    ];
    const ws = open({ sandbox: "read-only", approve: () => answers.shift()() });
    await ws.createDirectory("d");
    await assert.rejects(ws.writeFile("d/a", ""), DENIED);
    await ws.writeFile("late", "1");
    await assert.rejects(ws.writeFile("late", "2"), DENIED);
    await assert.rejects(ws.writeFile("closed", ""), { code: "closed" });
    assert.deepEqual(readTree(folder), { "d/": "", late: "1" });
  },
  { places: ["local"] },
);
