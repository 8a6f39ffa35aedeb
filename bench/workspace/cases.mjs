// Runs in one contender's process: cases.mjs CONTENDER
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { ExecSessions, Workspace } from "../../index.js";
import { repeat, serve, time } from "../measure.mjs";

const isProgram = process.argv[2] === "program";
const { BENCH_FOLDER: folder, BENCH_TREE: tree } = process.env;
const ssh = JSON.parse(process.env.BENCH_SSH);
const run = (program, args, cwd) => promisify(execFile)(program, args, { cwd, maxBuffer: 1e9 });
const ws = new Workspace({
  cwd: folder,
  sandbox: "full-access",
  environments: [
    { id: "tree", cwd: tree },
    { id: "far", cwd: folder, ssh },
  ],
});
const exec = new ExecSessions({ workspace: ws, stateDir: folder });

/** The lines repeat, which is the worst case for a simple search. */
const patching = (lastLine) => async () => {
  const timeFor = (lines) => {
    writeFileSync(join(folder, "f"), `${"    return value;\n".repeat(lines)}end\n`);
    const patch = `*** Begin Patch\n*** Update File: f\n${"     return value;\n".repeat(200)}-${lastLine}\n+new\n*** End Patch`;
    return time(() => ws.applyPatch(patch).catch((error) => lastLine === "end" && Promise.reject(error)));
  };
  return { small: await timeFor(1e5), large: await timeFor(1e6) };
};

const grepping = (pattern) => async () => {
  const rg = [
    "--no-config",
    "--hidden",
    "--no-require-git",
    "--no-ignore-dot",
    "--no-ignore-global",
    "--no-ignore-parent",
    "-n",
    pattern,
    ".",
  ];
  let answer;
  const ms = await time(async () => {
    if (isProgram) answer = (await run("rg", rg, tree)).stdout.split("\n").length - 1;
    else answer = (await ws.grep(pattern, { environmentId: "tree", limit: Infinity })).matches.length;
  });
  return { ms, answer };
};

async function sharedSsh() {
  const args = [...ssh.args, "-S", join(folder, `control-${process.pid}`), ssh.host];
  // It ends with its input, and so with this process.
  await once(spawn("ssh", ["-M", ...args, "echo; cat"], { stdio: ["pipe", "pipe", "ignore"] }).stdout, "data");
  return () => run("ssh", [...args, "bash -c true"]);
}
let remoteCommand;

await serve({
  patch: patching("end"),
  miss: patching("absent"),
  grepRare: grepping("PR_SET_CHILD_SUBREAPER"),
  grepCommon: grepping("fn \\w+_mut\\("),
  async remote() {
    remoteCommand ??= isProgram ? await sharedSsh() : () => exec.execCommand({ cmd: "true", environmentId: "far" });
    return { ms: await repeat(20, 1000, () => time(remoteCommand)) };
  },
});
