// Registers the tools and hooks with opencode 2.
import { REPORT_TOOL } from "./children.mjs";
import type { PluginOptions } from "./options.mjs";
import { BEYOND_SANDBOX, UNCHECKED_COMMAND } from "./permissions.mjs";
import { type Notification, Runtime } from "./runtime.mjs";
import { V2Host } from "./v2-host.mjs";
import type { V2Content, V2Context, V2Request, V2Rule, V2Tool } from "./v2-types.mjs";

const NOTIFICATIONS: Record<string, Notification> = {
  "session.execution.started": "busy",
  "session.execution.succeeded": "idle",
  "session.execution.failed": "idle",
  "session.execution.interrupted": "idle",
  "session.deleted": "deleted",
};

function toolsOf(runtime: Runtime, host: V2Host): V2Tool[] {
  return runtime.definitions.map(({ name, description, inputSchema }) => ({
    name,
    description,
    input: inputSchema,
    options: { codemode: false },
    async execute(input, context) {
      const { title, text, files } = await runtime.call(name, input, host.callOf(context));
      const attached = files.map(({ mime, url }): V2Content => ({ type: "file", mime, uri: url }));
      return { content: [{ type: "text", text }, ...attached], metadata: { title } };
    },
  }));
}

function fitToSession(runtime: Runtime, { sessionID, system, tools }: V2Request): void {
  const child = runtime.children.get(sessionID);
  if (child?.instructions) system.push({ type: "text", text: child.instructions });
  if (!child?.worker) delete tools[REPORT_TOOL];
  for (const name of Object.keys(tools)) if (!runtime.mayUse(sessionID, name)) delete tools[name];
}

function addDefaultRules(rules: V2Rule[]): void {
  for (const action of [UNCHECKED_COMMAND, BEYOND_SANDBOX]) {
    const named = rules.filter((rule) => rule.action === action);
    rules.push({ action, resource: "*", effect: "ask" }, ...named);
  }
}

export async function setUpV2(opencode: V2Context, options: PluginOptions): Promise<() => Promise<void>> {
  const host = new V2Host(opencode);
  const closing = new AbortController();
  const runtime = new Runtime(host, options);
  async function listen(): Promise<void> {
    for await (const { type, data } of opencode.event.subscribe({
      types: Object.keys(NOTIFICATIONS),
      signal: closing.signal,
    })) {
      const notifications: Notification[] =
        data.reason === "user" ? ["aborted", NOTIFICATIONS[type]] : [NOTIFICATIONS[type]];
      if (NOTIFICATIONS[type] !== "busy") host.modelsInUse.delete(data.sessionID);
      void Promise.allSettled(notifications.map((it) => runtime.hear(data.sessionID, it)));
    }
  }
  listen().catch((error) => closing.signal.aborted || console.error("agent-tack lost opencode's events:", error));
  await Promise.all([
    opencode.tool.transform((tools) => toolsOf(runtime, host).forEach((tool) => tools.add(tool))),
    opencode.session.hook("prompt", ({ sessionID }) => runtime.hear(sessionID, "prompted")),
    opencode.session.hook("context", (request) => {
      host.modelsInUse.set(request.sessionID, request.model);
      fitToSession(runtime, request);
    }),
    opencode.agent.transform((agents) => agents.list().forEach(({ permissions }) => addDefaultRules(permissions))),
    // A later rule that allows all permissions overrides our default rules. This hook makes opencode ask anyway.
    opencode.permission.hook("evaluate", (evaluation) => {
      if (evaluation.metadata?.mustAsk && evaluation.effect === "allow") evaluation.effect = "ask";
    }),
  ]);
  return () => (closing.abort(), runtime.close());
}
