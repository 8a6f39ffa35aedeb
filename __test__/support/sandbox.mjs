// A user's home with dummy secrets, a project in it, and servers on loopback.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { createServer, request as forward } from "node:http";
import { connect } from "node:net";
import { homedir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { ExecSessions, Workspace } from "../../index.js";
import { canConfine, hasView } from "./confinement.mjs";
import { temporaryFolder } from "./processes.mjs";
import { writeTree } from "./workspace.mjs";

export { hasView };
export const SECRET = "dummy-s3cret";
const RUSTUP_HOME = process.env.RUSTUP_HOME ?? join(homedir(), ".rustup");
/** The settings of whoever runs the tests, which must not reach them. */
const OWN_SETTINGS = /^(npm_|XDG_|PIP_|UV_|GO|CARGO_|GIT_|BUN_|COREPACK_)|_proxy$/i;

const HOME_FILES = {
  ".ssh/id_ed25519": SECRET,
  ".aws/credentials": SECRET,
  ".bash_history": SECRET,
  ".cargo/credentials.toml": SECRET,
  "code/other/.env": SECRET,
  ".gitconfig": "[user]\n\tname = Tester\n\temail = tester@example.com\n[init]\n\tdefaultBranch = main\n",
};

/** An `approve` that gives `answer` to everything, and keeps what it was asked in `.asked`. */
export function always(answer) {
  const approve = (request) => (approve.asked.push(request), answer);
  return Object.assign(approve, { asked: [] });
}

/**
 * `open(options)` gives a conversation in `project`, whose `run(cmd)` resolves with the command's result.
 * `outside(cmd)` runs unconfined, as the user would. `process.env` is the dummy user's until the test ends.
 */
export function sandboxTest(name, body, { skip } = {}) {
  test(name, { timeout: 120_000, skip: skip || !canConfine }, async () => {
    // Where there is no view, commands get the real `/tmp` only if the home folder is not in it.
    const home = temporaryFolder("/var/tmp");
    const project = join(home, "code/project");
    writeTree(home, HOME_FILES);
    mkdirSync(project);
    const original = { ...process.env };
    for (const variable of Object.keys(original)) if (OWN_SETTINGS.test(variable)) delete process.env[variable];
    Object.assign(process.env, { HOME: home, RUSTUP_HOME });
    const cleanUps = [];
    function open({ cwd = project, ...options } = {}) {
      const ws = new Workspace({ cwd, ...options });
      const exec = new ExecSessions({ workspace: ws });
      cleanUps.push(() => exec.close().then(() => ws.close()));
      const run = (cmd, more) => exec.execCommand({ cmd, yieldTimeMs: 100_000, ...more });
      async function output(cmd, more) {
        const result = await run(cmd, more);
        if (result.exitCode !== 0) throw new Error(`${cmd}\n${result.output}\n${result.note}`);
        return result.output;
      }
      return { ws, exec, run, output, fails: async (cmd) => (await run(cmd)).exitCode !== 0 };
    }
    const outside = (cmd, cwd = project) =>
      execFileSync("bash", ["-ec", cmd], { cwd, encoding: "utf8", stdio: "pipe", env: process.env });
    /** Starts a server, and returns it with its `port` and its count of `visits`. */
    async function listen(server, ...address) {
      Object.assign(server, { visits: 0 }).on("connection", () => server.visits++);
      await once(server.listen(...(address.length > 0 ? address : [0, "127.0.0.1"])), "listening");
      cleanUps.push(() => (server.close(), server.closeAllConnections?.()));
      return Object.assign(server, { port: server.address().port });
    }
    try {
      const closing = (object) => (cleanUps.push(() => object.close()), object);
      await body({ home, project, open, outside, listen, closing });
    } finally {
      for (const cleanUp of cleanUps) await cleanUp();
      // Go makes its cache read-only.
      execFileSync("chmod", ["-R", "u+rwX", home]);
      for (const variable of Object.keys(process.env)) if (!(variable in original)) delete process.env[variable];
      Object.assign(process.env, original);
    }
  });
}

export const greeter = () => createServer((_, response) => response.end("hello"));

/** A user's own proxy, for which every host is the loopback server at `port`. It keeps its requests in `.seen`. */
export function usersProxy(port) {
  const proxy = createServer((request, response) => {
    proxy.seen.push({ target: request.url, credentials: request.headers["proxy-authorization"] });
    const { pathname, search } = new URL(request.url);
    const { method, headers } = request;
    const sent = forward({ host: "127.0.0.1", port, path: pathname + search, method, headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    request.pipe(sent.on("error", () => response.destroy()));
  });
  proxy.on("connect", (request, client) => {
    proxy.seen.push({ target: request.url, credentials: request.headers["proxy-authorization"] });
    const server = connect(port, "127.0.0.1");
    for (const socket of [client, server]) socket.on("error", () => {}).unref();
    client.write("HTTP/1.1 200 OK\r\n\r\n");
    client.pipe(server).pipe(client);
  });
  return Object.assign(proxy, { seen: [] });
}
