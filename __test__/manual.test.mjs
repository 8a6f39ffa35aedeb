// Every snippet of the manual is run or type-checked, and every link leads somewhere.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import plugin from "../dist/server.mjs";
import { temporaryFolder } from "./support/processes.mjs";

const root = fileURLToPath(new URL("..", import.meta.url));
const read = (page) => readFileSync(join(root, page), "utf8");
const pages = ["README.md", "CONTRIBUTING.md", ...readdirSync(join(root, "docs")).map((name) => `docs/${name}`)];
const snippets = (language) =>
  pages.flatMap((page) =>
    [...read(page).matchAll(new RegExp(`^\`\`\`${language}\\n([^]*?)^\`\`\``, "gm"))].map(([, code]) => ({
      page,
      code,
    })),
  );

/** A project that has this package installed, and the files that the snippets read. */
function project() {
  const folder = temporaryFolder();
  mkdirSync(join(folder, "node_modules"));
  symlinkSync(root, join(folder, "node_modules/agent-tack"));
  symlinkSync(join(root, "node_modules/@types"), join(folder, "node_modules/@types"));
  writeFileSync(join(folder, "people.csv"), "name\nAda\n");
  const run = (program, ...args) => {
    const env = { ...process.env, XDG_STATE_HOME: folder };
    const { status, stdout, stderr } = spawnSync(program, args, { cwd: folder, env, encoding: "utf8" });
    assert.equal(status, 0, `${args.join(" ")}\n${stdout}${stderr}`);
    return stdout;
  };
  return { folder, run, save: (name, code) => (writeFileSync(join(folder, name), code), name) };
}

const fileName = (page, index, extension) => `${page.replace(/\W/g, "-")}-${index}.${extension}`;

test("the TypeScript snippets type-check, and run unless they need an SSH host", { timeout: 60_000 }, () => {
  const { run, save } = project();
  const files = snippets("ts").map(({ page, code }, index) => ({
    name: save(fileName(page, index, "mts"), code),
    code,
  }));
  const flags = ["--strict", "--noEmit", "--target", "esnext", "--module", "nodenext", "--types", "node"];
  run(join(root, "node_modules/.bin/tsc"), ...flags, ...files.map(({ name }) => name));
  for (const { name, code } of files) if (!code.includes("ssh:")) run(join(root, "node_modules/.bin/bun"), name);
  assert.ok(files.length >= 8);
});

test("the JavaScript snippets run, as programs or as scripts", { timeout: 60_000 }, () => {
  const { run, save } = project();
  const printed = snippets("js").map(({ page, code }, index) => {
    const asScript = code.startsWith("import ") ? [] : [join(root, "dist/cli.mjs"), "run"];
    return run(process.execPath, ...asScript, save(fileName(page, index, "mjs"), code));
  });
  assert.match(printed.join(""), /exec_command[^]*\n5050\n0 unsafe blocks\n$/);
});

test("the JSON snippets parse, and the plugin takes the options among them", async () => {
  const options = snippets("json")
    .map(({ code }) => JSON.parse(code))
    .find((json) => json.show);
  const directory = temporaryFolder();
  const hooks = await plugin.server({ client: {}, directory, worktree: directory }, options);
  assert.deepEqual(Object.keys(hooks.tool), [...options.show, "report_agent_job_result"]);
  await hooks.dispose();
});

test("each npm script and each link that a page names exists", () => {
  const { scripts } = JSON.parse(read("package.json"));
  const anchorsOf = (page) =>
    [...read(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  for (const page of pages) {
    for (const [, script] of read(page).matchAll(/npm run ([\w:]+)/g)) assert.ok(scripts[script], `${page}: ${script}`);
    for (const [link, file, anchor] of read(page).matchAll(/]\(([\w./-]*)(?:#([\w-]+))?\)/g)) {
      const target = file ? join(dirname(page), file) : page;
      assert.ok(existsSync(join(root, target)) && (!anchor || anchorsOf(target).includes(anchor)), `${page}: ${link}`);
    }
  }
});

test("index.js exports what index.d.ts declares", () => {
  const declared = [...read("index.d.ts").matchAll(/^export declare (?:class|function) (\w+)/gm)].map(
    ([, name]) => name,
  );
  const exported = Object.entries(createRequire(import.meta.url)("../index.js")).filter(([, value]) => value);
  assert.deepEqual(exported.map(([name]) => name).sort(), declared.sort());
});
