import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { chmodSync, cpSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { isLinux, runScript, temporaryFolder } from "../support/processes.mjs";

const root = fileURLToPath(new URL("../..", import.meta.url));

function openFolder() {
  const folder = temporaryFolder();
  chmodSync(folder, 0o777);
  return folder;
}

/** The host may drop to another user, who has to be able to run the programs. */
function copyOfPackage() {
  const folder = openFolder();
  for (const file of readdirSync(root).filter((name) => /^(index\.js|keeper|cell-worker|.*\.node)$/.test(name)))
    cpSync(join(root, file), join(folder, file));
  return folder;
}

const ownMounts = ["unshare", "--map-root-user", "--mount"];
const canMount = isLinux && spawnSync(ownMounts[0], [...ownMounts.slice(1), "true"]).status === 0;

for (const [scarce, wrapper, skip] of [
  ["descriptors", ["sh", "-c", 'ulimit -n 200; exec "$@"', "sh"], !isLinux],
  ["processes", [], !isLinux],
  [
    "disk",
    [...ownMounts, "sh", "-c", 'mount -t tmpfs -o size=16m none "$PWD" && cd "$PWD" && exec "$@"', "sh"],
    !canMount,
  ],
]) {
  test(
    `out of ${scarce}, calls fail with that cause, and work again afterwards`,
    { skip, timeout: 120_000 },
    async () => {
      const args = [scarce, copyOfPackage()];
      assert.deepEqual(
        await runScript(new URL("scarcity.mjs", import.meta.url), args, { cwd: openFolder(), wrapper }),
        { code: 0, said: "" },
      );
    },
  );
}
