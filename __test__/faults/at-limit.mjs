// Tries one limit from both sides, in its working folder: at-limit.mjs NAME
import assert from "node:assert/strict";
import { procStatus } from "../support/processes.mjs";
import { LIMITS } from "./limits.mjs";

const { limit, margin = 1, peakMb = 250, refused, at } = LIMITS[process.argv[2]];
assert.equal(await at(limit), undefined);
assert.match(`${await at(limit + margin)}`, refused);
// On Linux, `maxRSS` also counts what the parent had before the exec.
const usedMb = (procStatus(process.pid, "VmHWM") ?? process.resourceUsage().maxRSS) / 1024;
assert.ok(usedMb < peakMb, `The host grew to ${usedMb} MB`);
