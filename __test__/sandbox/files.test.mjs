import assert from "node:assert/strict";
import { existsSync, mkdirSync, readFileSync, readdirSync, rmSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { Toolbox } from "../../index.js";
import { eventually } from "../support/processes.mjs";
import { SECRET, always, hasView, sandboxTest } from "../support/sandbox.mjs";
import { readTree, writeTree } from "../support/workspace.mjs";
import { commandReply } from "../support/toolbox.mjs";

const DENIED = { code: "permission_denied" };
const python = (code) => `/usr/bin/python3 -c '${code}'`;

sandboxTest("ordinary work needs no question, and leaves nothing in the project", async ({ open, project }) => {
  const approve = always("deny");
  const { output, ws } = open({ approve });
  const name = `tack-${process.pid}-${Date.now()}`;
  await output(`echo hi > /tmp/${name}; echo hi > /dev/shm/${name}`);
  assert.equal(`${await ws.readFile(`/tmp/${name}`)}`, "hi\n");
  await ws.writeFile(`/tmp/${name}-2`, "back\n");
  assert.equal(await output(`cat /tmp/${name}* /dev/shm/${name}; rm /tmp/${name}* /dev/shm/${name}`), "hi\nback\nhi\n");
  assert.equal(await output(python("import multiprocessing as m; print(m.Pool(2).map(abs, [-1]))")), "[1]\n");
  assert.match(await output(python(`import pty; pty.spawn(["echo", "inner"])`)), /inner/);
  assert.match(await output(python("import socket; print(socket.if_nameindex())")), /'lo'/);
  assert.equal(await output("head -c 1 /dev/random | wc -c; echo > $(tty)", { tty: true }), "1\n\n");
  await output("mkdir -p a/b; echo 'exit 0' > a/x; chmod +x a/x; ./a/x; mv a/x a/b; ln a/b/x y; rm -r a y");
  await output(python(`import os; open("f", "w").write("ab"); os.truncate("f", 1); os.remove("f")`));
  assert.deepEqual([approve.asked, readdirSync(project)], [[], []]);
});

sandboxTest(
  "a 32-bit program runs, and its calls get round nothing",
  async ({ open, outside, project }) => {
    // It exits with 7 if asking for a socket fails. It needs no 32-bit library.
    const source = `void _start(void) { int result;
      asm volatile("int $0x80" : "=a"(result) : "a"(359), "b"(2), "c"(2), "d"(0));
      asm volatile("int $0x80" : : "a"(1), "b"(result < 0 ? 7 : 0)); }`;
    writeTree(project, { "a.c": source });
    outside("cc -m32 -nostdlib -static -fno-pie -o a a.c; ./a");
    assert.equal((await open().run("./a")).exitCode, 7);
  },
  { skip: process.arch !== "x64" },
);

sandboxTest(
  "of the home folder, commands and file calls read only the project and toolchains",
  async ({ open, home, project }) => {
    writeTree(home, {
      ".nvm/versions/v1/lib/a.js": "tool",
      "opt/x/bin/x": "",
      "opt/x/lib/x": "tool",
      "opt/x/token": SECRET,
    });
    process.env.PATH += `:${home}/opt/x/bin:${home}`;
    symlinkSync(join(home, ".ssh"), join(project, "link"));
    const { run, ws } = open();
    const secrets = [".ssh/id_ed25519", ".aws/credentials", ".bash_history", ".cargo/credentials.toml", "opt/x/token"];
    for (const path of [...secrets, "code/other/.env", "code/project/link/id_ed25519"].map((it) => join(home, it))) {
      const { output, note } = await run(`cat ${path}; ln ${path} copy; cat copy /proc/$PPID/root${path}`);
      assert.doesNotMatch(output, RegExp(SECRET));
      assert.match(note, /The sandbox denied reading/, output);
      await assert.rejects(ws.readFile(path), DENIED);
    }
    for (const path of [".nvm/versions/v1/lib/a.js", "opt/x/lib/x"].map((it) => join(home, it))) {
      assert.deepEqual([(await run(`cat ${path}`)).output, `${await ws.readFile(path)}`], ["tool", "tool"]);
    }
    await assert.rejects(ws.readFile("/proc/self/environ"), DENIED);
  },
);

sandboxTest("nothing outside the roots changes: no content, length or mode", async ({ open, home }) => {
  writeTree(home, { ".nvm/tool": "tool" });
  const before = [readTree(join(home, ".nvm")), statSync(join(home, ".nvm/tool")).mode];
  const { fails } = open();
  for (const cmd of [
    "echo x >> ~/.nvm/tool",
    "echo x > ~/new",
    "chmod 777 ~/.nvm/tool",
    "rm ~/.nvm/tool",
    python(`import os; os.truncate("${home}/.nvm/tool", 0)`),
    python(`import os; os.open("${home}/.nvm/tool", os.O_RDONLY | os.O_TRUNC)`),
    python(`import os; os.fchmod(os.open("${home}/.nvm/tool", os.O_RDONLY), 0o777)`),
  ]) {
    assert.ok(await fails(cmd), cmd);
  }
  assert.deepEqual([readTree(join(home, ".nvm")), statSync(join(home, ".nvm/tool")).mode], before);
});

sandboxTest("another conversation's artifacts cannot be read", async ({ open, home }) => {
  const { artifact } = await open().run(`echo ${SECRET}; seq 100000`);
  const { output } = await open().run(`grep -r ${SECRET} ${home}/.local/state`);
  const saved = Object.values(readTree(join(home, ".local/state/agent-tack/artifacts"))).join();
  assert.deepEqual([!!artifact, saved.includes(SECRET), output.includes(SECRET)], [true, true, false]);
});

sandboxTest("a workspace that is the home folder keeps its dotfiles hidden", async ({ open, home }) => {
  const approve = always("deny");
  const { exec, ws } = open({ cwd: home, approve });
  const { content, errorCode } = await exec.bash({ command: "cat .ssh/id_ed25519 .bash_history" });
  assert.doesNotMatch(content, RegExp(SECRET));
  assert.equal(errorCode, hasView ? "command_failed" : "permission_denied");
  await assert.rejects(ws.readFile(".ssh/id_ed25519"), DENIED);
  await assert.rejects(ws.writeFile(".bash_profile", ""), DENIED);
  assert.deepEqual(
    (await ws.grep(SECRET)).matches.map(({ path }) => path),
    ["code/other/.env"],
  );
});

sandboxTest(
  "hide holds for file calls and commands, also for a file that appears later",
  async ({ open, project, home }) => {
    writeTree(project, { "a/b/key.pem": SECRET, "private/x": SECRET, "node_modules/ca.pem": "public", open: "open" });
    writeTree(home, { ".nvm/token": SECRET });
    const approve = always("deny");
    const sandbox = { base: "workspace-write", hide: ["**/*.pem", "./private", "~/.nvm/token"] };
    const { exec, ws } = open({ sandbox, approve });
    const paths = ["a/b/key.pem", "private/x", `${home}/.nvm/token`, "new/late.PEM"];
    const read = () =>
      exec.bash({ command: `cat open node_modules/ca.pem ${paths.join(" ")}; mv a/b/key.pem c; cat c` });
    await read();
    writeTree(project, { "new/late.PEM": SECRET });
    const { content, metadata } = await read();
    assert.doesNotMatch(content, RegExp(SECRET));
    if (hasView) assert.match(`${content}${metadata.note}`, /^openpublic.*denied reading .*key.pem \(it is hidden\)/s);
    else assert.match(approve.asked[0].reason, /cannot hide files in a writable folder.*key.pem/);
    for (const path of paths) await assert.rejects(ws.readFile(path), { ...DENIED, message: /hides it/ });
    assert.deepEqual([(await ws.grep(SECRET)).matches, (await ws.glob("*.pem")).paths], [[], ["node_modules/ca.pem"]]);
  },
);

sandboxTest("a read-only sandbox hides files on every system, with no question", async ({ open, project }) => {
  writeTree(project, { ".env": SECRET, open: "open" });
  const { output } = await open({ sandbox: { base: "read-only", hide: [".env"] } }).run("cat open .env");
  assert.match(output, /^opencat: .env: Permission denied/);
});

sandboxTest(
  "a denial names the path and the call that allows it, and that call works",
  async ({ home, project, closing }) => {
    const approve = always("session");
    const box = closing(new Toolbox({ workspace: project, approve }));
    const ask = async (tool, input) => (await box.call(tool, input, { owner: "one" })).items.at(-1).text;
    for (const [cmd, what] of [
      ["cat ~/code/other/.env", `reading ${home}/code/other/.env`],
      ["mkdir ~/out && touch ~/out/a", `writing ${home}/out`],
      ["echo x > ~/report.txt", `writing ${home}/report.txt`],
    ]) {
      const { status: note } = commandReply(await ask("exec_command", { cmd }));
      assert.ok(note.includes(`The sandbox denied ${what} `), note);
      await ask("exec", { source: note.match(/await tools.*/)[0] });
      assert.equal(commandReply(await ask("exec_command", { cmd: cmd.replace("mkdir", "mkdir -p") })).exitCode, 0, cmd);
    }
    assert.deepEqual([readFileSync(join(home, "report.txt"), "utf8"), existsSync(join(home, "out/a"))], ["x\n", true]);
    assert.equal(
      commandReply(await ask("exec_command", { cmd: "cat missing ~/missing; ls /nowhere" })).status,
      "Exit code 2.",
    );
    assert.match(
      box.definitions().find(({ name }) => name === "exec_command").description,
      /sandboxed: it writes the workspace/,
    );
  },
);

sandboxTest(
  "a grant takes ~ and a missing folder, opens no more than it says, and leaves no trace",
  async ({ open, home }) => {
    const { ws, output, fails } = open({ approve: always("turn") });
    const { permissions } = await ws.requestPermissions({
      permissions: { fileSystem: { write: ["~/a/b", "~/unused/c"] } },
    });
    assert.deepEqual(permissions.fileSystem.write, [join(home, "a/b"), join(home, "unused/c")]);
    await output("touch ~/a/b/file");
    assert.ok(await fails("touch ~/a/beside"));
    ws.startTurn();
    assert.ok(await fails("touch ~/a/b/later"));
    await ws.close();
    assert.deepEqual([readTree(join(home, "a")), existsSync(join(home, "unused"))], [{ "b/file": "" }, false]);
  },
);

sandboxTest("with only its roots readable, a command still has the system's files", async ({ open, project, home }) => {
  const { output, fails } = open({ sandbox: { readableRoots: [project] } });
  await output("cat /etc/passwd; head -c 1 /dev/random; [ ! -e /etc/resolv.conf ] || cat /etc/resolv.conf");
  assert.ok(await fails(`cat ${home}/.gitconfig || cat /var/lib/dpkg/status`));
});

sandboxTest("a command can stop its conversation's other commands, and no other process", async ({ open }) => {
  const start = async (exec) =>
    (await exec.execCommand({ cmd: "echo $$; exec sleep 30", waitFor: "\n" })).output.trim();
  const free = open({ sandbox: "full-access" }).exec;
  const { exec, fails, output } = open();
  for (const pid of [await start(free), await start(open().exec)]) assert.ok(await fails(`kill ${pid}`));
  await output(`kill ${await start(exec)} && kill -- -${await start(exec)}; sleep 30 & kill $!`);
});

sandboxTest("the user's terminals cannot be opened", async ({ open }) => {
  const free = open({ sandbox: "full-access" }).exec;
  const terminal = (await free.execCommand({ cmd: "tty; sleep 30", tty: true, waitFor: "\n" })).output.trim();
  assert.ok(await open().fails(python(`import os; os.open("${terminal}", os.O_RDWR | os.O_NOCTTY)`)));
});

sandboxTest("a workspace that is removed and made again is still usable", async ({ open, project }) => {
  const { output } = open();
  await output("touch a");
  rmSync(project, { recursive: true });
  mkdirSync(project);
  await output("touch b; echo {} > .mcp.json");
  assert.deepEqual(readdirSync(project), ["b"]);
});

sandboxTest(
  "toolchains are found through a home folder that is a link, and through links in ~/.local/bin",
  async ({ open, home, outside }) => {
    writeTree(home, {
      ".nvm/a": "a",
      ".local/share/x/bin/x": "cat ~/.local/share/x/lib/b",
      ".local/share/x/lib/b": "b",
    });
    outside(`mkdir ~/.local/bin; ln -s ../share/x/bin/x ~/.local/bin; ln -s ~ ${home}-link`);
    process.env.HOME = `${home}-link`;
    assert.equal(
      await open()
        .output("cat ~/.nvm/a; sh ~/.local/bin/x; cd ~/code/project")
        .finally(() => rmSync(`${home}-link`)),
      "ab",
    );
  },
);

sandboxTest("only the sandbox's own old folders are removed from the state folder", async ({ open, home, outside }) => {
  const stores = join(home, ".local/state/agent-tack/sandbox");
  writeTree(stores, { "0123456789abcdef/cache/a": "", "mine/a": "" });
  outside("touch -d '40 days ago' *", stores);
  await open().output("true");
  await eventually(() => !existsSync(join(stores, "0123456789abcdef")));
  assert.ok(existsSync(join(stores, "mine/a")));
});
