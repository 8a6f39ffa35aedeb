import { ExecSessions, Workspace } from "../../index.js";
import { isLinux, temporaryFolder } from "./processes.mjs";

const exec = new ExecSessions({ workspace: new Workspace({ cwd: temporaryFolder(), sandbox: "read-only" }) });

/** Where this is false, as on macOS, every command in a sandbox needs approval. */
export const canConfine = (await exec.bash({ command: "true" }).finally(() => exec.close())).status === "success";
if (isLinux && !canConfine && process.env.CI) throw new Error("CI skips no test, and this kernel lacks Landlock");

/** Approves what would have run unasked if commands could be confined. */
export const approveUnconfinable = ({ reason }) => /cannot confine/.test(reason);
