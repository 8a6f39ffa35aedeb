import { after, before, describe, test } from "node:test";
import { eventually } from "../../support/processes.mjs";
import { VERSIONS } from "./api.mjs";
import { startOpencode } from "./opencode.mjs";

/** Declares tests for each version of opencode. They share one server, and each gets it and a new session. */
export function onEachVersion(settings, declare) {
  for (const version of Object.keys(VERSIONS)) {
    describe(`opencode ${version}`, () => {
      let opencode;
      before(async () => (opencode = await startOpencode(version, settings)));
      after(() => opencode.close());
      declare(
        (name, body) => test(name, { timeout: 90_000 }, async () => body(opencode, await opencode.session())),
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

/** Ends by itself, or as soon as `file` exists. */
export const untilExists = (file) => `for i in $(seq 1500); do [ -e ${file} ] && break; sleep 0.02; done`;

/** The requests that notifications holding `text` have caused. */
export const wakeUps = (model, text) =>
  model.requests.filter(
    ({ prompt, index }) => index === 0 && prompt.includes("_notification>") && prompt.includes(text),
  );
export const wakeUp = (model, text) => eventually(() => wakeUps(model, text)[0], 30_000);
