import assert from "node:assert/strict";
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { startHost, temporaryFolder } from "./support/processes.mjs";

async function runOneCommand({ Toolbox }, folder) {
  const box = new Toolbox({ workspace: folder, stateDir: folder, sandbox: "full-access" });
  await box.call("exec_command", { cmd: "echo dummy-secret" }, { owner: "one", callId: "call-7" });
  await box.close();
}

/** What a host writes to its standard error with these variables. */
async function errorsWith(env) {
  const folder = temporaryFolder();
  const errors = join(folder, "errors");
  const { exited } = startHost(runOneCommand, { env, args: [folder], shellSetup: `exec 2> ${errors}` });
  assert.deepEqual(await exited, [0, null]);
  return readFileSync(errors, "utf8");
}

test("nothing is logged by default", async () => {
  assert.equal(await errorsWith({ AGENT_TACK_LOG: "" }), "");
});

test("the level info names each call, and no process", async () => {
  const log = await errorsWith({ AGENT_TACK_LOG: "info" });
  assert.match(log, /owner="one" tool="exec_command" call_id="call-7"}: a call ended is_error=false/);
  assert.doesNotMatch(log, /pid=/);
});

test("a log file is private, and has processes but no text of a command", async () => {
  const file = join(temporaryFolder(), "log");
  assert.equal(await errorsWith({ AGENT_TACK_LOG: "debug", AGENT_TACK_LOG_FILE: file }), "");
  assert.match(readFileSync(file, "utf8"), /a command ended pid=\d+ exit=Code\(0\)/);
  assert.doesNotMatch(readFileSync(file, "utf8"), /dummy-secret/);
  assert.equal(statSync(file).mode & 0o777, 0o600);
});

test("a wrong level is named, and the host still runs", async () => {
  assert.match(await errorsWith({ AGENT_TACK_LOG: "loud" }), /must be warn, info or debug, and it is "loud"/);
});
