// Inputs that nothing was tuned to, each at its usual size and at ten times that. A case's name is KIND-SCALE.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { ExecSessions, Toolbox } from "../../index.js";
import { scratchFolder } from "../compare.mjs";
import { now, serve, watch } from "../measure.mjs";

const workspace = scratchFolder();
const engine = process.argv[2] === "tack-quickjs" ? "quickjs" : "v8";
const settings = { workspace, stateDir: scratchFolder(), sandbox: "full-access", engine };
const range = (count, make) => Array.from({ length: count }, (_, index) => make(index));
let payload;
const shared = new Toolbox({ ...settings, tools: { data: () => payload, echo: (input) => input } });

async function script(source, expected, box = shared, owner = "bench") {
  const { items, errorText } = await box.run(source, { owner });
  assert.equal(errorText ?? items.at(-1).text, `${expected}`);
}

/** Each takes the scale, prepares, and returns the work to time. */
const KINDS = {
  texts: (scale) => () => script(`for (let n = 1; n <= ${3000 * scale}; n++) text(n)`, 3000 * scale),

  store: (scale) => async () => {
    const owner = `${now()}`;
    const count = 1000 * scale;
    await script(
      `for (let n = 0; n < ${count}; n++) store("k" + n, { n, s: "x".repeat(1000) }); text(1)`,
      1,
      shared,
      owner,
    );
    await script(
      `let sum = 0; for (let n = 0; n < ${count}; n++) sum += load("k" + n).s.length; text(sum)`,
      count * 1000,
      shared,
      owner,
    );
    await shared.delete(owner);
  },

  tools(scale) {
    const properties = Object.fromEntries(
      range(50, (n) => [`field_${n}`, { type: "string", description: "Some text. ".repeat(5) }]),
    );
    const tool = { description: "Does a thing.", inputSchema: { type: "object", properties }, run: () => 1 };
    const tools = Object.fromEntries(range(100 * scale, (n) => [`tool_${n}`, tool]));
    return async () => {
      const box = new Toolbox({ ...settings, tools });
      await script(
        `text(ALL_TOOLS.filter(({ name }) => name.startsWith("tool_")).length + await tools.tool_7({}))`,
        100 * scale + 1,
        box,
      );
      await box.close();
    };
  },

  conversations: (scale) => async () => {
    const owners = range(10 * scale, (n) => `${now()} ${n}`);
    const source = `text((await tools.exec_command({ cmd: "echo hi" })).output.trim())`;
    await Promise.all(owners.map((owner) => script(source, "hi", shared, owner).then(() => shared.delete(owner))));
  },

  unicode(scale) {
    payload = {
      page: 1,
      hits: range(10_000 * scale, (n) => ({ n, title: `第${n}号 Überprüfung 🙂`, body: "данные ".repeat(6) })),
    };
    return () =>
      script(`text((await tools.data({})).hits.filter(({ title }) => title.endsWith("🙂")).length)`, 10_000 * scale);
  },

  line(scale) {
    const bytes = 1e6 * scale;
    writeFileSync(join(workspace, "line.txt"), `${"x".repeat(bytes - 6)}needle`);
    const source = `const [whole, { output }, { matches }] = await Promise.all([
        tools.read_file({ path: "line.txt" }), tools.exec_command({ cmd: "cat line.txt" }), tools.grep({ pattern: "needle" })]);
      text(whole.length + output.length + matches.length)`;
    return () => script(source, 2 * bytes + 1);
  },

  terminalLine: (scale) => async () => {
    const exec = new ExecSessions({ workspace, stateDir: settings.stateDir });
    const { output } = await exec.execCommand({ cmd: `printf '%0${2e5 * scale}dé' 0`, tty: true });
    assert.ok(output.endsWith("0é"));
    await exec.close();
  },

  busyHost: (scale) => async () => {
    const hog = setInterval(() => {
      for (const end = now() + 4; now() < end;);
    }, 1);
    await script(`let n = 0; while (n < ${100 * scale}) n = (await tools.echo({ n: n + 1 })).n; text(n)`, 100 * scale);
    clearInterval(hog);
  },
};

const measured = (prepare, scale) => async () => {
  const { ms, stallMs } = await watch(prepare(scale));
  return { ms, stallMs };
};
await serve(
  Object.fromEntries(
    Object.entries(KINDS).flatMap(([kind, prepare]) =>
      [1, 10].map((scale) => [`${kind}-${scale}`, measured(prepare, scale)]),
    ),
  ),
);
