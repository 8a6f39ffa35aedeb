// Runs the tests that need a real host, on what `npm run build` has built. opencode brings its own Bun.
import { installOpencode, run, testFiles } from "./setup.mjs";

installOpencode();
run(process.execPath, ["--test", "--test-reporter=spec", ...testFiles((path) => path.startsWith("opencode/"))]);
