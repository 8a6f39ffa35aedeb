// Dropbear runs a command as the child of a process of root's, and in the server's own process group.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, chownSync, existsSync, mkdirSync, readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { ExecSessions, Workspace } from "../../index.js";
import { completed, pidsIn } from "../support/exec.mjs";
import { eventually, isAlive, temporaryFolder } from "../support/processes.mjs";
import { patch, writeTree } from "../support/workspace.mjs";

const DROPBEAR = "/usr/sbin/dropbear";
const USER_ID = 54_321;
const skip = (!existsSync(DROPBEAR) || process.getuid() !== 0) && "this needs root and dropbear-bin";

/** Gives each connection a Dropbear of its own, which alone sees a user that exists for this test. */
async function startDropbear() {
  const keys = temporaryFolder();
  const home = temporaryFolder();
  execFileSync("dropbearkey", ["-t", "ed25519", "-f", join(keys, "host")], { stdio: "ignore" });
  execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", join(keys, "user")]);
  writeTree(keys, { passwd: `root:x:0:0::/:/bin/sh\nguest:x:${USER_ID}:${USER_ID}::${home}:/bin/sh\n` });
  mkdirSync(join(home, ".ssh"), { mode: 0o755 });
  writeTree(home, { ".ssh/authorized_keys": readFileSync(join(keys, "user.pub")) });
  chmodSync(join(home, ".ssh/authorized_keys"), 0o644);
  chownSync(home, USER_ID, USER_ID);

  const sockets = new Set();
  const server = createServer({ pauseOnConnect: true }, (client) => {
    // Dropbear wants a socket of its own, so a second connection carries the bytes, and can be cut.
    const inner = createServer({ pauseOnConnect: true }, (socket) => {
      const script = `mount --bind "$0/passwd" /etc/passwd && exec ${DROPBEAR} -i -s -r "$0/host"`;
      spawn("unshare", ["--mount", "sh", "-c", script, keys], { stdio: [socket, socket, "ignore"], detached: true });
      socket.destroy();
      inner.close();
    });
    inner.listen(0, "127.0.0.1", () => {
      const relay = connect(inner.address().port, "127.0.0.1");
      for (const socket of [client, relay]) sockets.add(socket.on("error", () => {}).setNoDelay());
      client.pipe(relay).pipe(client);
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const options = [
    "IdentitiesOnly=yes",
    "IdentityAgent=none",
    "StrictHostKeyChecking=no",
    "UserKnownHostsFile=/dev/null",
  ];
  const args = [
    "-F",
    "/dev/null",
    "-p",
    `${server.address().port}`,
    "-i",
    join(keys, "user"),
    ...options.flatMap((it) => ["-o", it]),
  ];
  const drop = () => sockets.forEach((socket) => socket.destroy());
  return { home, ssh: { host: "guest@127.0.0.1", args }, drop, stop: () => (drop(), server.close()) };
}

test(
  "under Dropbear a command runs to its end, can be stopped, and ends with its connection",
  { skip, timeout: 60_000 },
  async () => {
    const host = await startDropbear();
    const ws = new Workspace({ environments: [{ id: "small", ssh: host.ssh, cwd: "~" }], sandbox: "full-access" });
    const exec = new ExecSessions({ workspace: ws, stateDir: temporaryFolder() });
    const startSleepers = async (tty) => {
      const { sessionId, output } = await exec.execCommand({
        cmd: "sleep 30 & echo $! $$; wait",
        waitFor: "\\d\\s*\\n",
        tty,
      });
      return { sessionId, gone: () => eventually(() => !pidsIn(output).some(isAlive)) };
    };
    try {
      // Long enough for the wrapper to look at its connection twice.
      for (const tty of [false, true]) {
        assert.deepEqual(
          await exec.execCommand({ cmd: "id -u; sleep 2.2; echo end; exit 3", tty }),
          completed(`${USER_ID}\nend\n`, 3),
        );
      }
      await ws.writeFile("f", "a\n");
      assert.equal(await ws.applyPatch(patch("*** Update File: f", "-a", "+b")), "M f\n");

      const stopped = await startSleepers();
      const other = await startSleepers();
      const inTerminal = await startSleepers(true);
      await exec.kill({ sessionId: stopped.sessionId });
      await stopped.gone();
      assert.equal((await exec.writeStdin({ sessionId: other.sessionId, yieldTimeMs: 0 })).status, "running");
      host.drop();
      await Promise.all([other.gone(), inTerminal.gone()]);
    } finally {
      await exec.close();
      await ws.close();
      host.stop();
    }
  },
);
