// Needs bwrap, socat, rg, curl, openssl, git, cargo and unshare.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { chosen, compare, runner, scratchFolder } from "../compare.mjs";

const FORBID_NAMESPACES =
  'echo 0 > /proc/sys/user/max_user_namespaces; exec setpriv --inh-caps=-all --ambient-caps=-all "$@"';
const AS_A_USER = ["unshare", "--user", "--map-user=1000", "--map-group=1000"];
const PEERS = ["bubblewrap", "sandbox-runtime"];
const cases = {
  command: { rounds: 7, metrics: { ms: "`true` in a repository, ms" } },
  largeTree: {
    rounds: 5,
    // Without namespaces, a command that could read a hidden file needs approval. bubblewrap has no patterns.
    without: ["no namespaces", "bubblewrap"],
    metrics: { ms: "the same in 200,000 files with 15 `hide` patterns, ms" },
  },
  firstCommand: {
    rounds: 3,
    cold: true,
    without: ["no namespaces", "bubblewrap"],
    metrics: { ms: "the first command there, ms" },
  },
  download: { rounds: 5, without: PEERS, metrics: { ms: "1 GB over TLS on loopback, through the proxy, ms" } },
  pacedDownload: { rounds: 3, without: PEERS, metrics: { ms: "100 MB from a server that sends 1 Gbit/s, ms" } },
  build: { rounds: 3, without: PEERS, metrics: { ms: "`cargo build` of a program with `regex`, ms" } },
  install: { rounds: 5, without: PEERS, metrics: { ms: "`npm install` of a tarball with 2,000 files, ms" } },
};

const top = scratchFolder("/var/tmp");
const shell = (script, cwd = top) =>
  execFileSync("bash", ["-ec", script], { cwd, stdio: ["ignore", "ignore", "pipe"] });
const wanted = chosen("CASES", Object.keys(cases));
shell(`git init -q small; git init -q large; cd small
  openssl req -x509 -newkey rsa:2048 -nodes -keyout ../key -out cert -subj /CN=localhost -addext subjectAltName=DNS:localhost`);
if (wanted.includes("largeTree") || wanted.includes("firstCommand")) {
  for (let folder = 0; folder < 10_000; folder++) {
    const path = join(top, "large", `p${folder % 100}`, `m${folder}`);
    mkdirSync(path, { recursive: true });
    for (let file = 0; file < 20; file++) writeFileSync(join(path, `f${file}.ts`), "");
    if (folder % 500 === 0) writeFileSync(join(path, "server.pem"), "");
  }
}
if (wanted.includes("build")) {
  shell(
    "cargo new -q app --vcs none; cd app; mkdir .cargo; cargo add -q regex; cargo vendor > .cargo/config.toml",
    join(top, "small"),
  );
}
shell(`mkdir -p package small/site; echo '{"name":"many","version":"1.0.0"}' > package/package.json; echo {} > small/site/package.json
  for i in $(seq 2000); do seq $i > package/$i.js; done; tar czf small/many.tgz package`);

const server = spawn(process.execPath, [join(import.meta.dirname, "server.mjs"), top], {
  stdio: ["pipe", "pipe", "inherit"],
});
process.env.BENCH_PORT = `${(await once(server.stdout, "data"))[0]}`.trim();
process.env.BENCH_FOLDER = top;
const command = (contender) => [
  ...AS_A_USER,
  ...(contender === "no namespaces" ? ["--keep-caps", "sh", "-c", FORBID_NAMESPACES, "sh"] : []),
  ...runner(import.meta.dirname)(contender),
];
await compare("the sandbox", ["tack", "tack-bun", "no namespaces", "unconfined", ...PEERS], command, cases);
server.stdin.end();
