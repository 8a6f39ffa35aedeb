// Implements `Host` for opencode 2, over its plugin API.
import { setTimeout as sleep } from "node:timers/promises";
import type { AgentMail, GateSettings, HistoryItem } from "../../index.js";
import { dig } from "./dig.cjs";
import {
  type Child,
  DEFAULT_REPLY_LIMIT,
  type Host,
  type HostCall,
  type McpTool,
  REFUSED_BY_USER,
  splitModel,
  type Rule,
} from "./host.mjs";
import { mcpName, type Needed, unreachable } from "./mcp-names.mjs";
import type { V2Content, V2Context, V2Message, V2Model, V2Rule, V2Tool, V2ToolContext } from "./v2-types.mjs";

const MCP_START_MS = 10_000;

type V2Call = HostCall & { context: V2ToolContext };

const fromV2 = ({ action, resource, effect }: V2Rule): Rule => ({
  permission: action,
  pattern: resource,
  action: effect,
});
const toV2 = ({ permission, pattern, action }: Rule): V2Rule => ({
  action: permission,
  resource: pattern,
  effect: action,
});

const textOf = ({ text, content = [] }: V2Message) =>
  text ?? content.flatMap((part) => (part.type === "text" ? (part.text ?? []) : [])).join("\n");

function toMcpBlock(part: V2Content): object {
  if (part.type === "text") return part;
  const type = part.mime.startsWith("audio/") ? "audio" : "image";
  return { type, mimeType: part.mime, data: part.uri.slice(part.uri.indexOf(",") + 1) };
}

export class V2Host implements Host {
  readonly directory: string;
  readonly worktree: string;
  readonly shell = "shell";
  readonly subagent = "subagent";
  readonly pathsFromWorktree = false;
  /** The model of each running session's latest request. A session that uses the default model does not name it. */
  readonly modelsInUse = new Map<string, V2Model>();

  constructor(private readonly opencode: V2Context) {
    this.directory = opencode.location.directory;
    this.worktree = opencode.location.project.directory;
  }

  callOf(context: V2ToolContext): V2Call {
    const { sessionID, messageID, id, agent, signal } = context;
    const model = this.modelsInUse.get(sessionID);
    let rules: Promise<Rule[]> | undefined;
    const readRules = async () => {
      const { data } = await this.opencode.agent.get({ agentID: agent });
      return [...data.permissions, ...(await this.sessionRules(sessionID))].map(fromV2);
    };
    return {
      context,
      sessionId: sessionID,
      callId: id,
      agent,
      signal,
      ask: ({ permission: action, patterns: resources, always, metadata, mustAsk }) =>
        this.opencode.permission.assert({
          sessionID,
          agent,
          action,
          resources,
          // With `mustAsk`, "always" saves nothing: a saved answer could not be told from the
          // rule that allows everything.
          ...(mustAsk ? { metadata: { ...metadata, mustAsk } } : { metadata, save: always }),
          source: { type: "tool", messageID, id },
        }),
      rules: () => (rules ??= readRules()),
      model: async () => (model ? { model: `${model.providerID}/${model.id}`, reasoningEffort: model.variant } : {}),
      progress: (output) => context.progress({ output }),
    };
  }

  private async sessionRules(sessionID: string): Promise<V2Rule[]> {
    return (await this.opencode.session.get({ sessionID })).permissions ?? [];
  }

  /** Always the default, because opencode 2 does not let a plugin read the `tool_output` setting. */
  replyLimit(): typeof DEFAULT_REPLY_LIMIT {
    return DEFAULT_REPLY_LIMIT;
  }

  isRejection(error: unknown): boolean {
    return dig(error, "_tag") === "Permission.DeclinedError";
  }

  async openQuestions(sessionID: string): ReturnType<Host["openQuestions"]> {
    const { permission } = this.opencode;
    return (await permission.list({ sessionID })).map(({ id: requestID, source }) => ({
      callId: source?.id,
      reject: () => permission.reply({ sessionID, requestID, decision: "reject" }),
    }));
  }

  /** A wake-up sends only its text, because an opencode 2 session remembers its agent and model. */
  readonly gate: GateSettings = {
    send: async (sessionID, { text }: AgentMail) => {
      const { session } = this.opencode;
      if ((await session.get({ sessionID })).parentID) return;
      await session.synthetic({ sessionID, text, description: "Background work finished", delivery: "queue" });
    },
  };

  async models(): Promise<{ id: string; efforts: string[] }[]> {
    const { data } = await this.opencode.model.list();
    return data.map(({ providerID, id, variants }) => ({
      id: `${providerID}/${id}`,
      efforts: variants.map((it) => it.id),
    }));
  }

  async history(sessionID: string): Promise<HistoryItem[]> {
    const said = (await this.opencode.session.context({ sessionID })).filter(
      ({ type, finish }) => type === "user" || (type === "assistant" && finish === "stop"),
    );
    return said.map((message) => ({ role: message.type, text: textOf(message) })).filter(({ text }) => text);
  }

  async createChild({
    parentId: parentID,
    title,
    agent,
    model,
    reasoningEffort: variant,
    rules,
  }: Child): Promise<string> {
    const [providerID, id] = splitModel(model ?? "");
    const permissions = [...(await this.sessionRules(parentID)), ...rules.map(toV2)];
    const session = { parentID, title, agent, permissions, model: model && { providerID, id, variant } };
    return (await this.opencode.session.create(session)).id;
  }

  async promptChild(sessionID: string, _child: Child, text: string): Promise<string> {
    const { session } = this.opencode;
    await session.prompt({ sessionID, text });
    await session.wait({ sessionID });
    const [{ outcome }, messages] = await Promise.all([session.get({ sessionID }), session.context({ sessionID })]);
    const last = messages.findLast(({ type }) => type === "assistant" || type === "user");
    if (outcome === "succeeded" && last?.type === "assistant" && !last.error) return textOf(last);
    const isStopped = outcome === "interrupted" || last?.error?.type === "aborted";
    throw new Error(isStopped ? REFUSED_BY_USER : (last?.error?.message ?? "Its turn failed."));
  }

  abortChild(sessionID: string): Promise<unknown> {
    return this.opencode.session.interrupt({ sessionID });
  }

  /**
   * Lists the tools of MCP servers, which check the user's rules themselves. Other plugins' tools are left out, because
   * they may rely on being hidden from the model.
   */
  private async toolsOfServers(needed: Needed): Promise<(V2Tool & { id: string })[]> {
    // Poll, because opencode connects to servers in the background and does not tell a plugin when their tools arrive.
    for (const deadline = Date.now() + MCP_START_MS; ; await sleep(25)) {
      const servers = (await this.opencode.mcp.list()).data;
      const all = servers.length > 0 ? await this.opencode.tool.list() : [];
      const toolsOf = (server: string) => all.filter(({ options }) => options?.namespace === mcpName(server));
      const named = needed.servers(servers.map(({ name }) => name));
      const awaited = servers.filter(({ name }) => named.includes(name));
      const down = awaited.find(({ status }) => !/^(pending|connected)$/.test(status.status));
      if (down) throw unreachable(down.name, `it is ${down.status.status}`);
      if (awaited.every(({ name }) => toolsOf(name).length > 0) || Date.now() > deadline)
        return servers.flatMap(({ name }) => toolsOf(name));
    }
  }

  async mcpTools(needed: Needed): Promise<McpTool[]> {
    return (await this.toolsOfServers(needed)).map(({ id: name, description, input: inputSchema, execute }) => {
      const run: McpTool["run"] = async (input, call, signal) => {
        const context = { ...(call as V2Call).context, signal };
        const { content = [], output } = await execute(input ?? {}, context);
        return {
          content: typeof content === "string" ? [{ type: "text", text: content }] : content.map(toMcpBlock),
          structuredContent: output !== null && typeof output === "object" ? output : undefined,
        };
      };
      return { name, description, inputSchema, run };
    });
  }
}
