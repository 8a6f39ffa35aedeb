import { dirname } from "node:path";
import { ExecSessions } from "../../../index.js";

const folder = dirname(process.env.BENCH_FILE);
const exec = new ExecSessions({
  workspace: folder,
  stateDir: folder,
  bashShell: "/bin/sh",
  maxHandles: 200,
  maxTotalArtifactBytes: 3e8,
});

export const start = ([, , cmd], { tty } = {}) => ({
  result: exec
    .execCommand({ cmd, tty, yieldTimeMs: 60_000 })
    .then(({ output, artifact }) => artifact?.sizeBytes ?? output.length),
});

/** Output is asked for here, where the peers push it. */
export async function echoer([, , cmd]) {
  const { sessionId } = await exec.execCommand({ cmd, tty: true, waitFor: "R" });
  return { echo: () => exec.writeStdin({ sessionId, chars: "x", waitFor: "x" }), kill: () => exec.kill({ sessionId }) };
}
