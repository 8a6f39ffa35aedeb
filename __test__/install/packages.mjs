// npm run test:install: installs the built package as users do. It needs an npm registry, and builds once more from git.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { chmodSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { before, test } from "node:test";
import { promisify } from "node:util";
import { installOpencode, root } from "../../scripts/setup.mjs";
import { VERSIONS } from "../opencode/support/api.mjs";
import { startOpencode, write } from "../opencode/support/opencode.mjs";
import { cell, printed } from "../opencode/support/suite.mjs";
import { temporaryFolder } from "../support/processes.mjs";
import { startRegistry } from "./registry.mjs";

const run = async (cwd, program, args, env) =>
  (await promisify(execFile)(program, args, { cwd, env: { ...process.env, ...env }, maxBuffer: Infinity })).stdout;

const SCRIPT = `text((await tools.exec_command({ cmd: "echo 21" })).output * 2)`;
const PROGRAM = `
  const box = new Toolbox({ workspace: ".", sandbox: "full-access", stateDir: "state" });
  box.run(${JSON.stringify(SCRIPT)}, { owner: "me" }).then(({ items, errorText }) => console.log(errorText ?? items[0].text));`;
const packed = temporaryFolder();
const tarballs = () => readdirSync(packed).map((name) => join(packed, name));

async function install(args, env) {
  const folder = temporaryFolder();
  write(join(folder, "package.json"), "{}");
  write(join(folder, "main.mjs"), `import { Toolbox } from "agent-tack";${PROGRAM}`);
  write(
    join(folder, "main.cjs"),
    `const { Toolbox } = require("agent-tack"); require("agent-tack/server").createPlugin("own");${PROGRAM}`,
  );
  await run(folder, "npm", ["install", "--no-audit", "--no-fund", ...args], env);
  return folder;
}

async function assertLoadsInOpencode(plugin, env) {
  for (const version of Object.keys(VERSIONS)) {
    const opencode = await startOpencode(version, { plugins: [{ path: plugin }], env });
    const results = await (await opencode.session()).run([cell(SCRIPT)]).finally(() => opencode.close());
    assert.deepEqual(results.map(printed), ["42"], opencode.log());
  }
}

async function assertWorks(folder) {
  for (const runtime of [process.execPath, "bun"])
    for (const file of ["main.mjs", "main.cjs"]) assert.equal(await run(folder, runtime, [file]), "42\n");
  const script = write(join(folder, "script.js"), SCRIPT);
  assert.equal(await run(folder, join(folder, "node_modules/.bin/agent-tack"), ["run", script, "--yes"]), "42\n");
  await assertLoadsInOpencode(join(folder, "node_modules/agent-tack"));
}

before(() => (installOpencode(), run(root, "npm", ["run", "pack", "--", packed])));

test("publint and attw find nothing wrong", async () => {
  for (const tarball of tarballs()) await run(root, "publint", ["run", tarball, "--strict"]);
  const main = tarballs().find((path) => /agent-tack-\d/.test(path));
  await run(root, "attw", [main, "--profile", "node16"]);
});

test("the tarballs work without install scripts, and a broken install says what to do", async () => {
  const folder = await install(["--ignore-scripts", ...tarballs()]);
  await assertWorks(folder);
  const binaries = join(
    folder,
    "node_modules",
    readdirSync(join(folder, "node_modules")).find((name) => name.startsWith("agent-tack-")),
  );
  const main = (...flags) => run(folder, process.execPath, [...flags, "main.cjs"]);

  chmodSync(join(binaries, "keeper"), 0o644);
  assert.match(await main(), /keeper: Permission denied.*Install agent-tack again/);
  rmSync(join(binaries, "cell-worker"));
  assert.match(await main(), /cell-worker: No such file.*Install agent-tack again/);
  writeFileSync(
    join(
      binaries,
      readdirSync(binaries).find((name) => name.endsWith(".node")),
    ),
    "",
  );
  await assert.rejects(main(), /cannot load .*Install it again/s);
  rmSync(binaries, { recursive: true });
  await assert.rejects(main(), /lacks its package agent-tack-.*with optional dependencies/);
  const windows = write(join(folder, "windows.cjs"), `Object.defineProperty(process, "platform", { value: "win32" })`);
  await assert.rejects(main("--require", windows), /no binary for win32.*WSL/);
});

test("opencode installs it by its name alone", async () => {
  const registry = await startRegistry(tarballs());
  const env = {
    npm_config_offline: "false",
    npm_config_registry: registry.url,
    NODE_EXTRA_CA_CERTS: process.env.NODE_EXTRA_CA_CERTS,
  };
  await assertLoadsInOpencode("agent-tack", env).finally(registry.close);
});

test("an install from git builds it", async () => {
  // Sharing the build folder spares compiling every dependency again.
  await assertWorks(
    await install([`git+file://${root}`], { CARGO_TARGET_DIR: process.env.CARGO_TARGET_DIR ?? join(root, "target") }),
  );
});
