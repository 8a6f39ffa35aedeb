// A script such as a model writes. It runs inside a cell, where `tools` and `text` are all that it has.
const SOURCE = "*.{c,cc,cpp,cs,css,go,h,html,java,js,jsx,mjs,ts,tsx,mts,cts,kt,md,php,py,rb,rs,sh,sql,swift,toml,yml}";
const queue = (await tools.glob({ pattern: SOURCE })).paths.filter((path) => !path.includes("node_modules/")).values();

const files = [];
let bytes = 0;
let unreadable = 0;
async function readSome() {
  for (const path of queue) {
    const content = await tools.read_file({ path }).catch(() => void unreadable++);
    if (content === undefined) continue;
    bytes += encodeURI(content).replaceAll(/%../g, "x").length;
    files.push({ path, lines: content.split("\n").filter((line) => line.trim()).length });
  }
}
await Promise.all(Array.from({ length: 64 }, readSome));

const total = (group) => group.reduce((sum, file) => sum + file.lines, 0);
const kinds = Object.entries(Object.groupBy(files, (file) => file.path.split(".").at(-1)));
text(`${files.length} source files, ${total(files)} lines that are not blank`);
for (const [kind, group] of kinds.sort((a, b) => total(b[1]) - total(a[1])).slice(0, 5)) {
  text(`  .${kind.padEnd(5)} ${String(group.length).padStart(6)} files ${String(total(group)).padStart(9)} lines`);
}
for (const { path, lines } of files.sort((a, b) => b.lines - a.lines).slice(0, 3)) text(`  long: ${path} (${lines})`);
if (unreadable > 0) text(`${unreadable} could not be read`);

const commands = ["git rev-list --count HEAD", "git log -1 --format=%s"];
// Where the system cannot confine a command, it is refused.
const git = (cmd) => tools.exec_command({ cmd }).catch((refusal) => ({ output: refusal }));
const [commits, latest] = await Promise.all(commands.map(git));
text(
  commits.exit_code === 0
    ? `${commits.output.trim()} commits, the latest: ${latest.output.trim()}`
    : `git: ${commits.output.trim().split("\n")[0]}`,
);
// For survey.mjs, which shows it beside the size of this report.
text(bytes);
