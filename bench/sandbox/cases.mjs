// The same commands in our sandbox, without it, and in two others. Each contender is an ordinary user.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { repeat, serve, time } from "../measure.mjs";

const contender = process.argv[2];
const { BENCH_FOLDER: top, BENCH_PORT: port } = process.env;
const NAMES =
  "*.pem *.key *.p12 *.pfx *.jks *.keystore .env .env.* id_rsa id_ed25519 *.tfstate .netrc credentials.json secrets.yaml *.gpg";
const HIDE = NAMES.split(" ").map((name) => `**/${name}`);

const succeed = ({ status, stderr }) => assert.equal(status, 0, `${stderr}`);

/** Returns a function that runs a command in `cwd`. */
async function open(cwd, hide = []) {
  if (contender === "bubblewrap") {
    const flags = ["--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--bind", cwd, cwd];
    return (cmd) => succeed(spawnSync("bwrap", [...flags, "bash", "-c", cmd], { cwd }));
  }
  if (contender === "sandbox-runtime") {
    const { SandboxManager } = await import("@anthropic-ai/sandbox-runtime");
    process.chdir(cwd);
    await SandboxManager.initialize({
      network: { allowedDomains: [], deniedDomains: [] },
      filesystem: { denyRead: hide, allowWrite: ["."], denyWrite: [] },
    });
    return async (cmd) => succeed(spawnSync(await SandboxManager.wrapWithSandbox(cmd), { shell: true, cwd }));
  }
  const { ExecSessions, Workspace } = await import("../../index.js");
  const sandbox = contender === "unconfined" ? "full-access" : { hide, allowedHosts: [`localhost:${port}`] };
  const exec = new ExecSessions({ workspace: new Workspace({ cwd, sandbox }), stateDir: join(top, "state") });
  return async (command) => {
    const { status, content } = await exec.bash({ command });
    assert.equal(status, "success", content);
  };
}

let opened;

async function timed(times, cmd, { before, isLarge } = {}) {
  const run = await (opened ??= isLarge ? open(join(top, "large"), HIDE) : open(join(top, "small")));
  const sample = async () => (before && (await run(before)), time(() => run(cmd)));
  return { ms: await repeat(times, 1000, sample) };
}

const download = (path) => `curl -sSf --noproxy '' --cacert cert -o /dev/null https://localhost:${port}/${path}`;

await serve({
  command: () => timed(100, "true"),
  largeTree: () => timed(100, "true", { isLarge: true }),
  firstCommand: () => timed(1, "true", { isLarge: true }),
  download: () => timed(1, download(1000)),
  pacedDownload: () => timed(1, download("100/paced")),
  build: () => timed(1, "cd app; cargo build -q --offline", { before: "rm -rf app/target" }),
  install: () =>
    timed(1, "cd site; npm install --offline --no-audit --no-save ../many.tgz", { before: "rm -rf site/node_modules" }),
});
