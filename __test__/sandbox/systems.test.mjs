// Runs the other files of this folder again as an ordinary user, on systems that allow more and less.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { hasView } from "../support/confinement.mjs";
import { runScript } from "../support/processes.mjs";

const AS_A_USER = ["unshare", "--user", "--map-user=1000", "--map-group=1000"];
const FORBID_NAMESPACES =
  'echo 0 > /proc/sys/user/max_user_namespaces; exec setpriv --inh-caps=-all --ambient-caps=-all "$@"';
const asInDocker = fileURLToPath(new URL("../support/as_in_docker.py", import.meta.url));

const SYSTEMS = {
  "with user namespaces": { wrapper: AS_A_USER, files: /./, view: true },
  "without user namespaces": {
    wrapper: [...AS_A_USER, "--keep-caps", "sh", "-c", FORBID_NAMESPACES, "sh"],
    files: /./,
  },
  "under a filter like Docker's": { wrapper: [...AS_A_USER, "/usr/bin/python3", asInDocker], files: /network/ },
};

// Bun's test runner is not started by running a file, and the system matters here, not the runtime.
const skip =
  !hasView || !!process.versions.bun || spawnSync(AS_A_USER[0], [...AS_A_USER.slice(1), "true"]).status !== 0;
const names = readdirSync(new URL(".", import.meta.url)).filter((name) => !name.startsWith("systems"));

for (const [system, { wrapper, files, view = false }] of Object.entries(SYSTEMS)) {
  test(`the sandbox of an ordinary user ${system}`, { skip, timeout: 400_000 }, async () => {
    const behind = ["env", "-u", "NODE_TEST_CONTEXT", `EXPECT_VIEW=${view}`, ...wrapper];
    for (const name of names.filter((it) => files.test(it))) {
      const { code, said } = await runScript(new URL(name, import.meta.url), [], { wrapper: behind });
      assert.equal(code, 0, said);
    }
  });
}
