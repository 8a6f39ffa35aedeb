// Runs the Rust tests, then __test__ under Node and under Bun, on what `npm run build` has built.
// With arguments, it runs only the JavaScript tests whose paths in __test__ start with one of them.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { engines } from "../index.js";
import { hostTarget, root, run, testFiles } from "./setup.mjs";

const chosen = process.argv.slice(2);
if (chosen.length === 0) {
  // With the build's own settings, nothing but the tests has to be compiled.
  const features = engines().includes("v8") ? ["--features", "v8"] : [];
  run("cargo", ["test", "--quiet", "--locked", "--release", "--target", hostTarget(), ...features]);
}

const isChosen = (/** @type {string} */ path) => chosen.length === 0 || chosen.some((start) => path.startsWith(start));
const files = testFiles((path) => isChosen(path) && !path.startsWith("opencode/"));

// The tests mostly wait, so the two runtimes go side by side. Bun's report is held back until Node's is complete.
const node = spawn(process.execPath, ["--test", "--test-reporter=spec", ...files], { cwd: root, stdio: "inherit" });
const bun = spawn("bun", ["test", "--timeout=60000", ...files], { cwd: root, stdio: ["ignore", "pipe", "pipe"] });
let bunReport = "";
for (const stream of [bun.stdout, bun.stderr]) stream.setEncoding("utf8").on("data", (text) => (bunReport += text));
const [[nodeCode], [bunCode]] = await Promise.all([once(node, "close"), once(bun, "close")]);
console.log(bunReport);
console.log(`Node ${nodeCode === 0 ? "passed" : "failed"}. Bun ${bunCode === 0 ? "passed" : "failed"}.`);
process.exitCode = nodeCode === 0 && bunCode === 0 ? 0 : 1;
