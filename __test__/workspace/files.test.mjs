import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { chmodSync, linkSync, mkdirSync, readFileSync, statSync, symlinkSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { readTree, workspaceTest, writeTree } from "../support/workspace.mjs";

const DENIED = { code: "permission_denied" };

workspaceTest("files are written, read and removed byte for byte, whatever their names", async ({ ws, folder }) => {
  for (const [name, bytes] of [
    ["new/deep/a", randomBytes(3_000_001)],
    ['it\'s "$HOME" `a`\n*汉', Buffer.from("\0\xff")],
    ["-empty", Buffer.alloc(0)],
  ]) {
    await ws.writeFile(name, bytes);
    assert.ok(bytes.equals(readFileSync(join(folder, name))) && bytes.equals(await ws.readFile(join(folder, name))));
    await ws.remove(name);
  }
  assert.deepEqual(readTree(folder), { "new/deep/": "" });
  await assert.rejects(ws.readFile("new/a"), { code: "not_found", message: /^new\/a: / });
});

workspaceTest("folders are made and listed, and paths described and resolved", async ({ ws, folder }) => {
  for (let twice = 0; twice < 2; twice++) await ws.createDirectory("b/c");
  await ws.writeFile("a", "text");
  chmodSync(join(folder, "a"), 0o751);
  await ws.writeFile("a", "longer");
  symlinkSync("b/c", join(folder, "link"));
  const kinds = [
    ["a", "file"],
    ["b", "directory"],
    ["link", "symlink"],
  ];
  assert.deepEqual(
    await ws.readDirectory("."),
    kinds.map(([name, kind]) => ({ name, kind })),
  );
  const { modifiedMs, ...metadata } = await ws.metadata("a");
  assert.deepEqual(
    [metadata, Math.floor(modifiedMs / 1000)],
    [{ kind: "file", size: 6, mode: 0o751 }, Math.floor(statSync(join(folder, "a")).mtimeMs / 1000)],
  );
  assert.deepEqual(
    [(await ws.metadata("link")).kind, await ws.canonicalize("link/..")],
    ["symlink", join(folder, "b")],
  );
});

workspaceTest("what is not a plain file of a readable size is refused, and blocks nothing", async ({ ws, folder }) => {
  writeTree(folder, { huge: "", "folder/a": "" });
  truncateSync(join(folder, "huge"), (512 << 20) + 1);
  execFileSync("mkfifo", [join(folder, "pipe")]);
  symlinkSync("loop", join(folder, "loop"));
  for (const [path, message] of [
    ["huge", /512 MiB/],
    ["folder", /directory/],
    ["pipe", /regular/],
    ["loop", /links/],
    ["", /empty/],
    ["a\0b", /NUL/],
  ]) {
    await assert.rejects(ws.readFile(path), { message });
  }
  await assert.rejects(ws.writeFile("folder", ""), { message: /directory/ });
});

workspaceTest("a call's own sandbox decides what it may read and write", async ({ ws, folder, outside }) => {
  writeTree(folder, { "r/a": "1", "w/a": "2", "r-other/a": "3" });
  writeTree(outside, { a: "4" });
  const options = { sandbox: { readableRoots: ["r", outside], writableRoots: ["w"] } };
  for (const [path, text] of [
    ["r/a", "1"],
    ["w/a", "2"],
    ["../outside/a", "4"],
  ])
    assert.equal(`${await ws.readFile(path, options)}`, text);
  await ws.writeFile("w/b", "", options);
  await assert.rejects(ws.readFile("r-other/a", options), {
    ...DENIED,
    message: /r-other\/a .* outside the sandbox's readable roots/,
  });
  await assert.rejects(ws.writeFile("r/a", "", options), {
    ...DENIED,
    message: /outside the sandbox's writable roots/,
  });
  await assert.rejects(ws.writeFile("w/a", "", { sandbox: "read-only" }), { ...DENIED, message: /read-only/ });
});

workspaceTest("links and .. never lead out", async ({ ws, folder, outside }) => {
  writeTree(outside, { secret: "s", "inner/a": "a" });
  symlinkSync(join(outside, "inner"), join(folder, "link"));
  symlinkSync(join(outside, "new"), join(folder, "dangling"));
  linkSync(join(outside, "secret"), join(folder, "hard"));
  for (const path of ["link/../secret", "link/a", "../outside/secret", join(outside, "secret"), "dangling"]) {
    await assert.rejects(ws.readFile(path), DENIED);
    await assert.rejects(ws.writeFile(path, "x"), DENIED);
    if (path !== "dangling") await assert.rejects(ws.copy("hard", path), DENIED);
  }
  for (const call of [
    () => ws.readDirectory("link"),
    () => ws.remove("link/a"),
    () => ws.createDirectory("link/b"),
    () => ws.grep("a", { path: "link" }),
  ]) {
    await assert.rejects(call, DENIED);
  }
  await assert.rejects(ws.writeFile("missing/../link/b", "x"), { code: "not_found" });
  await ws.writeFile("hard", "x");
  assert.deepEqual(readTree(outside), { secret: "s", "inner/a": "a" });
});

workspaceTest(
  "nothing leaks while a folder is being swapped for a link",
  async ({ ws, folder, outside }) => {
    writeTree(folder, { "d/a": "inside" });
    writeTree(outside, { a: "secret" });
    const swap = `import os, time
os.symlink("../outside", "link"); end = time.time() + 20; print(flush=True)
while time.time() < end:
    for pair in [("d", "real"), ("link", "d"), ("d", "link"), ("real", "d")]:
        try: os.rename(*pair)
        except OSError: pass`;
    const swapper = spawn("python3", ["-c", swap], { cwd: folder });
    await once(swapper.stdout, "data");
    const seen = new Set();
    for (let round = 0; round < 3000; round++) {
      seen.add(await ws.readFile("d/a").then(String, () => "refused"));
      await ws.remove("d/a-copy").catch(() => ws.copy("d/a", "d/a-copy").catch(() => {}));
    }
    swapper.kill();
    await once(swapper, "exit");
    assert.deepEqual([seen.has("secret"), seen.has("refused"), readTree(outside)], [false, true, { a: "secret" }]);
  },
  { places: ["local"] },
);

workspaceTest(
  "removing takes links, not their targets, and full folders only when told to",
  async ({ ws, folder, outside }) => {
    writeTree(outside, { kept: "k" });
    writeTree(folder, { "full/deep/a": "" });
    mkdirSync(join(folder, "empty"));
    for (const link of ["link", "full/link"]) symlinkSync(outside, join(folder, link));
    await assert.rejects(ws.remove("full"), { message: /recursive/ });
    await assert.rejects(ws.remove("missing"), { code: "not_found" });
    await assert.rejects(ws.remove(".", { recursive: true }), { message: /own folder/ });
    await Promise.all([
      ws.remove("missing", { force: true }),
      ws.remove("empty"),
      ws.remove("link", { recursive: true }),
      ws.remove("full", { recursive: true }),
    ]);
    assert.deepEqual([readTree(folder), readTree(outside)], [{}, { kept: "k" }]);
  },
);

workspaceTest("copying keeps links as links and modes as they are", async ({ ws, folder }) => {
  writeTree(folder, { "a/deep/run": "x" });
  chmodSync(join(folder, "a/deep/run"), 0o755);
  chmodSync(join(folder, "a/deep"), 0o700);
  symlinkSync("../../outside", join(folder, "a/link"));
  await assert.rejects(ws.copy("a", "b"), { message: /recursive/ });
  await assert.rejects(ws.copy("a", "a/deep/b", { recursive: true }), { message: /into itself/ });
  await ws.copy("a", "b", { recursive: true });
  for (let twice = 0; twice < 2; twice++) await ws.copy("a/link", "c");
  const link = "-> ../../outside";
  assert.deepEqual(readTree(folder), { "a/deep/run": "x", "a/link": link, "b/deep/run": "x", "b/link": link, c: link });
  assert.deepEqual(
    ["b/deep", "b/deep/run"].map((path) => statSync(join(folder, path)).mode & 0o777),
    [0o700, 0o755],
  );
});

const PROJECT = {
  ".gitignore": "*.log\n/build/\n!keep.log\n",
  ".git/config": "needle",
  ".git/info/exclude": "private",
  ".hidden.ts": "",
  "a.log": "needle",
  "keep.log": "needle",
  private: "needle",
  "build/a.ts": "needle",
  "src/.gitignore": "generated.ts",
  "src/generated.ts": "needle",
  "src/b.log": "needle",
  "src/build/b.ts": "one\r\nNeedle two\r\n",
  "src/c.bin": "\0needle",
};

workspaceTest(
  "glob honours .gitignore, also from a subfolder, and follows no link",
  async ({ ws, folder, outside }) => {
    writeTree(folder, PROJECT);
    writeTree(outside, { "secret.ts": "needle" });
    symlinkSync(outside, join(folder, "link"));
    const glob = async (pattern, options) => (await ws.glob(pattern, options)).paths;
    assert.deepEqual(await glob("*.ts"), [".hidden.ts", "src/build/b.ts"]);
    assert.deepEqual(await glob("!*.ts", { path: "src" }), ["src/.gitignore", "src/c.bin"]);
    for (const pattern of ["/src/*.bin", `${folder}/src/*.bin`]) assert.deepEqual(await glob(pattern), ["src/c.bin"]);
    assert.deepEqual(await glob("src/*.{bin,log}"), ["src/c.bin"]);
    assert.deepEqual(await glob("**/*", { path: "src" }), ["src/.gitignore", "src/build/b.ts", "src/c.bin"]);
    const { paths, truncated } = await ws.glob("*", { limit: 2 });
    assert.deepEqual([paths.length, truncated], [2, true]);
    await assert.rejects(ws.glob("["), { code: "invalid_arguments" });
  },
);

workspaceTest("grep finds lines in the files that glob finds, but not in binary ones", async ({ ws, folder }) => {
  writeTree(folder, { ...PROJECT, long: `${"x".repeat(99_999)}pin${"x".repeat(99_999)}` });
  const grep = async (pattern, options) =>
    (await ws.grep(pattern, options)).matches.map(({ path, line, text }) => `${path}:${line}:${text}`);
  assert.deepEqual(await grep("needle", { ignoreCase: true }), ["keep.log:1:needle", "src/build/b.ts:2:Needle two"]);
  assert.deepEqual(await grep("^\\w+$", { include: "*.ts" }), ["src/build/b.ts:1:one"]);
  assert.deepEqual(await grep("needle", { path: "a.log" }), ["a.log:1:needle"]);
  assert.match((await grep("pin"))[0], /^long:1:x{1000}pinx{997}$/);
  assert.equal((await ws.grep("e", { limit: 1 })).truncated, true);
  await assert.rejects(ws.grep("("), { code: "invalid_arguments" });
  await assert.rejects(ws.grep("a", { path: "missing" }), { code: "not_found" });
});
