// A patch lands where it was meant to, or is refused.
import assert from "node:assert/strict";
import { seeded } from "../support/random.mjs";
import { patch, readTree, workspaceTest, writeTree } from "../support/workspace.mjs";

const LOCAL = { places: ["local"] };
const update = (...lines) => patch("*** Update File: f", ...lines);
const lines = (...all) => `${all.join("\n")}\n`;

const NESTED = lines("def f():", "    if a:", "        x = 1", "        y = 2", "    return y");
const method = (name, value = 1) => [`class ${name}:`, "    @cached", "    def run(self):", `        return ${value}`];
const CLASSES = lines(...method("A"), ...method("B"), ...method("C"));
const RETURN_2 = ["-        return 1", "+        return 2"];

for (const [name, before, chunk, after] of [
  [
    "added lines move in as the matched ones did",
    NESTED,
    ["     x = 1", "     y = 2", "+    y = 3", "+    if y:", "+        z = 4", "+"],
    NESTED.replace("y = 2\n", "y = 2\n        y = 3\n        if y:\n            z = 4\n\n"),
  ],
  ["added lines move out as the matched ones did", "a\n  b\n", ["     a", "-      b", "+      c"], "a\n  c\n"],
  [
    "a replacement takes the depth of the line that it replaces",
    NESTED,
    [" def f():", "     if a:", "-    x = 1", "+    x = 0"],
    NESTED.replace("x = 1", "x = 0"),
  ],
  [
    "spaces become the file's tabs",
    "\tif a {\n\t\tb\n",
    ["     if a {", "         b", "+        c"],
    "\tif a {\n\t\tb\n\t\tc\n",
  ],
  [
    "an insertion moves with its indented anchor",
    NESTED,
    ["@@     y = 2", "+    y = 3"],
    NESTED.replace("y = 2\n", "y = 2\n        y = 3\n"),
  ],
  [
    "an insertion moves into the body of its anchor",
    NESTED,
    ["@@ if a:", "+    w = 0"],
    NESTED.replace("a:\n", "a:\n        w = 0\n"),
  ],
  [
    "an insertion that has the file's depth stays",
    NESTED,
    ["@@ if a:", "+        w = 0"],
    NESTED.replace("a:\n", "a:\n        w = 0\n"),
  ],
  [
    "an anchor may be the first context line",
    lines(...method("A")),
    ["@@     def run(self):", "     def run(self):", ...RETURN_2],
    lines(...method("A", 2)),
  ],
  [
    "an anchor picks its own block",
    CLASSES,
    ["@@ class B:", ...RETURN_2],
    lines(...method("A"), ...method("B", 2), ...method("C")),
  ],
  [
    "a loose match in the anchor's block beats an exact one below it",
    "def a():\n  x\ndef b():\n    x\n",
    ["@@ def a():", "-    x", "+    y"],
    "def a():\n  y\ndef b():\n    x\n",
  ],
  [
    "a heading opens a block",
    "[a]\nk=1\nv=1\n[b]\nk=1\nv=1\n",
    ["@@ [a]", "-v=1", "+v=2"],
    "[a]\nk=1\nv=2\n[b]\nk=1\nv=1\n",
  ],
  [
    "a brace on its own line does not end a block",
    "a()\n{\n  x\n}\nb()\n{\n  x\n}\n",
    ["@@ a()", "-  x"],
    "a()\n{\n}\nb()\n{\n  x\n}\n",
  ],
  [
    "an anchor may be repeated for the next chunk",
    "a:\n 1\n 2\nb:\n 1\n 2\n",
    ["@@ a:", "- 1", "@@ a:", "- 2"],
    "a:\nb:\n 1\n 2\n",
  ],
  [
    "an anchor's block goes on in its else",
    "if a:\n  x\nelse:\n  y\nif b:\n  y\n",
    ["@@ if a:", "-  y"],
    "if a:\n  x\nelse:\nif b:\n  y\n",
  ],
  [
    "context may start in the anchor's block",
    "def a():\n  x\ndef b():\n  y\n",
    ["@@ def a():", "   x", " def b():", "-  y"],
    "def a():\n  x\ndef b():\n",
  ],
  [
    "a title's block holds its subtitles",
    "## A\n### a\n- x\n## B\n- x\n",
    ["@@ ## A", "-- x"],
    "## A\n### a\n## B\n- x\n",
  ],
  [
    "the first line of a moved block's body goes inside",
    NESTED,
    [" if a:", "+    w = 0"],
    NESTED.replace("a:\n", "a:\n        w = 0\n"),
  ],
  ["a move needs no chunk", "a\n", ["*** Move to: g", "*** Update File: g", "*** Move to: f"], "a\n"],
  ["a later chunk settles an earlier one", "x\nend\nx\n", ["-x", "+y", "@@", "-end"], "y\nx\n"],
]) {
  workspaceTest(
    name,
    async ({ ws, folder }) => {
      writeTree(folder, { f: before });
      await ws.applyPatch(update(...chunk));
      assert.deepEqual(readTree(folder), { f: after });
    },
    LOCAL,
  );
}

for (const [name, before, chunk, message] of [
  ["a chunk that fits exactly in two functions", CLASSES, RETURN_2, /several places \(lines 4, 8, 12\)/],
  ["an anchor that fits twice", CLASSES, ["@@ def run(self):", "     def run(self):", ...RETURN_2], /lines 3, 7, 11/],
  [
    "an anchor in the context that fits twice",
    CLASSES,
    ["@@ def run(self):", "     @cached", "     def run(self):", ...RETURN_2],
    /lines 2, 6, 10/,
  ],
  ["a chunk that fits twice in its anchor's block", "a:\n x\n x\n", ["@@ a:", "- x"], /lines 2, 3/],
  ["chunks that can be placed in two ways", "x\nx\nx\n", ["-x", "+1", "@@", "-x", "+2"], /line 3 fits in .*lines 1, 2/],
  ["an insertion under a repeated anchor", "a\na\n", ["@@ a", "+b"], /lines 1, 2/],
  ["a chunk whose exact place is above the previous one", "x\nend\n x\n", ["-end", "@@", "-x"], /file's order/],
  [
    "an added line at a depth that the file has no measure for",
    "\ta\n\t\tb\n",
    ["   a", "     b", "+      c"],
    /indented differently[^]*2: "\\t\\tb"/,
  ],
  ["an added line that cannot move out as far as the rest", "a\n", ["     a", "+  b"], /indented differently/],
  ["context that has lost its prefix", "    a\n", ["    a", "+    b"], /indented differently/],
  [
    "a chunk that is only in another block",
    "web:\n  a: 1\ndb:\n  b: 2\n",
    ["@@ web:", "-  b: 2"],
    /line 4, which is not under its anchor/,
  ],
  ["a chunk that is only under another title", "## A\n- x\n## B\n- y\n", ["@@ ## A", "-- y"], /not under its anchor/],
  [
    "a decorator above its anchor",
    "@c\ndef a():\n  x\n\n@c\ndef b():\n  x\n",
    ["@@ def a():", "-@c", "+@d"],
    /line 1, 5, which is not under/,
  ],
  [
    "an insertion under an anchor that fits twice at two depths",
    "def f():\n  x\nclass B:\n  def f():\n",
    ["@@ def f():", "+    y"],
    /lines 1, 4/,
  ],
  ["a chunk that only its separator tells apart", "x\na\nx\n\nb\n", ["-x", "+y", ""], /lines 1, 3/],
  ["an addition after a blank line that is not there", "a\nb\n\nz\n", [" a", " ", "+new"], /does not match/],
  ["the removal of a blank line that is not there", "a\nb\nc\n", [" a", "-b", "-", "+B"], /does not match/],
  [
    "a replacement that may have the right depth already",
    NESTED,
    ["-return y", "+    return x"],
    /indented differently/,
  ],
  ["an addition that may have the right depth already", NESTED, [" if a:", "+        w = 0"], /indented differently/],
  ["an insertion that could stay or move", "if a:\n  y = 2\nz\n", ["@@ y = 2", "+y = 3"], /indented differently/],
  ["spaces that would be added to tabs", "\ta\n", [" a", "+    b"], /indented differently/],
]) {
  workspaceTest(
    `${name} is refused`,
    async ({ ws, folder }) => {
      writeTree(folder, { f: before });
      await assert.rejects(ws.applyPatch(update(...chunk)), { code: "patch_failed", message });
      assert.deepEqual(readTree(folder), { f: before });
    },
    LOCAL,
  );
}

workspaceTest(
  "among repeated blocks and with other indentation, a patch gives the intended file or none",
  async ({ ws, folder }) => {
    const random = seeded(13);
    const outcomes = { applied: 0, refused: 0 };
    for (let round = 0; round < 600; round++) {
      // Each text has one depth, so a chunk that was moved cannot be an exact copy of some other place.
      const body = () => [
        `    def run${random(2)}():`,
        "        if a:",
        `            x = ${random(2)}`,
        `        y = ${random(3)}`,
      ];
      const file = Array.from({ length: 1 + random(4) }, (_, index) => [`class C${index}:`, ...body()]).flat();
      const at = 5 * random(file.length / 5) + 1 + random(4);
      const added = file[at].replace(/\S.*/, "new");
      const removes = random(2);
      const first = Math.max(at - random(3), at - (at % 5) + 1);
      const end = Math.min(at + 1 + random(3), at - (at % 5) + 5);
      const move = [
        (line) => line,
        (line) => line.slice(4),
        (line) => `  ${line}`,
        (line) => line.replaceAll("    ", "\t"),
      ][random(4)];
      const steps = file.slice(first, end).flatMap((line, index) => {
        return first + index === at ? [(removes ? "-" : " ") + move(line), `+${move(added)}`] : ` ${move(line)}`;
      });
      const anchor = ["", file[at - (at % 5)], file[at - (at % 5) + 1].trim()][random(3)];
      const text = update(`@@ ${anchor}`, ...steps);

      writeTree(folder, { f: lines(...file) });
      const applied = await ws.applyPatch(text).catch((error) => assert.match(error.message, /several places/));
      const intended = file.toSpliced(at + 1 - removes, removes, added);
      assert.equal(readTree(folder).f, lines(...(applied ? intended : file)), text);
      assert.ok(applied || !anchor.startsWith("class"), text);
      outcomes[applied ? "applied" : "refused"]++;
    }
    assert.ok(outcomes.applied > 400 && outcomes.refused > 50, JSON.stringify(outcomes));
  },
  LOCAL,
);

workspaceTest(
  "200,000 loose chunks are applied, and a search without end is refused",
  async ({ ws, folder }) => {
    const numbers = Array.from({ length: 200_000 }, (_, index) => index);
    writeTree(folder, { f: numbers.map((number) => `  line ${number}\n`).join("") });
    await ws.applyPatch(update(numbers.map((number) => `@@\n-line ${number}\n+new ${number}`).join("\n")));
    assert.ok(readTree(folder).f === numbers.map((number) => `  new ${number}\n`).join(""));

    writeTree(folder, { f: `${"a\n".repeat(49_999)}b\n`.repeat(8) });
    await assert.rejects(ws.applyPatch(update("-a\n".repeat(50_000).trim())), /repeat too often/);
    await assert.rejects(ws.applyPatch(update("+\n".repeat(2_000_000))), /limit of 2,000,000 lines/);
    await assert.rejects(ws.applyPatch(patch("*** Add File: a\n".repeat(10_001))), /limit of 10,000 files/);
  },
  LOCAL,
);
