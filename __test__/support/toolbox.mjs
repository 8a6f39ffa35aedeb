import { test } from "node:test";
import { Toolbox } from "../../index.js";
import { texts } from "./cells.mjs";
import { approveUnconfinable, canConfine } from "./confinement.mjs";
import { temporaryFolder } from "./processes.mjs";

/** `open(options)` gives a toolbox on `folder`, with `ask(name, input)` for a reply's text and `script(source)` for a cell's. */
export function toolboxTest(name, body) {
  test(name, { timeout: 60_000 }, async () => {
    const folder = temporaryFolder();
    const stateDir = temporaryFolder();
    const all = [];
    function open(options) {
      const approve = canConfine || typeof options?.workspace === "object" ? undefined : approveUnconfinable;
      const box = all[all.push(new Toolbox({ workspace: folder, stateDir, approve, ...options })) - 1];
      async function ask(tool, input, more) {
        const reply = await box.call(tool, input, { owner: "one", ...more });
        return (reply.isError ? "ERROR " : "") + texts(reply).join("\n");
      }
      const script = async (source, more) =>
        (await ask("exec", { source }, more)).replace(/^Script completed.*\n?/, "");
      return { box, ask, script };
    }
    try {
      await body({ folder, stateDir, open });
    } finally {
      await Promise.all(all.map((box) => box.close()));
    }
  });
}

export const patchTo = (path) => `*** Begin Patch\n*** Add File: ${path}\n+hello\n*** End Patch`;

/** Takes a model's reply about a command apart: its status line, what that says, and the output below it. */
export function commandReply(text) {
  const [, status, output] = text.match(/^(.*)\n?([^]*)$/);
  const exitCode = status.match(/^(?:ERROR )?Exit code (-?\d+)\./)?.[1];
  const sessionId = status.match(/^Still running as session_id (\w+)\./)?.[1];
  const artifact = status.match(/the artifact "(.*?)"/)?.[1];
  return { status, output, exitCode: exitCode && Number(exitCode), sessionId, artifact };
}
