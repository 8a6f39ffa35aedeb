import assert from "node:assert/strict";
import { agentsTest, reaches, statuses } from "../support/agents.mjs";
import { never } from "../support/cells.mjs";
import { eventually, latch } from "../support/processes.mjs";
import { seeded } from "../support/random.mjs";

const task = (taskName, options) => ({ message: "Do it", taskName, ...options });

agentsTest("a child runs, completes, takes another message, and is closed", async ({ open, host, turn }) => {
  const created = latch();
  const agents = open({ host: { ...host, create: () => created } });
  const spawning = agents.spawn(task("a"));
  assert.equal(statuses(agents)["/root/a"], "pending_init");
  created.open("thread");
  const { agentId, path, status } = await spawning;
  assert.deepEqual([path, status], ["/root/a", "running"]);

  (await turn(0)).answer("Done");
  const waited = await agents.wait({ targets: [agentId] });
  assert.deepEqual([waited.agents[0].status, waited.agents[0].text, waited.timedOut], ["completed", "Done", false]);
  await agents.sendMessage({ target: "a", message: "More" });
  assert.equal((await turn(1)).text, "More");
  assert.equal((await agents.closeAgent({ target: path })).status, "running");
  assert.deepEqual(statuses(agents), { "/root": "running", "/root/a": "shutdown" });
  await assert.rejects(agents.sendMessage({ target: "a", message: "More" }), { code: "closed" });
});

agentsTest("a message waits for a running turn, or interrupts it", async ({ open, turn, turns, aborted }) => {
  const agents = open();
  await agents.spawn(task("a"));
  await turn(0);
  await agents.sendMessage({ target: "a", message: "one" });
  await agents.sendMessage({ target: "a", message: "two" });
  assert.equal(turns.length, 1);
  turns[0].answer("ok");
  assert.equal((await turn(1)).text, "one\n\ntwo");
  await agents.sendMessage({ target: "a", message: "stop that", interrupt: true });
  assert.equal((await turn(2)).text, "stop that");
  assert.deepEqual([turns[1].signal.aborted, aborted], [true, ["/root/a"]]);
});

agentsTest("a wait times out, ends on mail, and can be aborted", async ({ open }) => {
  const agents = open();
  await agents.spawn(task("a"));
  const quiet = await agents.wait({ timeoutMs: 1 });
  assert.deepEqual([quiet.timedOut, quiet.agents[0].status, quiet.messages], [true, "running", []]);
  const waiting = agents.wait();
  await agents.sendMessage({ from: "/root/a", target: "/root", message: "A question" });
  assert.match((await waiting).text, /<agent_message>\nFrom \/root\/a:\nA question/);
  await assert.rejects(agents.wait({ signal: AbortSignal.abort() }), { code: "aborted" });
});

agentsTest("paths, names and targets", async ({ open }) => {
  const agents = open();
  await agents.spawn(task("a"));
  assert.equal((await agents.spawn(task("b", { from: "/root/a" }))).path, "/root/a/b");
  assert.match((await agents.spawn(task())).path, /^\/root\/[a-z0-9_]+$/);
  assert.equal((await agents.sendMessage({ from: "a", target: "b", message: "Hi" })).path, "/root/a/b");
  assert.equal((await agents.sendMessage({ target: "a/b", message: "Hi" })).path, "/root/a/b");
  for (const name of ["root", "A", "a/b", "..", ""]) await assert.rejects(agents.spawn(task(name)), /task name/);
  await assert.rejects(agents.spawn(task("a")), /exists already/);
  await assert.rejects(agents.spawn({ message: " \n" }), /blank/);
  await assert.rejects(agents.sendMessage({ target: "a", message: "" }), /blank/);
  for (const target of ["b", "a/../a", "/root/c"]) {
    await assert.rejects(agents.sendMessage({ target, message: "Hi" }), /no agent.*\/root\/a\/b/);
  }
  await assert.rejects(agents.closeAgent({ from: "/root/a/b", target: "/root/a" }), { code: "permission_denied" });
});

agentsTest("a task name cannot stand for another agent's thread", async ({ open, host }) => {
  const agents = open({ host: { ...host, create: ({ path }) => `of_${path.slice(6)}` } });
  for (const name of ["a", "of_a"]) await agents.spawn(task(name));
  await agents.sendMessage({ from: "of_a", target: "/root", message: "Hi" });
  assert.equal(agents.takeMail().messages[0].author, "/root/a");
});

agentsTest("one limit covers the tree, and a finished agent holds no slot", async ({ open, created, turn }) => {
  const agents = open({ maxThreads: 2 });
  await agents.spawn(task("a"));
  await assert.rejects(agents.spawn(task("b", { from: "a" })), /agent thread limit reached/);
  assert.equal(created.length, 1);
  (await turn(0)).answer("ok");
  await agents.wait();
  await agents.spawn(task("b"));
  await assert.rejects(agents.sendMessage({ target: "a", message: "Again" }), { code: "agent_limit" });
});

agentsTest("the defaults hold against spawns that come at once", async ({ open, created }) => {
  const agents = open();
  const results = await Promise.allSettled(Array.from({ length: 50 }, () => agents.spawn(task())));
  assert.deepEqual([results.filter(({ value }) => value).length, created.length], [7, 7]);
  const deep = open();
  await deep.spawn(task("a"));
  await deep.spawn(task("b", { from: "a" }));
  await assert.rejects(deep.spawn(task("c", { from: "a/b" })), /depth limit of 2/);
});

agentsTest("a host call that fails or hangs frees its slot", async ({ open, host }) => {
  const broken = () => Promise.reject(new Error("no service"));
  const limits = { maxThreads: 2, hostTimeoutMs: 200, turnTimeoutMs: 200 };
  for (const call of [broken, never, () => 7]) {
    const agents = open({ host: { ...host, create: call }, ...limits });
    for (const _ of [1, 2]) await assert.rejects(agents.spawn(task("a")), { code: "host_failed" });
    assert.deepEqual(statuses(agents), { "/root": "running" });
  }
  for (const prompt of [broken, never]) {
    const agents = open({ host: { ...host, prompt, abort: never }, ...limits });
    await agents.spawn(task("a"));
    assert.equal((await agents.wait({ targets: ["a"] })).agents[0].status, "errored");
    await agents.spawn(task("b"));
  }
});

agentsTest("two agents cannot share a thread", async ({ open, host }) => {
  const agents = open({ host: { ...host, create: () => "same" } });
  const [first, second] = await Promise.allSettled(["a", "b"].map((name) => agents.spawn(task(name))));
  assert.equal(first.value.threadId, "same");
  assert.match(second.reason.message, /"same", which is in use/);
  assert.deepEqual(statuses(agents), { "/root": "running", "/root/a": "running" });
});

agentsTest("aborting or closing a parent stops its descendants only", async ({ open, turn, aborted }) => {
  const agents = open();
  for (const [name, from] of [["a"], ["b", "a"], ["ab"]]) await agents.spawn(task(name, { from }));
  await turn(2);
  await agents.abort("a");
  assert.deepEqual(Object.values(statuses(agents)), ["running", "interrupted", "interrupted", "running"]);
  assert.deepEqual(aborted.toSorted(), ["/root/a", "/root/a/b"]);
  await agents.sendMessage({ target: "a", message: "Go on" });
  await reaches(agents, "/root/a", "running");
  await agents.closeAgent({ target: "a" });
  assert.deepEqual(Object.values(statuses(agents)), ["running", "shutdown", "shutdown", "running"]);
});

agentsTest("no order of calls passes the limit or leaks a slot", async ({ open, turns }) => {
  const agents = open({ maxThreads: 4 });
  const random = seeded(14);
  const anyone = () => agents.list()[random(agents.list().length)].path;
  const moves = [
    () => agents.spawn(task(undefined, { from: anyone() })),
    () => agents.spawn(task()),
    () => agents.sendMessage({ target: anyone(), message: "Hi", interrupt: random(2) === 0 }),
    () => turns.at(-1 - random(3))?.answer("ok"),
    () => agents.closeAgent({ target: anyone() }),
    () => agents.abort(anyone()),
  ];
  const atWork = () => agents.list().filter(({ status }) => ["running", "pending_init"].includes(status)).length;
  const refusals = /^(agent_limit|closed|aborted|permission_denied|invalid_arguments|host_failed|unknown_agent)$/;
  for (let step = 0; step < 300; step++) {
    const outcomes = await Promise.allSettled([1, 2, 3].map(() => moves[random(moves.length)]()));
    for (const { reason } of outcomes) if (reason) assert.match(reason.code, refusals);
    assert.ok(atWork() <= 4);
  }
  await agents.abort();
  await eventually(() => atWork() === 1);
  for (const _ of [1, 2, 3]) await agents.spawn(task());
});

agentsTest("what is stopped before it starts leaves nothing running", async ({ open, host }) => {
  const agents = open({
    host: { ...host, create: (agent) => (agent.path === "/root/a" ? never() : "thread") },
    hostTimeoutMs: 300,
  });
  await assert.rejects(agents.spawn(task("x", { signal: AbortSignal.abort() })), { code: "aborted" });
  const parent = assert.rejects(agents.spawn(task("a")), { code: "host_failed" });
  await agents.spawn(task("b", { from: "a" }));
  await parent;
  assert.deepEqual(statuses(agents), { "/root": "running", "/root/a/b": "shutdown" });
});
