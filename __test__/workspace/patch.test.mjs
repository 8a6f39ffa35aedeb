import assert from "node:assert/strict";
import { chmodSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { startHost } from "../support/processes.mjs";
import { patch, readTree, workspaceTest, writeTree } from "../support/workspace.mjs";

const LOCAL = { places: ["local"] };
const update = (...lines) => patch("*** Update File: f", ...lines);

workspaceTest(
  "a patch adds, updates, moves and deletes, keeps modes, and lists what it did",
  async ({ ws, folder }) => {
    writeTree(folder, { gone: "", run: "a\n", old: "1\n", target: "x\n" });
    symlinkSync("target", join(folder, "link"));
    for (const name of ["run", "old"]) chmodSync(join(folder, name), 0o750);
    const text = patch(
      "*** Delete File: gone",
      `*** Update File: ${join(folder, "run")}`,
      "-a",
      "+b",
      "*** Add File: new/it's $a",
      "+one",
      "+",
      "*** Update File: old",
      "*** Move to: sub/moved",
      "@@",
      "-1",
      "+2",
      "*** Update File: link",
      "-x",
      "+y",
    );
    assert.equal(await ws.applyPatch(text), `A new/it's $a\nM ${join(folder, "run")}\nM sub/moved\nM link\nD gone\n`);
    assert.deepEqual(readTree(folder), {
      run: "b\n",
      "new/it's $a": "one\n\n",
      "sub/moved": "2\n",
      link: "-> target",
      target: "y\n",
    });
    assert.deepEqual(
      ["run", "sub/moved"].map((name) => statSync(join(folder, name)).mode & 0o777),
      [0o750, 0o750],
    );
  },
);

// Latin-1 on both sides, so that each character here is one byte.
const BOM = "\xef\xbb\xbf";
for (const [name, before, text, after] of [
  [
    "whitespace around the patch and its headers is ignored",
    "a\n",
    "\n  *** Begin Patch \n  *** Update File:  f \n-a\n+b\n *** End Patch \n\n",
    "b\n",
  ],
  ...["EOF", "'EOF'", '"EOF"'].map((word) => [
    `a <<${word} wrapper is ignored`,
    "a\n",
    `<<${word}\n${update("-a", "+b")}\nEOF\n`,
    "b\n",
  ]),
  ["an empty line is empty context", "a\n\nb\n", update(" a", "", "-b", "+c"), "a\n\nc\n"],
  ["chunks match in order", "x\nx\n", update("-x", "+1", "@@", "-x", "+2"), "1\n2\n"],
  ["an anchor moves the cursor past it", "x\n  def b():\nx\n", update("@@ def b():", "-x", "+y"), "x\n  def b():\ny\n"],
  ["End of File matches at the end", "x\nx\n", update("-x", "+y", "*** End of File"), "x\ny\n"],
  ["an exact match beats an earlier loose one", " a\na \na\n", update("-a", "+b"), " a\na \nb\n"],
  ["trailing whitespace is ignored before leading", " a\na \n", update("-a", "+b"), " a\nb\n"],
  ["loosely matched context keeps its bytes", "\ta \nb\n", update(" a", "-b", "+c"), "\ta \nc\n"],
  [
    "typographic punctuation matches plain",
    Buffer.from("“a” – b\u00a0’\n").toString("latin1"),
    update('-"a" - b \'', "+c"),
    "c\n",
  ],
  ["a block that ends in an empty line is retried without it", "a\n", update("-a", "-", "+b", "+"), "b\n"],
  ["a blank line before the next header does no harm", "a\nz\n", update("-a", "+b", ""), "b\nz\n"],
  ["only added lines go at the end", "a\n\nb\n", update("+c", "", "@@", "-a", "+z"), "z\n\nb\nc\n"],
  ["only added lines under an anchor go right after it", "a\nb\n", update("@@ a", "+new"), "a\nnew\nb\n"],
  ["blank context that is spelled out counts", "a\n\nb\n", update("+x", " "), "a\nx\n\nb\n"],
  ["a byte-order mark is not doubled", `${BOM}a\n`, update("-\ufeffa", "+\ufeffb"), `${BOM}b\n`],
  ["a byte-order mark on a later line stays with it", `a\n${BOM}`, update("-a"), BOM],
  ["an empty file can be added to", "", update("+a"), "a\n"],
  ["new lines take the file's first line ending", "a\r\nb\nc\r\n", update(" b", "+new"), "a\r\nb\nnew\r\nc\r\n"],
  [
    "a patch with CRLF line ends is the same patch",
    "a\nb\n",
    update(" a", "-b", "+c").replaceAll("\n", "\r\n"),
    "a\nc\n",
  ],
  ["a byte-order mark stays", `${BOM}a\nb\n`, update("-a", "+c"), `${BOM}c\nb\n`],
  ["bytes that are not UTF-8 stay", "caf\xe9\nb\n\xff\n", update(" caf\ufffd", "-b", "+c"), "caf\xe9\nc\n\xff\n"],
  ["a missing final newline stays missing", "a\nb", update("-a", "+c", " b"), "c\nb"],
  ["a changed last line gets its newline", "a\nb", update("-b", "+c"), "a\nc\n"],
  ["a line added after an unfinished one starts a line", "a", update("+b"), "a\nb\n"],
  ["a second part for one file sees the first", "a\n", update("-a", "+b", "*** Update File: ./f", "-b", "+c"), "c\n"],
  ["a file can be deleted and added again", "a\n", patch("*** Delete File: f", "*** Add File: f", "+b"), "b\n"],
]) {
  workspaceTest(
    name,
    async ({ ws, folder }) => {
      writeTree(folder, { f: Buffer.from(before, "latin1") });
      await ws.applyPatch(text);
      assert.deepEqual(readTree(folder, "latin1"), { f: after });
    },
    LOCAL,
  );
}

const FILES = { f: "one\n  two\nthree\n  two\nfunction total(a) {\n", other: "", "folder/a": "" };
const NEW = ["*** Add File: fresh/a", "+a"];
for (const [name, text, code, message] of [
  ["no first line", "\nHere it is:\n*** End Patch", "invalid_patch", /line 2: the first line/],
  ["no last line", "*** Begin Patch\n*** Add File: a\n+a", "invalid_patch", /line 3: the last line/],
  ["an unknown header", patch(...NEW, "*** Rename File: f"), "invalid_patch", /line 4: expected .*Rename/],
  ["a bad prefix", update("-one", "two"), "invalid_patch", /line 4: .* must start with a space/],
  ["a bad prefix in a new file", patch(...NEW, "b"), "invalid_patch", /line 4: .* must start with `\+`/],
  ["an empty update", update(), "invalid_patch", /line 2: this update is empty/],
  ["an empty chunk", update("-one", "@@"), "invalid_patch", /line 4: this chunk is empty/],
  ["no files", patch(), "invalid_patch", /no files/],
  ["a blank environment", patch("*** Environment ID: ", ...NEW), "invalid_patch", /line 2: .* needs a value/],
  ["a late environment", patch(...NEW, "*** Environment ID: local"), "invalid_patch", /line 4: .* before any file/],
  [
    "a block that is not there",
    patch(...NEW, "*** Update File: f", "   two", "-tree"),
    "patch_failed",
    /^f: .*line 5[^]*"tree"\nThe closest place is line 2:\n {2}2: " {2}two"\n {2}3: "three"/,
  ],
  ["a line that is nearly there", update("-function total(b) {"), "patch_failed", /closest place is line 5/],
  ["an anchor that is not there", update("@@ class A", "-one"), "patch_failed", /the anchor:\n {2}"class A"/],
  ["chunks out of order", update("-three", "@@", "-one"), "patch_failed", /in the file's order/],
  ["a block that is not at the end", update("-one", "*** End of File"), "patch_failed", /at the end of the file/],
  ["an insertion under an ambiguous anchor", update("@@ two", "+x"), "patch_failed", /several places/],
  ["a loose match in several places", update("-two"), "patch_failed", /several places \(lines 2, 4\)/],
  [
    "a missing file to update",
    patch(...NEW, "*** Update File: none", "-a"),
    "patch_failed",
    /none: there is no such file/,
  ],
  ["a missing file to delete", patch("*** Delete File: f", "*** Delete File: none"), "patch_failed", /no such file/],
  ["a directory to delete", patch("*** Delete File: folder"), "patch_failed", /directory/],
  ["an addition that would overwrite", patch("*** Add File: other", "+a"), "patch_failed", /exists already/],
  ["a move that would overwrite", update("*** Move to: other", "-one"), "patch_failed", /other: it exists already/],
  ["a path outside the sandbox", patch(...NEW, "*** Add File: ../outside/a"), "permission_denied", /writable roots/],
]) {
  workspaceTest(
    `a patch with ${name} says so and changes nothing`,
    async ({ ws, folder }) => {
      writeTree(folder, FILES);
      await assert.rejects(ws.applyPatch(text), { code, message });
      assert.deepEqual(readTree(folder), FILES);
    },
    LOCAL,
  );
}

workspaceTest("after an error in mid-write, what was written is undone", async ({ ws, folder }) => {
  writeTree(folder, FILES);
  // Both paths are free when checked, but one cannot be a file and a folder.
  const text = patch(
    "*** Update File: f",
    "-one",
    "+1",
    ...NEW,
    "*** Delete File: other",
    "*** Add File: x",
    "*** Add File: x/y",
  );
  await assert.rejects(ws.applyPatch(text), { code: "patch_failed", message: /Nothing was changed/ });
  assert.deepEqual(readTree(folder), FILES);
});

workspaceTest("patches to one file at once do not lose each other", async ({ ws, folder }) => {
  const numbers = Array.from({ length: 20 }, (_, index) => index);
  writeTree(folder, { f: numbers.map((number) => `${number}\n`).join("") });
  await Promise.all(numbers.map((number) => ws.applyPatch(update(`-${number}`, `+n${number}`))));
  assert.deepEqual(readTree(folder), { f: numbers.map((number) => `n${number}\n`).join("") });
});

workspaceTest(
  "a crash at any moment leaves each file whole",
  async ({ folder }) => {
    const rest = "line\n".repeat(100_000);
    const flip = async ({ Workspace }, cwd) => {
      const ws = new Workspace({ cwd });
      for (;;) {
        for (const name of ["f", "g"]) {
          const first = `${await ws.readFile(name)}`[0];
          await ws.applyPatch(
            `*** Begin Patch\n*** Update File: ${name}\n-${first}\n+${first === "a" ? "b" : "a"}\n*** End Patch`,
          );
        }
        console.log("flipped");
      }
    };
    writeTree(folder, { f: `a\n${rest}`, g: `a\n${rest}` });
    for (let round = 0; round < 8; round++) {
      const host = startHost(flip, { args: [folder] });
      await host.line();
      setTimeout(() => host.child.kill("SIGKILL"), round * 3);
      await host.exited;
      const { f, g } = readTree(folder);
      for (const text of [f, g]) assert.ok(text === `a\n${rest}` || text === `b\n${rest}`);
    }
  },
  LOCAL,
);

workspaceTest("an apply_patch heredoc sent as a command is applied as a patch", async ({ ws, folder, sessions }) => {
  writeTree(folder, { "s b/f": "a\n" });
  const exec = sessions(ws);
  const run = (cmd, workdir) => exec.execCommand({ cmd, workdir });
  assert.deepEqual(await run(`apply_patch <<'EOF'\n${update("-a", "+$b")}\nEOF\n`, "s b"), {
    status: "completed",
    exitCode: 0,
    output: "M f\n",
  });
  assert.equal(
    (await exec.bash({ command: `cd 's b' && applypatch <<P\n${update("-$b", "+c")}\nP` })).content,
    "M f\n",
  );
  const failed = await run(`apply_patch <<'EOF'\n${update("-a")}\nEOF`);
  assert.deepEqual(
    [failed.exitCode, /no such file/.test(failed.output), readTree(folder)],
    [1, true, { "s b/f": "c\n" }],
  );
  assert.equal((await run(`cd missing && apply_patch <<\\E-P\n${patch(...NEW)}\nE-P`)).exitCode, 1);
  await assert.rejects(run(update("-c")), { code: "invalid_arguments", message: /not a command/ });
});

workspaceTest(
  "with other statements it is applied at its place among them",
  async ({ open, sessions }) => {
    const exec = sessions(open({ sandbox: "full-access" }));
    const heredoc = `apply_patch <<'EOF'\n${patch(...NEW)}\nEOF`;
    for (const cmd of [`true; ${heredoc}`, `true && ${heredoc}`, `cd . && true && ${heredoc}`, `${heredoc}\ntrue`]) {
      assert.equal((await exec.execCommand({ cmd: `${cmd}\ncat fresh/a; rm fresh/a` })).output, "A fresh/a\na\n");
    }
  },
  LOCAL,
);
