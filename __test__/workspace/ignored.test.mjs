// What a search passes over, and what it finds even so.
import assert from "node:assert/strict";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { startHost } from "../support/processes.mjs";
import { workspaceTest, writeTree } from "../support/workspace.mjs";

workspaceTest("a path that is named exactly is found, though git ignores it", async ({ ws, folder, outside }) => {
  const files = ["dist/out.js", "dist/deep/more.js", "dist/x.log", ".env", "src/.env", "app/[id].ts", "a.js"];
  writeTree(folder, {
    ".gitignore": "dist/\n.env\n*.log\n",
    ...Object.fromEntries(files.map((file) => [file, "needle"])),
  });
  writeTree(outside, { secret: "needle" });
  symlinkSync(outside, join(folder, "link"));
  for (const [pattern, paths] of [
    ["dist/out.js", ["dist/out.js"]],
    ["./dist/x.log", ["dist/x.log"]],
    [join(folder, "dist/out.js"), ["dist/out.js"]],
    ["dist/**", ["dist/deep/more.js", "dist/out.js"]],
    [".env", [".env"]],
    ["app/[id].ts", ["app/[id].ts"]],
    ["**/*.js", ["a.js"]],
    ["link/secret", []],
    ["../outside/secret", []],
  ]) {
    assert.deepEqual((await ws.glob(pattern)).paths, paths, pattern);
    assert.deepEqual(
      (await ws.grep("needle", { include: pattern })).matches.map(({ path }) => path),
      paths,
      pattern,
    );
  }
});

workspaceTest(
  "the user's global excludes count, wherever git finds them",
  async ({ folder, outside }) => {
    writeTree(folder, {
      ".git/HEAD": "",
      ".gitignore": "!kept.a\n",
      "x.a": "",
      "kept.a": "",
      "x.b": "",
      "sub/x.a": "",
      "sub/x.b": "",
    });
    const list = async ({ Workspace }, cwd) => {
      const ws = new Workspace({ cwd });
      console.log(`${(await ws.glob("*.?")).paths} ${(await ws.glob("*.?", { path: "sub" })).paths}`);
    };
    const listed = () =>
      startHost(list, { args: [folder], env: { HOME: outside, XDG_CONFIG_HOME: "", GIT_CONFIG_GLOBAL: "" } }).line();
    writeTree(outside, { ".config/git/ignore": "*.a\n" });
    assert.equal(await listed(), "kept.a,sub/x.b,x.b sub/x.b");
    writeTree(outside, {
      "dotfiles/git": "[include]\n path = more\n",
      more: '[Core]\n\texcludesFile = "~/my ignore" # mine\n',
      "my ignore": "*.b\n",
    });
    symlinkSync("dotfiles/git", join(outside, ".gitconfig"));
    assert.equal(await listed(), "kept.a,sub/x.a,x.a sub/x.a");
  },
  { places: ["local"] },
);
