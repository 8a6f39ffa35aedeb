// A real sshd on loopback, with keys that last for one run.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { temporaryFolder } from "./processes.mjs";

const SSHD = ["/usr/sbin/sshd", "/usr/local/sbin/sshd"].find((path) => existsSync(path));
if (!SSHD && process.env.CI) throw new Error("CI skips no test, and sshd is missing: install openssh-server");

/** For a test's `skip` option. */
export const noSshd = !SSHD && "sshd is not installed";

let folder;

function makeKeys() {
  folder = temporaryFolder();
  for (const key of ["host", "user"])
    execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", join(folder, key)]);
  // As root, sshd wants this folder, which only a service manager would have made.
  if (process.getuid() === 0) mkdirSync("/run/sshd", { recursive: true });
  const settings = `HostKey ${folder}/host\nAuthorizedKeysFile ${folder}/user.pub\nStrictModes no\nUsePAM no\nPidFile none
    Subsystem sftp internal-sftp\nSetEnv HOME=${folder}`;
  writeFileSync(join(folder, "sshd_config"), settings);
  writeFileSync(join(folder, "known_hosts"), `box ${execFileSync("cat", [join(folder, "host.pub")])}`);
}

/**
 * Listens on loopback and gives each connection an sshd of its own, which ends with that connection.
 * `drop()` cuts the connections, as a network would.
 */
export async function startSshd() {
  if (!folder) makeKeys();
  const sockets = new Set();
  const server = createServer({ noDelay: true }, (socket) => {
    const sshd = spawn(SSHD, ["-i", "-f", join(folder, "sshd_config"), "-E", "/dev/null"], {
      stdio: ["pipe", "pipe", "ignore"],
    });
    host.connections++;
    sockets.add(socket);
    socket.pipe(sshd.stdin.on("error", () => {}));
    sshd.stdout.pipe(socket.on("error", () => {}));
    socket.on("close", () => (sshd.stdin.destroy(), sshd.stdout.destroy()));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const config = join(folder, `config-${server.address().port}`);
  writeFileSync(
    config,
    `Host box\nHostName 127.0.0.1\nPort ${server.address().port}\nHostKeyAlias box\nIdentityFile ${folder}/user\nIdentitiesOnly yes
    IdentityAgent none\nUserKnownHostsFile ${folder}/known_hosts\nGlobalKnownHostsFile /dev/null\nKexAlgorithms curve25519-sha256`,
  );
  const host = {
    ssh: { host: "box", args: ["-F", config] },
    connections: 0,
    drop: () => sockets.forEach((socket) => socket.destroy()),
    stop: () => (host.drop(), server.close()),
  };
  return host;
}
