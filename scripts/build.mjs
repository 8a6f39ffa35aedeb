// Builds the addon and its executables, with V8 unless its library cannot be had.
import { spawn } from "node:child_process";
import { once } from "node:events";
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  readFileSync,
  readdirSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { createRequire } from "node:module";
import { join, relative, resolve } from "node:path";
import { hostTarget, install, root, run } from "./setup.mjs";

const targetFolder = resolve(root, process.env.CARGO_TARGET_DIR ?? "target");
// A failed download takes most of a minute to give up, so it is not tried again for a day with the same settings.
const noV8Marker = join(targetFolder, "v8-unavailable");
const v8Settings = JSON.stringify(Object.entries(process.env).filter(([name]) => name.startsWith("RUSTY_V8_")));
const DAY_MS = 24 * 60 * 60 * 1000;

function v8IsKnownMissing() {
  if (!existsSync(noV8Marker) || existsSync(process.env.RUSTY_V8_ARCHIVE ?? "")) return false;
  return readFileSync(noV8Marker, "utf8") === v8Settings && Date.now() - statSync(noV8Marker).mtimeMs < DAY_MS;
}

/**
 * Shows cargo's progress as it comes, and returns the rest of what a failed build said.
 * @param {string[]} features
 */
async function napiBuild(features) {
  const args = ["build", "--platform", "--no-js", "--release", ...features, "--", "--locked"];
  const child = spawn("napi", args, { cwd: root, stdio: ["ignore", "inherit", "pipe"] });
  let said = "";
  child.stderr.setEncoding("utf8").on("data", (/** @type {string} */ text) => {
    said += text;
    if (!said.includes("failed to run custom build command for `v8")) process.stderr.write(text);
  });
  const [code] = await once(child, "close");
  return { built: code === 0, said };
}

/** Returns whether the build is done. Only the lack of V8's library leaves it undone without ending the process. */
async function buildWithV8() {
  if (v8IsKnownMissing()) return false;
  rmSync(noV8Marker, { force: true });
  const { built, said } = await napiBuild(["--features", "v8"]);
  if (built) return true;
  if (!said.includes("failed to run custom build command for `v8")) process.exit(1);
  mkdirSync(targetFolder, { recursive: true });
  writeFileSync(noV8Marker, v8Settings);
  return false;
}

/** napi has written the addon's own types to index.d.ts. The addon can list those of the core. */
async function addCoreTypes() {
  const addon = readdirSync(root).find(
    (name) => name.endsWith(".node") && name.includes(`${process.platform}-${process.arch}`),
  );
  const declarations = createRequire(import.meta.url)(join(root, `${addon}`)).coreDeclarations();
  const { format } = await import("prettier");
  const oneLineComments = declarations.replaceAll(/\/\*\*\n \* (.*)\n \*\//g, "/** $1 */");
  const core = await format(oneLineComments, { parser: "typescript", printWidth: 120 });
  const path = join(root, "index.d.ts");
  writeFileSync(path, `${readFileSync(path, "utf8").replaceAll("Promise<undefined>", "Promise<void>")}\n${core}`);
}

// The `npm ci` of an outer build is running `prepare`.
if (process.env.AGENT_TACK_INSTALLING) process.exit(0);
const release = join(targetFolder, hostTarget(), "release");
install(root);
if (!(await buildWithV8())) {
  console.error(
    `V8's library cannot be had, so this build has only QuickJS (to retry, delete ${relative(root, noV8Marker)}).`,
  );
  if (!(await napiBuild([])).built) process.exit(1);
}
for (const program of ["cell-worker", "keeper"]) {
  // A running executable cannot be written to, but it can be replaced.
  copyFileSync(join(release, program), join(root, `${program}.new`));
  renameSync(join(root, `${program}.new`), join(root, program));
}
await addCoreTypes();
run("tsc", ["--project", "adapters"]);
