// The driver: each contender has a process of its own, and they take turns, so that all meet the same machine.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

export const chosen = (variable, all) => all.filter((name) => process.env[variable]?.split(",").includes(name) ?? true);
export const median = (numbers) => numbers.toSorted((a, b) => a - b)[numbers.length >> 1];
export const rounded = (number) => Number(number.toPrecision(3)).toLocaleString("en");

/** How to start a contender on the `cases.mjs` in `folder`. Those with `bun` in their name run under Bun. */
export const runner = (folder) => (contender) => [
  ...(contender.includes("bun") ? ["bun"] : [process.execPath, "--no-node-snapshot"]),
  join(folder, "cases.mjs"),
  contender,
];

export function scratchFolder(parent = tmpdir()) {
  const folder = mkdtempSync(join(parent, "tack-bench-"));
  process.on("exit", () => rmSync(folder, { recursive: true }));
  return folder;
}

function connect([program, ...args]) {
  const child = spawn(program, args, { stdio: ["pipe", "pipe", "inherit"] });
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  const exited = once(child, "exit");
  return {
    async ask(name) {
      child.stdin.write(`${name}\n`);
      const { value } = await lines.next();
      if (!value) throw new Error(`${args.at(-1) ?? program} died in ${name}`);
      return JSON.parse(value);
    },
    close() {
      child.stdin.end();
      // A contender can hang in its exit, once it has answered.
      setTimeout(() => child.kill("SIGKILL"), 3000).unref();
      return exited;
    },
  };
}

/** Warm: one process each, and the first round is dropped. Cold: a new process for each sample. */
async function collect(name, contenders, command, { rounds, cold }) {
  const links = new Map();
  const replies = new Map(contenders.map((contender) => [contender, []]));
  for (let round = cold ? 0 : -1; round < Number(process.env.ROUNDS ?? rounds); round++) {
    for (const turn of contenders.keys()) {
      const contender = contenders.at((turn + round) % contenders.length);
      if (cold || !links.has(contender)) links.set(contender, connect(command(contender)));
      const reply = await links.get(contender).ask(name);
      if (cold) await links.get(contender).close();
      if (round >= 0) replies.get(contender).push(reply);
    }
  }
  await Promise.all([...links.values()].map((link) => link.close()));
  return replies;
}

/**
 * Prints a Markdown table of medians. In brackets: how many times better the first contender is.
 * Each case is `{ rounds, cold?, without?, metrics: { key: label } }`; a label that ends in "second" or "/s" is a rate.
 */
export async function compare(title, everyone, command, cases) {
  const contenders = chosen("PEERS", everyone);
  console.log(`\n| ${title} | ${contenders.join(" | ")} |\n|${"---|".repeat(contenders.length + 1)}`);
  for (const name of chosen("CASES", Object.keys(cases))) {
    const { metrics, without = [] } = cases[name];
    const replies = await collect(
      name,
      contenders.filter((contender) => !without.includes(contender)),
      command,
      cases[name],
    );
    const answers = new Set([...replies.values()].flat().map((reply) => reply.answer));
    if (answers.size > 1) throw new Error(`The answers to ${name} differ: ${[...answers].join(" / ")}`);
    for (const [key, label] of Object.entries(metrics)) {
      const values = contenders.map((contender) =>
        median(replies.get(contender)?.flatMap((reply) => reply[key] ?? []) ?? []),
      );
      const cell = (value, column) => {
        if (value === undefined) return "";
        const ratio = /(second|\/s)$/.test(label) ? values[0] / value : value / values[0];
        return column > 0 && ratio > 0 && ratio < Infinity
          ? `${rounded(value)} (${Number(ratio.toPrecision(2))}x)`
          : rounded(value);
      };
      console.log(`| ${label} | ${values.map(cell).join(" | ")} |`);
    }
  }
}
