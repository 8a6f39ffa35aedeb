import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { temporaryFolder } from "./support/processes.mjs";

const example = (name, ...args) =>
  spawnSync(process.execPath, [fileURLToPath(new URL(`../examples/${name}`, import.meta.url)), ...args], {
    encoding: "utf8",
  });

test("the survey counts a tree's source files, runs git, and says what it read", () => {
  const folder = temporaryFolder();
  for (const name of ["src/deep", "node_modules"]) mkdirSync(join(folder, name), { recursive: true });
  const files = {
    "a.rs": "1\n\n2\n",
    "src/deep/b c.rs": "1\n2\n3\n",
    "src/d.py": "1",
    "node_modules/e.js": "1",
    "f.png": "1",
  };
  for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content);
  const commit = "git init -q && git -c user.name=Test -c user.email=test@example.com commit --allow-empty -m Begin";
  spawnSync("sh", ["-c", commit], { cwd: folder });
  const { stdout, status } = example("survey.mjs", folder);
  assert.match(stdout, /1 commits, the latest: Begin/);
  assert.match(stdout, /3 source files, 6 lines[^]*\.rs +2 files +5 lines[^]*read 12 bytes and returned \d+/);
  assert.equal(status, 0);
});

test("the survey of a missing folder fails and names it", () => {
  const { stderr, status } = example("survey.mjs", join(temporaryFolder(), "absent"));
  assert.match(stderr, /Cannot survey .*absent/);
  assert.equal(status, 1);
});
