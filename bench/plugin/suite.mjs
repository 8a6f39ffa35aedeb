// The plugin in real opencode, beside opencode's own tools, with a scripted model.
import assert from "node:assert/strict";
import { cpSync, readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { VERSIONS } from "../../__test__/opencode/support/api.mjs";
import { startOpencode } from "../../__test__/opencode/support/opencode.mjs";
import { call, cell, printed, sh } from "../../__test__/opencode/support/suite.mjs";
import { installOpencode, root } from "../../scripts/setup.mjs";
import { median, rounded } from "../compare.mjs";

const plugins = [{ path: join(import.meta.dirname, "timer") }];
const LINES = `(await tools.read_file({ path })).split("\\n")`;

async function withOpencode(version, use) {
  const opencode = await startOpencode(version, { plugins });
  const times = (what) =>
    readFileSync(join(opencode.home, "times"), "utf8")
      .split("\n")
      .filter((line) => line.startsWith(`${what} `))
      .map((line) => Number(line.split(" ")[1]));
  return use(opencode, times).finally(() => opencode.close());
}

const startTime = (version) =>
  withOpencode(version, async (opencode, times) => (await (await opencode.session()).run([]), times("start")[0]));

const commandTimes = (version) =>
  withOpencode(version, async (opencode, times) => {
    const steps = [call("floor"), sh("echo hi"), call(opencode.shell, { command: "echo hi" })];
    for (let round = 0; round < 6; round++) {
      const results = await (await opencode.session()).run(Array.from({ length: 10 }, () => steps).flat());
      assert.ok(results.every((result) => result.includes("hi")));
    }
    return [median(times("exec_command")), median(times(opencode.shell)), median(times("floor"))];
  });

/** Which of this project's cell sources has the longest function? Without a cell, the model has to read them all. */
const task = (version) =>
  withOpencode(version, async ({ project, model, session }) => {
    cpSync(join(root, "crates/core/src/cell"), join(project, "cell"), { recursive: true });
    const paths = readdirSync(join(project, "cell")).map((name) => join(project, "cell", name));
    const source = `const sizes = await Promise.all((await tools.glob({ pattern: "cell/*.rs" })).paths.map(async (path) => {
      const lines = ${LINES};
      const size = (line, at) => lines.indexOf(line.match(/^ */)[0] + "}", at) - at;
      return [Math.max(0, ...lines.map((line, at) => (/\\bfn /.test(line) ? size(line, at) : 0))), path];
    }));
    text(sizes.sort((a, b) => b[0] - a[0])[0]);`;
    const reads = paths.map((path) => call("read", version === "1" ? { filePath: path } : { path }));
    const scripts = [model.script(cell(source)), model.script(call("glob", { pattern: "cell/*.rs" }), ...reads)];
    for (const script of scripts) await (await session()).prompt(script.tag);
    assert.match(printed(scripts[0].results()[0]), /^\[\d+,"cell\/\w+\.rs"]$/);
    assert.ok(
      scripts[1]
        .results()
        .slice(1)
        .every((result) => result.includes("//!")),
    );
    const bytes = (request) => JSON.stringify(request.messages).length;
    return scripts.map(({ requests }) => ({
      turns: requests().length,
      added: bytes(requests().at(-1)) - bytes(requests()[0]),
    }));
  });

installOpencode();
const columns = [];
for (const version of Object.keys(VERSIONS)) {
  const starts = [];
  while (starts.length < 5) starts.push(await startTime(version));
  const [ours, theirs, floor] = await commandTimes(version);
  const [withCell, without] = await task(version);
  const beside = (first, second) =>
    `${rounded(first)}; ${rounded(second)} (${Number((second / first).toPrecision(2))}x)`;
  columns.push({
    "loading and starting the plugin, ms": rounded(median(starts)),
    "echo through exec_command; through opencode's shell, ms": beside(ours, theirs),
    "… through a bare Bun.spawn, with no checks, ms": rounded(floor),
    "a task with a cell; without: model turns": beside(withCell.turns, without.turns),
    "… bytes added to the context": beside(withCell.added, without.added),
  });
}
console.log("\n| plugin | opencode 1 | opencode 2 |\n|---|---|---|");
for (const label of Object.keys(columns[0]))
  console.log(`| ${label} | ${columns.map((column) => column[label]).join(" | ")} |`);
