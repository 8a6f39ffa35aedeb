// A write keeps all that a file has besides its content, and loses nothing that another writer has done.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chmodSync, chownSync, closeSync, linkSync, openSync, statSync, symlinkSync, writeSync } from "node:fs";
import { join } from "node:path";
import { isLinux, startHost } from "../support/processes.mjs";
import { patch, readTree, workspaceTest, writeTree } from "../support/workspace.mjs";

const update = (...lines) => patch("*** Update File: f", ...lines);
const range = (count) => Array.from({ length: count }, (_, index) => index);
const python = (code, path) =>
  execFileSync("python3", ["-c", `import os, sys; path = sys.argv[1]; ${code}`, path], { encoding: "utf8" });

const WAYS_TO_WRITE = {
  "an update": (ws) => ws.applyPatch(update("-old", "+new")),
  "a delete and an add": (ws) => ws.applyPatch(patch("*** Delete File: f", "*** Add File: f", "+new")),
  "a move": (ws) => ws.applyPatch(update("*** Move to: sub/g", "-old", "+new")).then(() => "sub/g"),
  writeFile: (ws) => ws.writeFile("f", "new\n"),
};

for (const [way, write] of Object.entries(WAYS_TO_WRITE)) {
  const writeAndName = async (ws) => ((await write(ws)) === "sub/g" ? "sub/g" : "f");

  workspaceTest(
    `${way} keeps the mode, the owner and the extended attributes`,
    async ({ ws, folder }) => {
      writeTree(folder, { f: "old\n" });
      if (process.getuid() === 0) chownSync(join(folder, "f"), 1234, 1234);
      chmodSync(join(folder, "f"), 0o751);
      python("os.setxattr(path, 'user.tag', b'kept')", join(folder, "f"));
      const identity = (name) => ["mode", "uid", "gid"].map((key) => statSync(join(folder, name))[key]);
      const before = identity("f");
      const name = await writeAndName(ws);
      assert.deepEqual([readTree(folder), identity(name)], [{ [name]: "new\n" }, before]);
      assert.equal(python("print(os.getxattr(path, 'user.tag').decode())", join(folder, name)), "kept\n");
    },
    { skip: !isLinux },
  );

  workspaceTest(`${way} keeps a second hard link`, async ({ ws, folder }) => {
    writeTree(folder, { f: "old\n", "far/away/other": "" });
    linkSync(join(folder, "f"), join(folder, "far/away/link"));
    const name = await writeAndName(ws);
    assert.deepEqual(readTree(folder), { [name]: "new\n", "far/away/link": "new\n", "far/away/other": "" });
    assert.equal(statSync(join(folder, name)).nlink, 2);
  });
}

workspaceTest(
  "a hard link outside the sandbox keeps the old content, and the reply says so",
  async ({ ws, open, folder, outside }) => {
    writeTree(outside, { store: "old\n" });
    linkSync(join(outside, "store"), join(folder, "f"));
    assert.equal(await open({ sandbox: "full-access" }).applyPatch(update("-old", "+both")), "M f\n");
    assert.match(await ws.applyPatch(update("-both", "+new")), /^M f\n\[f had a hard link outside the sandbox/);
    assert.deepEqual([readTree(folder), readTree(outside)], [{ f: "new\n" }, { store: "both\n" }]);
  },
);

workspaceTest("the reply lists what has changed in the end", async ({ ws, folder }) => {
  writeTree(folder, { f: "1\n", g: "1\n" });
  const parts = [
    "Delete File: f",
    "Add File: f",
    "Add File: brief",
    "Delete File: brief",
    "Add File: h\n+1",
    "Update File: h\n-1",
  ];
  const moveAway = ["Update File: g\n*** Move to: moved\n 1", "Add File: g"];
  assert.equal(
    await ws.applyPatch(patch(...[...parts, ...moveAway].map((part) => `*** ${part}`))),
    "A h\nM f\nM moved\nM g\n",
  );
  assert.deepEqual(readTree(folder), { f: "", h: "", moved: "1\n", g: "" });
});

workspaceTest("a patch that would lose a link or an edit is refused", async ({ ws, folder }) => {
  writeTree(folder, { f: "a\nb\n" });
  linkSync(join(folder, "f"), join(folder, "hard"));
  symlinkSync("f", join(folder, "soft"));
  const before = readTree(folder);
  await assert.rejects(
    ws.applyPatch(update("-a", "*** Update File: hard", "-b")),
    /hard link to another file of this patch/,
  );
  await assert.rejects(ws.applyPatch(patch("*** Update File: soft", "*** Move to: g", "-a")), /it is a link/);
  await ws.applyPatch(
    patch("*** Delete File: soft", "*** Add File: soft", "+a", "*** Update File: ./soft", "-a", "+c"),
  );
  before.soft = "c\n";
  await assert.rejects(ws.applyPatch(update("-a", "*** Add File: x", "*** Add File: x/y")), /Nothing was changed/);
  assert.deepEqual(readTree(folder), before);
});

workspaceTest("a reader does not keep a linked file from being patched", async ({ ws, folder }) => {
  writeTree(folder, { f: "old\n" });
  linkSync(join(folder, "f"), join(folder, "link"));
  const reader = openSync(join(folder, "f"), "r");
  await ws.applyPatch(update("-old", "+new")).finally(() => closeSync(reader));
  assert.deepEqual(readTree(folder), { f: "new\n", link: "new\n" });
});

/** Patches its own lines in turn, and prints the numbers of those that succeeded. */
async function patchOwnLines({ Workspace }, environment, name, count) {
  const ws = new Workspace({ environments: [environment] });
  const applied = [];
  for (let line = 0; line < count; line++) {
    const text = `*** Begin Patch\n*** Update File: f\n-${name} ${line}\n+${name} ${line} done\n*** End Patch`;
    await ws.applyPatch(text).then(
      () => applied.push(line),
      (error) => error.code === "patch_failed" || console.error(error),
    );
  }
  await ws.close();
  console.log(JSON.stringify(applied));
}

for (const linked of [false, true]) {
  workspaceTest(
    `of two processes' patches to ${linked ? "a linked" : "one"} file, every success is on the disk`,
    async ({ folder, host }) => {
      const count = host ? 12 : 100;
      const content = (done) =>
        ["a", "b"]
          .flatMap((name, index) =>
            range(count).map((line) => `${name} ${line}${done[index].includes(line) ? " done" : ""}\n`),
          )
          .join("");
      writeTree(folder, { f: content([[], []]) });
      if (linked) linkSync(join(folder, "f"), join(folder, "link"));
      const writers = ["a", "b"].map((name) =>
        startHost(patchOwnLines, { args: [{ id: "here", cwd: folder, ssh: host?.ssh }, name, count] }),
      );
      const done = await Promise.all(writers.map(async (writer) => JSON.parse(await writer.line())));
      await Promise.all(writers.map((writer) => writer.exited));
      assert.deepEqual(readTree(folder), { f: content(done), ...(linked && { link: content(done) }) });
      assert.ok(done.flat().length > 1.8 * count);
    },
  );
}

workspaceTest(
  "what another program appends between a patch's read and its write is kept",
  async ({ ws, folder }) => {
    const append = async (_, path) => {
      const { appendFileSync } = await import("node:fs");
      console.log("started");
      for (let line = 0; line < 400; line++) {
        appendFileSync(path, `appended ${line}\n`);
        await new Promise((resolve) => setTimeout(resolve, line % 5));
      }
    };
    writeTree(folder, { f: "count 0\n" });
    const appender = startHost(append, { args: [join(folder, "f")] });
    await appender.line();
    let count = 0;
    while (appender.child.exitCode === null) {
      await ws.applyPatch(update(`-count ${count}`, `+count ${count + 1}`)).then(
        () => count++,
        (error) => assert.match(error.message, /another program keeps changing it/),
      );
    }
    assert.deepEqual(readTree(folder), {
      f: `count ${count}\n${range(400)
        .map((line) => `appended ${line}\n`)
        .join("")}`,
    });
    assert.ok(count > 0);
  },
  { places: ["local"], skip: !isLinux },
);

workspaceTest(
  "a file that another program has open for writing is not replaced under it",
  async ({ ws, folder }) => {
    writeTree(folder, { f: "old\n" });
    const log = openSync(join(folder, "f"), "a");
    await assert.rejects(ws.applyPatch(update("-old", "+new")), { code: "patch_failed", message: /has it open/ });
    writeSync(log, "logged\n");
    closeSync(log);
    await ws.applyPatch(update("-old", "+new"));
    assert.deepEqual(readTree(folder), { f: "new\nlogged\n" });
  },
  { places: ["local"], skip: !isLinux },
);
