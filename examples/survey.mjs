// npm start -- [FOLDER]: a cell reads a whole source tree through its tools, runs git, and returns a few lines about it.
import { readFile, readdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { CellRuntime, ExecSessions, engines } from "agent-tack";

const [argument] = process.argv.slice(2);
const folder = argument
  ? resolve(process.env.INIT_CWD ?? ".", argument)
  : fileURLToPath(new URL("..", import.meta.url));
let bytesRead = 0;
let calls = 0;

const cells = new CellRuntime({
  tools: {
    async exec_command(/** @type {{ cmd: string }} */ { cmd }, { signal }) {
      calls++;
      const shell = new ExecSessions({ workspace: folder });
      return shell.execCommand({ cmd, signal }).finally(() => shell.close());
    },
    async list_dir(/** @type {{ path: string }} */ { path }) {
      calls++;
      const entries = await readdir(join(folder, path), { withFileTypes: true });
      return entries.map((entry) => ({ name: entry.name, isFile: entry.isFile(), isFolder: entry.isDirectory() }));
    },
    async read_file(/** @type {{ path: string }} */ { path }, { signal }) {
      calls++;
      const bytes = await readFile(join(folder, path), { signal });
      bytesRead += bytes.length;
      return bytes.toString();
    },
  },
});

const started = performance.now();
const source = await readFile(new URL("survey.cell.js", import.meta.url), "utf8");
const { items, errorText } = await cells.execute({ source, yieldTimeMs: Infinity });
const elapsed = Math.round(performance.now() - started);
await cells.close();

if (errorText) {
  console.error(`Cannot survey ${folder}: ${errorText}`);
  process.exit(1);
}
const report = items.map((item) => (item.type === "input_text" ? item.text : "")).join("\n");
const count = (/** @type {number} */ number) => number.toLocaleString("en");
console.log(`${report}\n`);
console.log(`The cell made ${count(calls)} tool calls in ${elapsed} ms on ${engines()[0]}.`);
console.log(`It read ${count(bytesRead)} bytes and returned ${count(Buffer.byteLength(report))}.`);
