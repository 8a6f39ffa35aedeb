// On a file system that takes several spellings for one name.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { mountFolding, noFuse } from "../support/folding.mjs";
import { answering, patch, readTree, workspaceTest, writeTree } from "../support/workspace.mjs";

function foldingTest(name, body) {
  const mounted = async (context) => {
    const unmount = await mountFolding(context.folder);
    await body(context).finally(unmount);
  };
  workspaceTest(name, mounted, { skip: noFuse });
}

foldingTest(
  "a question names a file as the disk does, and says that spellings fold",
  async ({ open, folder, outside, sessions }) => {
    writeTree(folder, { ".env": "dummy", "Secret/caf\u00e9": "dummy" });
    writeTree(outside, { ".env": "", ".ENV": "" });
    const approve = answering();
    const ws = open({ approvalPolicy: "always", approve });
    for (const path of [".ENV", "secret/CAFE\u0301", "SECRET/New", join(outside, ".ENV")])
      await assert.rejects(ws.readFile(path));
    await assert.rejects(sessions(ws).execCommand({ cmd: "SUDO CAT .Env" }));
    assert.deepEqual(
      approve.asked.map(({ paths, foldsNames }) => [paths, foldsNames]),
      [
        [[join(folder, ".env")], true],
        [[join(folder, "Secret/caf\u00e9")], true],
        [[join(folder, "Secret/New")], true],
        [[join(outside, ".ENV")], undefined],
        [[join(folder, ".env")], true],
      ],
    );
  },
);

foldingTest("a search hides a file under any spelling of its pattern", async ({ open, folder }) => {
  writeTree(folder, { "KEY.PEM": "needle", "cafe\u0301/a": "needle", shown: "needle" });
  const ws = open({ approvalPolicy: "always", approve: () => ({ hide: ["*.pem", "*/CAF\u00c9/*"] }) });
  assert.deepEqual(
    (await ws.grep("needle")).matches.map(({ path }) => path),
    ["shown"],
  );
});

foldingTest("a move can change only the case of a name, and overwrites no other spelling", async ({ ws, folder }) => {
  writeTree(folder, { "foo.ts": "a\nb\n", "bar.ts": "" });
  assert.equal(await ws.applyPatch(patch("*** Update File: foo.ts", "*** Move to: Foo.ts", "-a")), "M Foo.ts\n");
  await assert.rejects(ws.applyPatch(patch("*** Update File: Foo.ts", "*** Move to: BAR.ts", "-b")), /exists already/);
  await ws.applyPatch(patch("*** Update File: FOO.TS", "+c", "*** Update File: foo.ts", "+d"));
  assert.deepEqual([readdirSync(folder).sort(), readTree(folder)["Foo.ts"]], [["Foo.ts", "bar.ts"], "b\nc\nd\n"]);
});
