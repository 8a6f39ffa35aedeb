// A real file system that ignores letter case and Unicode normalisation, through FUSE.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { temporaryFolder } from "./processes.mjs";

/** The system's own Python, which is the one that has the system's packages. */
const PYTHON = "/usr/bin/python3";

/** For a test's `skip` option. */
export const noFuse =
  spawnSync(PYTHON, ["-c", "import fusepy; open('/dev/fuse', 'r+b', buffering=0)"]).status !== 0 &&
  "this needs /dev/fuse and python3-fusepy";

/** Mounts it on an empty folder, and returns the function that unmounts it. */
export async function mountFolding(folder) {
  const script = fileURLToPath(new URL("folding_fs.py", import.meta.url));
  const server = spawn(PYTHON, [script, temporaryFolder(), folder], { stdio: ["pipe", "pipe", "inherit"] });
  await once(server.stdout, "data");
  return () => (server.stdin.end(), once(server, "exit"));
}
