import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { untilExists } from "../../support/exec.mjs";
import { eventually } from "../../support/processes.mjs";
import { commandReply } from "../../support/toolbox.mjs";
import { VERSIONS } from "./api.mjs";
import { startOpencode, write } from "./opencode.mjs";

export { untilExists };

/** Declares tests for each version of opencode. They share one server, and each gets it and a new session. `files` are the project's. */
export function onEachVersion({ files = {}, ...settings }, declare) {
  for (const version of Object.keys(VERSIONS)) {
    describe(`opencode ${version}`, () => {
      let opencode;
      before(async () => {
        opencode = await startOpencode(version, settings);
        for (const [name, text] of Object.entries(files)) write(join(opencode.project, name), text);
      });
      after(() => opencode.close());
      declare(
        (name, body, options) =>
          test(name, { timeout: 90_000, ...options }, async () => body(opencode, await opencode.session())),
        version,
      );
    });
  }
}

export const call = (tool, input = {}) => ({ tool, input });
export const sh = (cmd, more) => call("exec_command", { cmd, ...more });
export const cell = (source) => call("exec", { source });
export const printed = (result) => result.replace(/^Script completed.*\n?/, "");
export const rule = (permission, pattern, action) => ({ permission, pattern, action });

/** The requests that notifications holding `text` have caused. */
export const wakeUps = (model, text) =>
  model.requests.filter(
    ({ prompt, index }) => index === 0 && prompt.includes("_notification>") && prompt.includes(text),
  );
export const wakeUp = (model, text) => eventually(() => wakeUps(model, text)[0], 30_000);

/** Has a new session woken. Any wake-up that was due before has then been sent. */
export async function laterWakeUp({ model, project, session }) {
  const file = crypto.randomUUID();
  const [started] = await (await session()).run([sh(untilExists(file), { yield_time_ms: 1 })]);
  write(join(project, file), "");
  await wakeUp(model, commandReply(started).sessionId);
}
