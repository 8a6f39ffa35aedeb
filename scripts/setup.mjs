// What the build and the tests share. It imports no package, because it is what installs them.
import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, statSync } from "node:fs";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";

export const root = fileURLToPath(new URL("..", import.meta.url));
const QUIET = ["--no-audit", "--no-fund", "--loglevel=error"];
process.env.PATH = join(root, "node_modules", ".bin") + delimiter + process.env.PATH;

/**
 * Runs a program, and ends this process if it fails.
 * @param {string} program
 * @param {string[]} args
 * @param {string} [cwd]
 * @param {Record<string, string>} [variables]
 */
export function run(program, args, cwd = root, variables = {}) {
  const { status, error } = spawnSync(program, args, { cwd, env: { ...process.env, ...variables }, stdio: "inherit" });
  if (error) console.error(`Cannot run ${program}: ${error.message}`);
  if (status !== 0) process.exit(status ?? 1);
}

/**
 * Installs a folder's packages, unless they are newer than its lock file.
 * @param {string} folder
 */
export function install(folder) {
  const installed = join(folder, "node_modules", ".package-lock.json");
  if (existsSync(installed) && statSync(installed).mtimeMs >= statSync(join(folder, "package-lock.json")).mtimeMs)
    return;
  run("npm", ["ci", "--include=dev", ...QUIET], folder, { AGENT_TACK_INSTALLING: "1" });
}

/** Both versions are pinned. There is no lock file, because `npm ci` refuses one for opencode 2's optional packages. */
export function installOpencode() {
  const flags = ["--no-package-lock", "--ignore-scripts", "--no-bin-links", "--include=dev", "--prefer-offline"];
  run("npm", ["install", ...flags, ...QUIET], join(root, "__test__", "opencode"));
}

/**
 * The test files whose paths within __test__ are wanted. With none, a runner would search the whole project, so that fails.
 * @param {(path: string) => boolean} isWanted
 */
export function testFiles(isWanted) {
  const files = readdirSync(join(root, "__test__"), { recursive: true, encoding: "utf8" })
    .filter((path) => path.endsWith(".test.mjs") && !path.includes("node_modules") && isWanted(path))
    .map((path) => `./__test__/${path}`);
  if (files.length > 0) return files;
  console.error("No test file has such a path. Give one within __test__, such as cells or exec/polled.");
  return process.exit(2);
}

/** The target that `napi build` passes to cargo. Passing the same one shares its compiled dependencies. */
export function hostTarget() {
  const { stdout } = spawnSync("rustc", ["--print", "host-tuple"], { encoding: "utf8" });
  if (stdout) return stdout.trim();
  console.error("Cannot run rustc. Install Rust 1.93 or later: https://rustup.rs");
  return process.exit(1);
}
