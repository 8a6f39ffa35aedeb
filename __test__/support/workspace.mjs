import { lstatSync, mkdirSync, readFileSync, readdirSync, readlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { ExecSessions, Workspace } from "../../index.js";
import { temporaryFolder } from "./processes.mjs";
import { noSshd, startSshd } from "./ssh.mjs";

export function writeTree(folder, files) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
}

/** Every file's content, every link's target and every empty folder. */
export function readTree(folder, encoding = "utf8", prefix = "") {
  const describe = (name) => {
    const path = join(folder, name);
    if (lstatSync(path).isSymbolicLink()) return [[prefix + name, `-> ${readlinkSync(path)}`]];
    if (lstatSync(path).isFile()) return [[prefix + name, readFileSync(path, encoding)]];
    const inside = Object.entries(readTree(path, encoding, `${prefix}${name}/`));
    return inside.length > 0 ? inside : [[`${prefix}${name}/`, ""]];
  };
  return Object.fromEntries(readdirSync(folder).flatMap(describe));
}

export const patch = (...lines) => ["*** Begin Patch", ...lines, "*** End Patch"].join("\n");

/**
 * One test for each of `places`. `folder` is the environment's, and `outside` is beside it.
 * `open(options)` makes a workspace, and `sessions(workspace)` exec sessions on it. All are closed afterwards.
 */
export function workspaceTest(name, body, { places = ["local", "ssh"], skip } = {}) {
  for (const place of places) {
    test(`${name} (${place})`, { timeout: 60_000, skip: skip || (place === "ssh" && noSshd) }, async () => {
      const top = temporaryFolder();
      const folder = join(top, "work space");
      const outside = join(top, "outside");
      for (const path of [folder, outside]) mkdirSync(path);
      const host = place === "ssh" ? await startSshd() : undefined;
      const closing = [];
      const keep = (object) => (closing.unshift(object), object);
      const open = (options) =>
        keep(new Workspace({ environments: [{ id: place, cwd: folder, ssh: host?.ssh }], ...options }));
      const sessions = (workspace) => keep(new ExecSessions({ workspace, stateDir: join(top, "state") }));
      try {
        await body({ place, host, folder, outside, open, sessions, ws: open() });
      } finally {
        for (const object of closing) await object.close();
        host?.stop();
      }
    });
  }
}

/** An `approve` callback that gives `answers` in turn, and keeps what it was asked in `.asked`. */
export function answering(...answers) {
  const approve = (request) => (approve.asked.push(request), answers.shift() ?? "deny");
  return Object.assign(approve, { asked: [] });
}
