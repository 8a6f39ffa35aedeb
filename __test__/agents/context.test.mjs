import assert from "node:assert/strict";
import { agentsTest } from "../support/agents.mjs";
import { eventually } from "../support/processes.mjs";

const message = "Do it";
const models = [
  { id: "big", efforts: ["low", "high"], defaultEffort: "low" },
  { id: "small", efforts: ["low", "medium"], defaultEffort: "medium" },
  { id: "secret", hidden: true },
];
const roles = { locked: { description: "Checks.", model: "small", reasoningEffort: "low" } };

agentsTest("the role beats the request, which beats the parent", async ({ open, created }) => {
  const agents = open({ models, roles, root: { model: "big", reasoningEffort: "high" } });
  for (const [request, expected] of [
    [{}, ["big", "high"]],
    [{ model: "small" }, ["small", "medium"]],
    [{ reasoningEffort: "low" }, ["big", "low"]],
    [{ agentType: "locked", model: "big", reasoningEffort: "high" }, ["small", "low"]],
  ]) {
    await agents.spawn({ message, ...request });
    assert.deepEqual([created.at(-1).model, created.at(-1).reasoningEffort], expected);
  }
  await assert.rejects(agents.spawn({ message, model: "huge" }), /"huge".*Valid: big, small\./);
  await assert.rejects(agents.spawn({ message, reasoningEffort: "medium" }), /Valid: low, high\./);
  await assert.rejects(agents.spawn({ message, agentType: "x" }), /Valid: default, explorer, worker, locked\./);
  const shadowed = open({ roles: { explorer: { model: "mine" } } });
  assert.equal((await shadowed.spawn({ message, agentType: "explorer" })).model, "mine");
});

agentsTest("instructions and settings are inherited", async ({ open, created }) => {
  const settings = { cwd: "/project", approvalPolicy: "never", sandbox: "workspace-write", environments: ["local"] };
  const root = { instructions: "Be brief.", skillInstructions: "Skills.", settings };
  await open({ root }).spawn({ message });
  assert.deepEqual([created[0].instructions, created[0].settings], ["Be brief.\n\nSkills.", settings]);
  const plain = open({ root: { ...root, includeSkillInstructions: false } });
  await plain.spawn({ message });
  assert.deepEqual([created[1].instructions, plain.instructions()], ["Be brief.", "Be brief."]);
});

agentsTest("what a read-only agent spawns is read-only", async ({ open, created }) => {
  const agents = open({ root: { settings: { sandbox: "workspace-write" } } });
  await agents.spawn({ message, taskName: "a", agentType: "explorer" });
  await agents.spawn({ message, from: "a", agentType: "worker" });
  assert.deepEqual([created[1].readOnly, created[1].settings.sandbox], [true, "read-only"]);
});

agentsTest(
  "a read-only agent can report to its ancestors, and cannot direct an agent that writes",
  async ({ open }) => {
    const agents = open();
    await agents.spawn({ message, taskName: "reader", agentType: "explorer" });
    await agents.spawn({ message, taskName: "other_reader", agentType: "explorer" });
    await agents.spawn({ message, taskName: "writer" });
    const send = async (target) => (await agents.sendMessage({ from: "reader", target, message })).path;
    await assert.rejects(send("/root/writer"), { code: "permission_denied", message: /cannot direct \/root\/writer/ });
    assert.deepEqual([await send("/root"), await send("/root/other_reader")], ["/root", "/root/other_reader"]);
  },
);

agentsTest("a fork has the messages and final answers, and nothing else", async ({ open, host, created }) => {
  const kept = ["system", "developer", "user", "assistant"].map((role) => ({ role, text: role }));
  const dropped = [
    { role: "assistant", type: "reasoning" },
    { role: "assistant", phase: "commentary" },
    { role: "assistant", type: "function_call", name: "spawn_agent" },
    { role: "tool" },
  ];
  const fork = ({ threadId }) => (threadId === "top" ? [...kept, ...dropped] : []);
  const agents = open({ host: { ...host, fork }, root: { threadId: "top" } });
  await agents.spawn({ message, forkContext: true });
  await agents.spawn({ message });
  assert.deepEqual([created[0].history, created[1].history], [kept, undefined]);
  await assert.rejects(open().spawn({ message, forkContext: true }), /cannot fork/);
});

agentsTest("the description lists five visible models, and each role's locks", async ({ open }) => {
  const more = [3, 4, 5, 6].map((number) => ({ id: `model${number}` }));
  const tools = open({ models: [...models, ...more], roles }).definitions();
  assert.equal(tools.map(({ name }) => name).join(), "spawn_agent,send_message,wait_agent,close_agent,list_agents");
  assert.match(tools[0].description, /inherits your model[^]*- big: Efforts: low \(default\), high\.[^]*model5$/);
  assert.doesNotMatch(tools[0].description, /secret|model6/);
  assert.match(
    tools[0].inputSchema.properties.agent_type.description,
    /^default: .*\nexplorer: .*\nworker: .*\nlocked: Checks\..*model small.*effort low\.$/,
  );
});

agentsTest("the start hook adds context once, and hooks know the child", async ({ open, turn }) => {
  const inputs = [];
  const start = (input) => (inputs.push(input), { hookSpecificOutput: { additionalContext: "From the hook" } });
  const agents = open({ hooks: { SubagentStart: start, UserPromptSubmit: (input) => void inputs.push(input) } });
  const { agentId } = await agents.spawn({ message, agentType: "worker" });
  const first = await turn(0);
  assert.deepEqual([first.text, first.context], ["From the hook\n\nDo it", ["From the hook"]]);
  await agents.sendMessage({ target: agentId, message: "More", interrupt: true });
  assert.equal((await turn(1)).text, "More");
  assert.deepEqual(
    inputs.map((input) => [input.hook_event_name, input.agent_id, input.agent_type]),
    ["SubagentStart", "UserPromptSubmit", "UserPromptSubmit"].map((event) => [event, agentId, "worker"]),
  );
  assert.throws(() => open({ hooks: { SessionStart: start } }), /Unknown hook "SessionStart"/);
});

agentsTest("a stop hook that blocks prompts the child again", async ({ open, turn }) => {
  const inputs = [];
  const run = (input) => (inputs.push(input) === 1 ? { decision: "block", reason: "Run the tests" } : undefined);
  const hooks = { SubagentStop: ["work", "explorer|worker"].map((matcher) => ({ matcher, run })) };
  const agents = open({ hooks, root: { transcriptPath: "/logs/root" } });
  await agents.spawn({ message, agentType: "worker" });
  (await turn(0)).answer("First");
  assert.equal((await turn(1)).text, "Run the tests");
  (await turn(1)).answer("Second");
  assert.match((await agents.wait()).text, /^<subagent_notification>\n.*\nSecond\n<\/subagent_notification>$/);
  assert.deepEqual(
    inputs.map((it) => [it.transcript_path, it.agent_transcript_path, it.last_assistant_message, it.stop_hook_active]),
    [
      ["/logs/root", "/logs/thread-1", "First", false],
      ["/logs/root", "/logs/thread-1", "Second", true],
    ],
  );
});

agentsTest("a hook that throws or always blocks cannot hold a child", async ({ open, host }) => {
  const hooks = {
    SubagentStart: () => Promise.reject(new Error("broken")),
    SubagentStop: () => ({ decision: "block", reason: "Again" }),
  };
  const agents = open({ host: { ...host, prompt: () => "ok" }, hooks });
  const { path } = await agents.spawn({ message });
  assert.equal((await agents.wait({ targets: [path] })).agents[0].status, "completed");
});

for (const decision of ["approve", "deny"]) {
  agentsTest(`a review's approval surfaces on the parent: ${decision}`, async ({ open, host }) => {
    const events = [];
    const fired = [];
    const agents = open({
      host: {
        ...host,
        prompt({ threadId }) {
          for (const type of ["reasoning", "agent_reasoning"]) agents.surface(threadId, { type, text: "Hmm" });
          return agents.requestApproval(threadId, { command: "make" });
        },
      },
      hooks: { SubagentStart: () => void fired.push(1), SubagentStop: () => void fired.push(2) },
      onEvent: (event) => events.push(event),
    });
    const review = agents.review({ message });
    const { approvalId, request } = await eventually(() => events[1]);
    assert.deepEqual([events[0].type, request], ["reasoning", { command: "make" }]);
    assert.deepEqual(
      ["other", approvalId, approvalId].map((id) => agents.decide(id, decision)),
      [false, true, false],
    );
    assert.equal((await review).text, decision);
    assert.deepEqual([events.length, fired, agents.takeMail().messages], [2, [], []]);
  });
}

agentsTest("a root that was aborted and resumed can be approved again", async ({ open }) => {
  const agents = open({ onEvent: ({ approvalId }) => agents.decide(approvalId, "approve") });
  await agents.abort();
  agents.resume();
  assert.equal(await agents.requestApproval("/root", {}), "approve");
});

agentsTest("a request that nobody can answer is denied", async ({ open }) => {
  const deaf = open();
  const listening = open({ onEvent() {} });
  for (const agents of [deaf, listening]) await agents.spawn({ message, taskName: "a" });
  assert.equal(await deaf.requestApproval("a", {}), "deny");
  const asked = listening.requestApproval("a", {});
  await listening.closeAgent({ target: "a" });
  assert.equal(await asked, "deny");
});

agentsTest("a request ends with its turn", async ({ open, turn }) => {
  const agents = open({ onEvent() {} });
  await agents.spawn({ message, taskName: "a" });
  const asked = agents.requestApproval("a", {});
  (await turn(0)).fail(new Error("lost"));
  assert.equal(await asked, "deny");
});
