import { ExecSessions, Workspace } from "../../index.js";
import { isLinux, temporaryFolder } from "./processes.mjs";

const workspace = new Workspace({ cwd: temporaryFolder(), sandbox: "read-only" });
const exec = new ExecSessions({ workspace, stateDir: temporaryFolder() });
const probe = await exec.bash({ command: "ls /dev | wc -l" });
await exec.close().then(() => workspace.close());

/** Where this is false, as on macOS, every command in a sandbox needs approval. */
export const canConfine = probe.status === "success";
/** Whether commands get a file system of their own, which has only a dozen devices. */
export const hasView = canConfine && Number(probe.content) <= 13;
const { EXPECT_VIEW = `${hasView}` } = process.env;
if (EXPECT_VIEW !== `${hasView}`) throw new Error(`This system was set up for a view to be ${EXPECT_VIEW}`);
if (isLinux && !canConfine && process.env.CI) throw new Error("CI skips no test, and this kernel lacks Landlock");

/** Approves what would have run unasked if commands could be confined. */
export const approveUnconfinable = ({ reason }) => /cannot confine/.test(reason);
