import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { allGone, completed, finalOf, pidsIn } from "../support/exec.mjs";
import { eventually, isAlive, startHost } from "../support/processes.mjs";
import { workspaceTest } from "../support/workspace.mjs";

const SSH = { places: ["ssh"] };
const commandTest = (name, body, options) =>
  workspaceTest(
    name,
    (context) => {
      const ws = context.open({ sandbox: "full-access" });
      const exec = context.sessions(ws);
      return body({ ...context, ws, exec, run: (cmd, options) => exec.execCommand({ cmd, ...options }) });
    },
    options,
  );

commandTest("exit codes, 255 too, and both streams come back as they were", async ({ run }) => {
  assert.deepEqual(await run("echo a; echo b >&2; printf '\\036c'; exit 255"), completed("a\nb\n\x1ec", 255));
  assert.deepEqual(await run("cat; echo $NO_COLOR"), completed("1\n"));
  assert.equal((await run("seq 300000")).artifact.sizeBytes, 1_988_895);
});

commandTest("arguments and folders stay text", async ({ exec, run, folder }) => {
  const text = "a 'b' \"c\" $HOME `d` $(e) \\0047 \\n ! %s\n汉\t*";
  mkdirSync(join(folder, text));
  assert.equal((await run("pwd", { workdir: text })).output, `${join(folder, text)}\n`);
  const id = exec.adopt({ process: await exec.spawn({ argv: ["printf", "%s|", text, ""] }), command: "printf" });
  assert.equal((await finalOf(exec, id)).output, `${text}||`);
  assert.equal((await finalOf(exec, await exec.start({ command: 'printf %s "$A"', env: { A: text } }))).output, text);
  await assert.rejects(run("pwd", { workdir: ".." }), { message: /within the current session workspace/ });
});

commandTest("input and its end reach the command", async ({ exec, run }) => {
  const { sessionId } = await run("cat; echo end", { interactive: true, yieldTimeMs: 0 });
  assert.equal((await exec.writeStdin({ sessionId, chars: "\n~.a", waitFor: "a" })).output, "\n~.a");
  assert.deepEqual(await exec.writeStdin({ sessionId, eof: true, yieldTimeMs: 9000 }), completed("end\n"));
});

commandTest("a terminal echoes once, resizes, and passes Ctrl-C to its job", async ({ exec, run }) => {
  const { sessionId } = await run("PS1='ready> ' exec bash --norc -i", { tty: true, waitFor: "ready> $" });
  const type = (chars, waitFor = "ready> $") => exec.writeStdin({ sessionId, chars, waitFor });
  assert.equal((await type("stty size\n")).output, "stty size\n24 80\nready> ");
  await exec.resize({ sessionId, rows: 30, columns: 100 });
  await eventually(async () => (await type("stty size\n", /\d+ \d+\nready> $/)).output.includes("30 100"));
  await type("sh -c 'echo sleep$0; exec sleep 30' ing\n", "sleeping");
  await type("\x03");
  assert.equal((await type("exit 9\n", "never")).exitCode, 9);
});

commandTest("stopping ends the command's process group, also what ignores the first signal", async ({ exec, run }) => {
  for (const stop of [
    (sessionId) => exec.writeStdin({ sessionId, chars: "\x03" }),
    (sessionId) => exec.kill({ sessionId }),
    () => exec.close(),
  ]) {
    const { sessionId, output } = await run("sleep 30 >/dev/null 2>&1 & echo $$ $!; sleep 30", { waitFor: "\n" });
    await stop(sessionId);
    await allGone(pidsIn(output));
  }
});

commandTest("a server left running ends the call, and ends with its owner", async ({ exec, run }) => {
  const { status, exitCode, output, note } = await run("sleep 30 & echo $!");
  assert.deepEqual([status, exitCode, /incomplete/.test(note), isAlive(+output)], ["completed", 0, true, true]);
  await exec.close();
  await allGone([+output]);
});

commandTest(
  "files and commands share one connection",
  async ({ ws, run, host }) => {
    await Promise.all([run("true"), run("true"), ws.writeFile("a", ""), ws.glob("*")]);
    assert.equal(host.connections, 1);
  },
  SSH,
);

commandTest(
  "more commands than the server allows on a connection still run",
  async ({ run }) => {
    const results = await Promise.all(
      Array.from({ length: 14 }, (_, index) =>
        run(`touch ${index}; for i in $(seq 400); do [ $(ls | wc -l) = 14 ] && break; sleep 0.05; done; ls | wc -l`, {
          yieldTimeMs: 40_000,
        }),
      ),
    );
    assert.deepEqual(new Set(results.map((result) => result.output.trim())), new Set(["14"]));
  },
  SSH,
);

commandTest(
  "a dropped connection is an error, ends the remote command, and is made again",
  async ({ ws, exec, run, host }) => {
    const { sessionId, output } = await run("trap '' HUP; sleep 30 & echo $$ $!; wait", { waitFor: "\n" });
    host.drop();
    const { status, exitCode, error } = await exec.writeStdin({ sessionId });
    assert.deepEqual([status, exitCode, /connection to box was lost/.test(error)], ["error", undefined, true]);
    await eventually(() => !pidsIn(output).some(isAlive), 5000);
    await eventually(() =>
      ws.writeFile("a", "back").then(
        () => true,
        () => false,
      ),
    );
    assert.deepEqual(await run("cat a"), completed("back"));
  },
  SSH,
);

commandTest(
  "a host that gets SIGKILL takes its remote commands with it",
  async ({ host, folder }) => {
    const body = async ({ ExecSessions, Workspace }, cwd, ssh) => {
      const workspace = new Workspace({ sandbox: "full-access", environments: [{ id: "far", cwd, ssh }] });
      const exec = new ExecSessions({ workspace, stateDir: cwd });
      console.log((await exec.execCommand({ cmd: "echo $$; sleep 30", waitFor: "\n" })).output);
      await exec.bash({ command: "sleep 30" });
    };
    const { child, line } = startHost(body, { args: [folder, host.ssh], env: { TMPDIR: folder } });
    const pid = Number(await line());
    child.kill("SIGKILL");
    await eventually(() => !isAlive(pid), 5000);
  },
  SSH,
);

commandTest(
  "a host that cannot be reached is an error that says why",
  async ({ open, host, folder }) => {
    const silent = createServer((socket) => socket.resume().on("error", () => {}));
    await once(silent.listen(0, "127.0.0.1"), "listening");
    const attempt = (args, cwd = folder) =>
      open({
        environments: [{ id: "far", cwd, ssh: { host: "box", args: [...args, ...host.ssh.args] } }],
      }).readDirectory(".");
    const fails = (call, message) => assert.rejects(call, { code: "unreachable", message });
    await fails(attempt(["-o", "UserKnownHostsFile=/dev/null"]), /Host key verification failed/);
    await fails(attempt(["-o", "PubkeyAuthentication=no"]), /Permission denied/);
    await fails(attempt([], "/no/such/folder"), /\/no\/such\/folder/);
    await fails(attempt(["-p", `${silent.address().port}`, "-o", "ConnectTimeout=1"]), /timed out/);
    silent.close();
    host.stop();
    await fails(attempt([]), /Connection refused/);
  },
  SSH,
);

commandTest("a long command full of quotes and lines runs", async ({ run }) => {
  assert.equal((await run(`wc -l <<'E'\n${"it's a line\n".repeat(5000)}E`)).output.trim(), "5000");
});
