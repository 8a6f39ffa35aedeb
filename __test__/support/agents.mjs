import { test } from "node:test";
import { Agents } from "../../index.js";
import { eventually, latch } from "./processes.mjs";

/** A host whose model is the test: each turn waits for `answer` or `fail`. `turn(n)` waits for the nth to start. */
export function scriptedHost() {
  const created = [];
  const turns = [];
  const aborted = [];
  const host = {
    create(agent) {
      const threadId = `thread-${created.push(agent)}`;
      return { threadId, transcriptPath: `/logs/${threadId}` };
    },
    prompt(turn, { signal }) {
      const answer = latch();
      turns.push({ ...turn, signal, answer: answer.open, fail: (error) => answer.open(Promise.reject(error)) });
      return answer;
    },
    abort: ({ path }) => aborted.push(path),
  };
  return { host, created, turns, aborted, turn: (index) => eventually(() => turns[index]) };
}

/** A test with a scripted host, and `open(options)` to make trees on it. They are closed afterwards. */
export function agentsTest(name, body) {
  test(name, { timeout: 30_000 }, async () => {
    const script = scriptedHost();
    const all = [];
    const open = (options) => all[all.push(new Agents({ host: script.host, ...options })) - 1];
    try {
      await body({ ...script, open });
    } finally {
      await Promise.all(all.map((agents) => agents.close()));
    }
  });
}

export const statuses = (agents) => Object.fromEntries(agents.list().map(({ path, status }) => [path, status]));
export const reaches = (agents, path, status) => eventually(() => statuses(agents)[path] === status);
