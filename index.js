"use strict";
// Loads the addon: the one that a build has put beside this file, or else the one in this platform's package.

const PLATFORMS = ["linux-x64-gnu", "linux-arm64-gnu", "darwin-arm64", "darwin-x64"];
const isLinux = process.platform === "linux";
const NEEDS = isLinux ? " It needs glibc 2.35 or later, which Alpine does not have." : "";
const platform = `${process.platform}-${process.arch}${isLinux ? "-gnu" : ""}`;

/** @type {(code: string, message: string, cause?: unknown) => Error} */
const failure = (code, message, cause) => Object.assign(new Error(`agent-tack ${message}`, { cause }), { code });

function find() {
  const beside = `${__dirname}/agent-tack.${platform}.node`;
  if (require("node:fs").existsSync(beside)) return beside;
  if (!PLATFORMS.includes(platform)) {
    const advice = process.platform === "win32" ? "On Windows, run it in WSL." : `It has: ${PLATFORMS.join(", ")}.`;
    throw failure("unsupported_platform", `has no binary for ${process.platform}-${process.arch}. ${advice}`);
  }
  try {
    return require.resolve(`agent-tack-${platform}`);
  } catch (cause) {
    const advice = "Install agent-tack again, with optional dependencies. In a clone, run `npm run build`.";
    throw failure("missing_binary", `lacks its package agent-tack-${platform}. ${advice}${NEEDS}`, cause);
  }
}

function load() {
  const path = find();
  try {
    return require(path);
  } catch (cause) {
    throw failure("missing_binary", `cannot load ${path}: ${Object(cause).message}. Install it again.${NEEDS}`, cause);
  }
}

const addon = load();

// Node finds the names for `import` only in plain assignments.
exports.AgentJobs = addon.AgentJobs;
exports.Agents = addon.Agents;
exports.CapturedProcess = addon.CapturedProcess;
exports.CellRuntime = addon.CellRuntime;
exports.ExecSessions = addon.ExecSessions;
exports.Policy = addon.Policy;
exports.PromptGate = addon.PromptGate;
exports.Toolbox = addon.Toolbox;
exports.Workspace = addon.Workspace;
exports.describeRequest = addon.describeRequest;
exports.engines = addon.engines;
exports.parseCommand = addon.parseCommand;
exports.scriptName = addon.scriptName;
