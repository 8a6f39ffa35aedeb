import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { parseCommand } from "../../index.js";
import { assertError, execTest } from "../support/exec.mjs";
import { temporaryFolder } from "../support/processes.mjs";
import { seeded } from "../support/random.mjs";

const split = (line) => {
  const { commands, opaque } = parseCommand(line);
  return opaque ? "opaque" : commands.map(({ argv }) => argv.join(" "));
};

for (const [line, expected] of [
  ["a 1 && b || c; d | e & f", ["a 1", "b", "c", "d", "e", "f"]],
  ["(a; { b; }) > out 2>&1", ["a", "b"]],
  ['a "$(b x)" `c` <(d)', ["a $(b x) `c` <(d)", "b x", "c", "d"]],
  ['X=$(a) b \'q r\' "s\\"" t\\ u > $(c)', ['b q r s" t u', "a", "c"]],
  ["'r'\\m >log -r dir", ["rm -r dir"]],
  ["a\n\\b", ["a", "b"]],
  ["a && b 2>/dev/null x", ["a", "b x"]],
  ["if a; then b; fi; for i in 1; do c; done; f() { d; }", ["a", "b", "c", "d"]],
  ["a \\\n  b # c", ["a b"]],
  ["export A=$(b)", ["export A=$(b)", "b"]],
  ["cat <<'EOF' | b\n$(not) `run`\nEOF", ["cat", "b"]],
  ["echo 汉{😀..1}", ["echo 汉{😀..1}"]],
  ["bash -ec 'a; b'", ["bash -ec a; b", "a", "b"]],
  ['eval "a 1" \\; b', ["eval a 1 ; b", "a 1", "b"]],
  [
    "env -u X A=1 nice -n 5 timeout -s KILL 9 a 1",
    ["env -u X A=1 nice -n 5 timeout -s KILL 9 a 1", "nice -n 5 timeout -s KILL 9 a 1", "timeout -s KILL 9 a 1", "a 1"],
  ],
  ["ls | xargs -n1 rm -f", ["ls", "xargs -n1 rm -f", "rm -f"]],
  ["find . -exec rm {} \\;", ["find . -exec rm {} ;", "rm {}"]],
  ["find . -exec rm + -r {} +", ["find . -exec rm + -r {} +", "rm + -r {}"]],
  ["env A.B=1 a", ["env A.B=1 a", "a"]],
  ["sudo -u me a", ["sudo -u me a", "a"]],
  ["trap 'a' EXIT", ["trap a EXIT", "a"]],
  ["command -v a", ["command -v a"]],
  ["bash script.sh", ["bash script.sh"]],
  ...[
    "a 'unclosed",
    "$A b",
    "$(a) b",
    "/bin/r? x",
    "{a,b} c",
    "$'\\x72m' x",
    "r\\\nm x",
    'eval "$A"',
    'bash -c "$A"',
    "a | sh",
    "bash -i",
    "bash <<< a",
    "source <(a)",
    "a | xargs env",
    "a | xargs -I% sh -c %",
    "env -S 'a b'",
    "env $A b",
    "sudo -s",
    "cat <<EOF\n`a`\nEOF",
    "x='y[$(a)]'; echo $((x))",
    "echo ${A@P}",
    "alias a=b",
    "time ! a",
    "a | xargs --replace=ls sh -c ls",
    "eval <&- a",
    `${"eval ".repeat(30)}a`,
    "PATH=.; a",
    "X=1 LD_PRELOAD=x; a",
    "for PATH in .; do a; done",
  ].map((line) => [line, "opaque"]),
  ["x=1; PATH=. a; export HOME=b", ["a", "export HOME=b"]],
]) {
  test(`splits ${JSON.stringify(line.slice(0, 70))}`, () => assert.deepEqual(split(line), expected));
}

test("huge and deeply nested lines do not crash the parser", () => {
  assert.deepEqual(split(`${"( ".repeat(10_000)}a${" )".repeat(10_000)}`), ["a"]);
  for (const piece of ["$(", "a $(", '"${a:-', "<<A ", "`", "{ "]) assert.equal(split(piece.repeat(10_001)), "opaque");
});

test("whatever bash really runs, the parser names, or else calls the line opaque", () => {
  const pick = seeded(7);
  const pieces = [
    "c1",
    "c2 x",
    "c3",
    " ",
    " ",
    " ",
    ";",
    "\n",
    " && ",
    " | ",
    "'",
    '"',
    "\\",
    "`",
    "$(",
    ")",
    "(",
    "#",
    "${u:-",
    "}",
    "{ ",
    "; }",
    "A=",
    ">/dev/null",
    " 2>&1 ",
    "<<E\n",
    "<<'E'\n",
    "\nE\n",
    "<<<",
    "eval ",
    "! ",
    "$",
    "$((",
    "))",
    "\r",
    "\\\n",
    "<(",
    "time ",
  ];
  const lines = Array.from({ length: 20_000 }, () =>
    Array.from({ length: 2 + pick(7) }, () => pieces[pick(pieces.length)]).join(""),
  )
    .filter((line) => /c\d/.test(line) && !parseCommand(line).opaque)
    .slice(0, 1200);
  // With no PATH, nothing can run but this function.
  const script = `CAT=$(command -v cat); PATH=/nonexistent; command_not_found_handle() { printf '%s\\0' "$1" >&3; }
    while IFS= read -r -d '' line; do (eval "$line") 3>&1 </dev/null >/dev/null 2>&1 | "$CAT"; printf '\\1'; done`;
  const ran = spawnSync("bash", ["-c", script], {
    input: lines.map((line) => `${line}\0`).join(""),
    encoding: "utf8",
    cwd: temporaryFolder(),
  });
  const everRun = ran.stdout.split("\x01").map((names) => names.split("\0").filter(Boolean));
  const missed = lines.filter((line, index) => {
    const named = parseCommand(line).commands.map(({ argv }) => argv[0]);
    return everRun[index].some((name) => /^c\d$/.test(name) && !named.includes(name));
  });
  assert.ok(everRun.flat().length > 500);
  assert.deepEqual(missed, []);
});

/** Sessions whose shell only prints its command, so that nothing here can ever run. */
function withStubShell({ folder, open }, options) {
  writeFileSync(join(folder, "stub"), '#!/bin/sh\nprintf "stub got %s" "$2"', { mode: 0o755 });
  return open({ bashShell: join(folder, "stub"), ...options });
}

execTest("the guard refuses dangerous commands in both APIs, however they are spelled", async (context) => {
  const exec = withStubShell(context);
  for (const command of [
    "rm -rf /",
    "rm -fr /",
    "/bin/RM -r -f --no-preserve-root '/'",
    "rm --recursive /*",
    "rm -rf /tmp/../",
    "rm -rf ~",
    'rm -rf "$HOME"/',
    "cd x && sudo shutdown -h now",
    "sh -c 'echo $(Reboot)'",
    "mkfs.ext4 disk",
    "sudo --user $U rm -rf /",
    'bash -c "cd $D; rm -rf $HOME"',
    `rm -rf ${process.env.HOME}/`,
    "dd if=/dev/zero of=/dev/sdz",
  ]) {
    assertError(await exec.bash({ command }), "dangerous_command");
    await assert.rejects(exec.execCommand({ cmd: command }), { code: "dangerous_command" });
  }
  for (const command of [
    "rm -rf /tmp/x",
    "rm -rf ~/x ./ *",
    "grep shutdown log",
    "systemctl status reboot",
    "$GREP shutdown log",
    "echo 'rm -rf /'",
    "dd if=/dev/zero of=/dev/null",
  ]) {
    assert.equal((await exec.bash({ command })).content, `stub got ${command}`);
  }
});

execTest("the host can replace the guard or turn it off", async (context) => {
  const guard = async ({ commands, line }) =>
    line === "bug" ? assert.fail("oops") : commands.some(({ argv }) => argv[0] === "curl") && "no network";
  const exec = withStubShell(context, { guard });
  assertError(await exec.bash({ command: "a | curl b" }), "dangerous_command", /no network/);
  assertError(await exec.bash({ command: "bug" }), "dangerous_command", /guard failed \(oops\)/);
  for (const lenient of [exec, withStubShell(context, { guard: false })]) {
    assert.equal((await lenient.bash({ command: "reboot" })).content, "stub got reboot");
  }
});

execTest("a guard of one's own is told what the default would say", async (context) => {
  const exec = withStubShell(context, { guard: ({ danger }) => danger ?? undefined });
  assertError(await exec.bash({ command: "reboot" }), "dangerous_command", /would stop the machine/);
  assert.equal((await exec.bash({ command: "ls" })).content, "stub got ls");
});

test("each command also comes as it was written", () => {
  const { commands } = parseCommand(`A=1 git  'status' >out && env ls "a b" | wc -l 2>&1; (echo $(id) ) >log`);
  assert.deepEqual(
    commands.map(({ source }) => source),
    ["A=1 git  'status' >out", `env ls "a b"`, "ls a b", "wc -l 2>&1", "echo $(id)", "id"],
  );
});
