// npm start -- [FOLDER]: a cell reads a whole source tree through the toolbox, runs git, and returns a few lines about it.
import { readFile } from "node:fs/promises";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { Toolbox, engines } from "agent-tack";

const [argument] = process.argv.slice(2);
const folder = argument
  ? resolve(process.env.INIT_CWD ?? ".", argument)
  : fileURLToPath(new URL("..", import.meta.url));
const source = await readFile(new URL("survey.cell.js", import.meta.url), "utf8");

async function survey() {
  // Where commands cannot be confined, as on macOS, each needs approval. This script is our own.
  const toolbox = new Toolbox({ workspace: folder, sandbox: "read-only", approve: ({ kind }) => kind === "command" });
  const { items, errorText } = await toolbox.run(source, { owner: "survey" }).finally(() => toolbox.close());
  if (errorText) throw new Error(errorText);
  return items;
}

const started = performance.now();
const items = await survey().catch((error) => {
  console.error(`Cannot survey ${folder}: ${error.message}`);
  process.exit(1);
});
const elapsed = Math.round(performance.now() - started);

const lines = items.map((item) => (item.type === "input_text" ? item.text : ""));
const bytesRead = Number(lines.pop());
const report = lines.join("\n");
const count = (/** @type {number} */ number) => number.toLocaleString("en");
console.log(`${report}\n`);
console.log(`The cell took ${elapsed} ms on ${engines()[0]}.`);
console.log(`It read ${count(bytesRead)} bytes and returned ${count(Buffer.byteLength(report))}.`);
