// A script such as a model writes. It runs inside a cell, where `tools` and `text` are all that it has.
const SOURCE = /\.(c|cc|cpp|cs|css|go|h|html|java|[cm]?[jt]sx?|kt|md|php|py|rb|rs|sh|sql|swift|toml|ya?ml)$/;
const SKIPPED = /^(\..*|node_modules|target|dist|build|vendor|__pycache__)$/;

let unreadable = 0;
const skip = () => void unreadable++;

/** Runs `work` on 64 items at a time. */
async function inParallel(items, work) {
  const queue = items.values();
  const lane = async () => {
    for (const item of queue) await work(item).catch(skip);
  };
  await Promise.all(Array.from({ length: 64 }, lane));
}

const paths = [];
async function list(folder, subfolders) {
  for (const { name, isFile, isFolder } of await tools.list_dir({ path: folder })) {
    if (isFolder && !SKIPPED.test(name)) subfolders.push(`${folder}${name}/`);
    if (isFile && SOURCE.test(name)) paths.push(folder + name);
  }
}
let level = [];
await list("", level);
while (level.length > 0) {
  const next = [];
  await inParallel(level, (folder) => list(folder, next));
  level = next;
}

const files = [];
await inParallel(paths, async (path) => {
  const content = await tools.read_file({ path });
  files.push({ path, lines: content.split("\n").filter((line) => line.trim()).length });
});

const total = (group) => group.reduce((sum, file) => sum + file.lines, 0);
const kinds = Object.entries(Object.groupBy(files, (file) => file.path.split(".").at(-1)));
text(`${files.length} source files, ${total(files)} lines that are not blank`);
for (const [kind, group] of kinds.sort((a, b) => total(b[1]) - total(a[1])).slice(0, 5)) {
  text(`  .${kind.padEnd(5)} ${String(group.length).padStart(6)} files ${String(total(group)).padStart(9)} lines`);
}
for (const { path, lines } of files.sort((a, b) => b.lines - a.lines).slice(0, 3)) text(`  long: ${path} (${lines})`);
if (unreadable > 0) text(`${unreadable} could not be read`);

const commands = ["git rev-list --count HEAD", "git log -1 --format=%s"];
const [commits, latest] = await Promise.all(commands.map((cmd) => tools.exec_command({ cmd })));
text(commits.exitCode === 0 ? `${commits.output.trim()} commits, the latest: ${latest.output.trim()}` : "No commits");
