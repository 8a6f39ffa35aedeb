// Nothing is left behind, whatever happens to a keeper or to the host.
import assert from "node:assert/strict";
import { existsSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { canConfine } from "../support/confinement.mjs";
import { allGone, pidsIn } from "../support/exec.mjs";
import { eventually, isAlive, isLinux, startHost, temporaryFolder } from "../support/processes.mjs";
import { noSshd, startSshd } from "../support/ssh.mjs";
import { commandReply, toolboxTest } from "../support/toolbox.mjs";

for (const [how, stop] of [
  ["once", "kill -STOP $PPID"],
  ["again and again", "(while [ $SECONDS -lt 20 ]; do kill -STOP $PPID; done) &"],
]) {
  toolboxTest(`delete ends a command that has stopped its keeper ${how}`, async ({ open }) => {
    const { box, ask } = open({ sandbox: "full-access" });
    const cmd = `setsid sleep 20 & other=$!\n${stop}\necho $other $$; sleep 20`;
    const pids = pidsIn(commandReply(await ask("exec_command", { cmd, wait_for: "\\d\\n" })).output);
    await box.delete("one");
    assert.deepEqual(pids.map(isAlive), [false, false]);
  });
}

toolboxTest("a stopped idle keeper does not hold up the next command", async ({ open }) => {
  const { ask } = open({ sandbox: "full-access" });
  const [keeper] = pidsIn(commandReply(await ask("exec_command", { cmd: "echo $PPID" })).output);
  process.kill(keeper, "SIGSTOP");
  assert.match(await ask("exec_command", { cmd: "echo next" }), /next/);
});

test("a command whose keeper is stopped ends with its host", { skip: !isLinux, timeout: 30_000 }, async () => {
  const run = async ({ ExecSessions }, workspace) => {
    globalThis.exec = new ExecSessions({ workspace, stateDir: workspace });
    console.log(
      (
        await globalThis.exec.execCommand({
          cmd: "sleep 0.1; kill -STOP $PPID; echo $$ $PPID; sleep 20",
          waitFor: "\\n",
        })
      ).output,
    );
    setTimeout(() => {}, 20_000);
  };
  const host = startHost(run, { args: [temporaryFolder()] });
  const pids = pidsIn(await host.line());
  host.child.kill("SIGKILL");
  await allGone(pids);
});

test(
  "temporary folders are private, and go when the host gets SIGKILL",
  { skip: !canConfine || noSshd, timeout: 30_000 },
  async () => {
    const TMPDIR = temporaryFolder();
    const workspace = temporaryFolder();
    const sshd = await startSshd();
    const run = async ({ Toolbox, Workspace }, cwd, ssh) => {
      globalThis.remote = new Workspace({ environments: [{ id: "far", cwd, ssh }] });
      await globalThis.remote.readDirectory(".");
      globalThis.box = new Toolbox({ workspace: cwd, stateDir: cwd });
      const cmd = "mkdir $TMPDIR/locked; touch $TMPDIR/locked/file; chmod 500 $TMPDIR/locked; echo $TMPDIR";
      console.log((await globalThis.box.call("exec_command", { cmd }, { owner: "one" })).items[0].text.split("\n")[1]);
      setTimeout(() => {}, 20_000);
    };
    const host = startHost(run, { args: [workspace, sshd.ssh], env: { TMPDIR } });
    const ours = () => readdirSync(TMPDIR).filter((name) => name.startsWith("agent-tack-"));
    try {
      assert.ok(existsSync(join(await host.line(), "locked/file")));
      assert.deepEqual(
        ours().map((name) => statSync(join(TMPDIR, name)).mode & 0o777),
        [0o700, 0o700],
      );
    } finally {
      host.child.kill("SIGKILL");
      sshd.stop();
    }
    await eventually(() => ours().length === 0);
  },
);
