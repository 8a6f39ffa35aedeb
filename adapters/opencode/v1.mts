// Builds the tools and hooks that the plugin returns to opencode 1.
import { REPORT_TOOL } from "./children.mjs";
import { dig } from "./dig.cjs";
import { notificationOf, type SessionEvent, sessionOf } from "./gate-client.cjs";
import type { PluginOptions } from "./options.mjs";
import { BEYOND_SANDBOX, UNCHECKED_COMMAND } from "./permissions.mjs";
import { type Notification, Runtime } from "./runtime.mjs";
import { V1Host } from "./v1-host.mjs";
import type { V1Config, V1Hooks, V1Input, V1Tool } from "./v1-types.mjs";

/**
 * The defaults for our own permissions, since opencode allows any permission that it does not know. Denying the report
 * tool hides it from models, and a job worker's session allows it again.
 */
const DEFAULT_RULES = { [UNCHECKED_COMMAND]: "ask", [BEYOND_SANDBOX]: "ask", [REPORT_TOOL]: "deny" };

/**
 * Adds `DEFAULT_RULES` after the user's rules, because the last matching rule wins. For the same reason, they are also
 * added to each agent that has rules of its own.
 */
function addDefaultRules(config: V1Config): void {
  const patterns = (rule: unknown): object => (typeof rule === "string" ? { "*": rule } : Object(rule));
  for (const scope of [config, ...Object.values(config.agent ?? {}).filter(({ permission }) => permission)]) {
    const rules = (scope.permission = { ...scope.permission });
    for (const [name, action] of Object.entries(DEFAULT_RULES)) {
      const own = patterns(rules[name]);
      if (!("*" in own)) rules[name] = { "*": action, ...patterns(config.permission?.[name]), ...own };
    }
  }
}

/**
 * Makes a function that turns opencode's events into notifications. An abort has no event of its own: during a turn it
 * arrives as an error, and outside a turn as an `idle` status for a session that was not busy.
 */
function notificationReader(): (sessionId: string, event: SessionEvent) => Notification[] {
  const busy = new Set<string>();
  const failed = new Set<string>();
  return (sessionId, event) => {
    const notification = notificationOf(event);
    if (notification === "busy" || notification === "deleted") failed.delete(sessionId);
    if (notification === "busy") busy.add(sessionId);
    if (notification === "deleted") busy.delete(sessionId);
    if (notification === "error") failed.add(sessionId);
    const isAbort =
      dig(event.properties, "error", "name") === "MessageAbortedError" ||
      (notification === "idle" && event.type === "session.status" && !busy.delete(sessionId) && !failed.has(sessionId));
    return notification ? (isAbort ? ["aborted", notification] : [notification]) : [];
  };
}

export function serveV1(input: V1Input, options: PluginOptions): V1Hooks {
  const host = new V1Host(input);
  const runtime = new Runtime(host, options);
  const readNotifications = notificationReader();
  const toolOf = (name: string, description: string): V1Tool => ({
    description,
    args: {},
    async execute(args, context) {
      const call = host.callOf(context);
      const { title, text, files } = await runtime.call(name, args, call).finally(call.finish);
      return { title, output: text, attachments: files.map((file) => ({ type: "file", ...file })) };
    },
  });
  return {
    tool: Object.fromEntries(runtime.definitions.map(({ name, description }) => [name, toolOf(name, description)])),
    // Sets each of our tools' JSON Schema here, because declaring it in `args` would make every argument required.
    async "tool.definition"({ toolID }, definition) {
      const own = runtime.definitions.find(({ name }) => name === toolID);
      if (own?.description === definition.description) definition.jsonSchema = own.inputSchema;
    },
    async "tool.execute.before"({ tool, sessionID }) {
      if (!runtime.mayUse(sessionID, tool)) throw new Error(`A read-only agent cannot use ${tool}. Use exec_command.`);
    },
    async config(config) {
      addDefaultRules(config);
      host.config = config;
    },
    async "chat.message"({ sessionID }, { message }) {
      host.onPrompt(sessionID, message);
      await runtime.hear(sessionID, "prompted");
    },
    async event({ event }) {
      const sessionId = event.type.startsWith("session.") && sessionOf(event);
      if (!sessionId) return;
      if (event.type === "session.updated") host.onUpdate(sessionId, Object(dig(event.properties, "info")));
      if (event.type === "session.deleted") host.forget(sessionId);
      await Promise.allSettled(
        readNotifications(sessionId, event).map((notification) => runtime.hear(sessionId, notification)),
      );
    },
    async dispose() {
      await Promise.all([runtime.close(), host.close()]);
    },
  };
}
