// Runs the Rust tests, then __test__ under Node and under Bun, on what `npm run build` has built.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { engines } from "../index.js";
import { hostTarget, installOpencode, root, run } from "./setup.mjs";

// With the build's own settings, nothing but the tests has to be compiled.
const features = engines().includes("v8") ? ["--features", "v8"] : [];
run("cargo", ["test", "--quiet", "--locked", "--release", "--target", hostTarget(), ...features]);

const files = readdirSync(join(root, "__test__"), { recursive: true, encoding: "utf8" })
  .filter((file) => file.endsWith(".test.mjs") && !file.includes("node_modules"))
  .map((file) => `./__test__/${file}`);
installOpencode();
run(process.execPath, ["--test", "--test-reporter=spec", ...files]);
// opencode brings its own Bun.
run("bun", ["test", "--timeout=60000", ...files.filter((file) => !file.includes("/opencode/"))]);
