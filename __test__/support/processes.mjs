// Looks at real processes, and starts real hosts.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, readlinkSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

export const isLinux = process.platform === "linux";
export const entry = new URL("../../index.js", import.meta.url).href;

/** A promise with its `resolve`, for a test to wait on an event. */
export function latch() {
  let open;
  const promise = new Promise((resolve) => (open = resolve));
  return Object.assign(promise, { open });
}

/** For what has no event, such as the end of a process that is not our child. */
export async function eventually(check, timeoutMs = 10_000) {
  for (const deadline = performance.now() + timeoutMs; ; await sleep(5)) {
    const value = await check();
    if (value) return value;
    if (performance.now() > deadline) throw new Error(`Still false after ${timeoutMs} ms: ${check}`);
  }
}

function processes() {
  return execFileSync("ps", ["-axo", "pid=,ppid=,stat=,command="], { encoding: "utf8" })
    .trim()
    .split("\n")
    .map((line) => line.match(/^\s*(\d+)\s+(\d+)\s+(\S+)\s+(.*)/))
    .map(([, pid, parent, state, command]) => ({ pid: +pid, parent: +parent, zombie: state[0] === "Z", command }));
}

/** The children of `parent` whose command line contains `text`, zombies included. */
export const children = (text, parent = process.pid) =>
  processes().filter((child) => child.parent === parent && child.command.includes(text));

export function descendants(ancestor, all = processes()) {
  return all.filter(({ parent }) => parent === ancestor).flatMap((child) => [child, ...descendants(child.pid, all)]);
}

export const isAlive = (pid) => processes().some((other) => other.pid === pid && !other.zombie);

/** A number from Linux's `/proc/PID/status`, unless the process is gone. */
export function procStatus(pid, key) {
  try {
    return Number(readFileSync(`/proc/${pid}/status`, "utf8").match(new RegExp(`^${key}:\\s*(\\d+)`, "m"))[1]);
  } catch {
    return undefined;
  }
}

/** Runs `body(tack)` in a new process of this runtime, which ends by itself after a minute at most. */
export function startHost(body, { env, args = [], shellSetup = ":" } = {}) {
  const code = `setTimeout(() => process.exit(99), 60_000).unref();
    import(${JSON.stringify(entry)}).then((tack) => (${body})(tack, ...${JSON.stringify(args)}));`;
  const child = spawn("sh", ["-c", `${shellSetup}; exec "$0" -e "$1"`, process.execPath, code], {
    env: { ...process.env, ...env },
    stdio: ["ignore", "pipe", "inherit"],
  });
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  return { child, exited: once(child, "exit"), line: async () => (await lines.next()).value };
}

/** Runs a script in a new process of this runtime, behind the command `wrapper`, and kills it after 100 s. */
export async function runScript(url, args, { cwd, wrapper = [] } = {}) {
  const [program, ...rest] = [...wrapper, process.execPath, "--expose-gc", fileURLToPath(url), ...args];
  const child = spawn(program, rest, {
    cwd,
    stdio: ["ignore", "pipe", "pipe"],
    timeout: 100_000,
    killSignal: "SIGKILL",
  });
  let said = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (said += text));
  const [code, signal] = await once(child, "close");
  return { code: code ?? signal, said };
}

/** On Linux: the processes whose working folder this is. */
export function workingIn(folder) {
  return processes().filter(({ pid }) => {
    try {
      return readlinkSync(`/proc/${pid}/cwd`) === folder;
    } catch {
      return false;
    }
  });
}

const folders = [];
process.on("exit", () => folders.forEach((folder) => rmSync(folder, { recursive: true, force: true })));

export function temporaryFolder(parent = tmpdir()) {
  folders.push(realpathSync(mkdtempSync(join(parent, "tack-"))));
  return folders.at(-1);
}
