// Implements `Host` for opencode 1, over its HTTP API.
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
import type { Needed } from "./mcp-names.mjs";
import { McpServers } from "./v1-mcp.mjs";
import type {
  V1Config,
  V1Input,
  V1Message,
  V1Request,
  V1Session,
  V1ToolContext,
  V1Transport,
  V1UserMessage,
} from "./v1-types.mjs";

const textOf = ({ parts }: V1Message) =>
  parts.flatMap(({ type, text, synthetic }) => (type === "text" && !synthetic ? (text ?? []) : [])).join("\n");

/** Copies the user's choices out of a message, so that the message itself is not kept in memory. */
const settingsOf = ({ agent, model, system }: V1UserMessage): V1UserMessage => ({ agent, model, system });

export class V1Host implements Host {
  readonly directory: string;
  readonly worktree: string;
  readonly shell = "bash";
  readonly subagent = "task";
  readonly pathsFromWorktree = true;
  config: V1Config = {};
  private readonly transport: V1Transport;
  private readonly mcp = new McpServers(this);
  /** A cache of opencode's agents. They change only with the config, and opencode then restarts the plugin. */
  private agents?: { name: string; permission: Rule[] }[];
  /**
   * The sessions that have used one of our tools. opencode resets whatever a prompt leaves out, so a prompt that wakes
   * a session repeats the user's choices from `chosen`.
   */
  private readonly sessions = new Map<string, { chosen?: V1UserMessage; rules?: Rule[] }>();

  constructor({ client, directory, worktree }: V1Input) {
    this.transport = Reflect.get(client, "_client");
    this.directory = directory;
    this.worktree = worktree;
  }

  async request<T>(method: V1Request["method"], url: string, body?: object): Promise<T> {
    const { data, error } = await this.send({ method, url, body });
    if (error) throw new Error(String(dig(error, "data", "message") ?? dig(error, "message") ?? JSON.stringify(error)));
    return data as T;
  }

  private send(request: V1Request) {
    return this.transport.request({ ...request, headers: { "content-type": "application/json" } });
  }

  onPrompt(sessionId: string, message: V1UserMessage): void {
    if (this.sessions.has(sessionId)) this.sessions.set(sessionId, { chosen: settingsOf(message) });
  }

  onUpdate(sessionId: string, { permission = [] }: V1Session): void {
    Object.assign(this.sessions.get(sessionId) ?? {}, { rules: permission });
  }

  forget(sessionId: string): void {
    this.sessions.delete(sessionId);
  }

  /**
   * Wraps opencode's tool context as a `HostCall`. Its `finish` stops the progress reports, because a late one would
   * turn the finished call back into a running one.
   */
  callOf(context: V1ToolContext): HostCall & { finish(): Promise<void> } {
    const { sessionID: sessionId, callID: callId, messageID, agent, abort: signal } = context;
    const user = context.messages.findLast(({ info }) => info.role === "user")?.info as V1UserMessage;
    const session = this.sessions.get(sessionId) ?? { chosen: settingsOf(user) };
    this.sessions.set(sessionId, session);
    let reports = Promise.resolve();
    let isFinished = false;
    const report = async (output: string) => {
      const url = `/session/${sessionId}/message/${messageID}`;
      const part = (await this.request<V1Message>("GET", url)).parts.find((it) => it.callID === callId);
      if (isFinished || signal.aborted || part?.state?.status !== "running") return;
      const state = { ...part.state, title: output.trim().split("\n").at(-1), metadata: { output } };
      await this.request("PATCH", `${url}/part/${part.id}`, { ...part, state });
    };
    return {
      sessionId,
      callId,
      agent,
      signal,
      ask: async ({ mustAsk, ...question }) => {
        if (mustAsk) throw new Error(`only a rule that names "${question.permission}" can allow it in this session`);
        await context.ask(question);
      },
      rules: async () => {
        this.agents ??= await this.request<NonNullable<V1Host["agents"]>>("GET", "/agent");
        session.rules ??= await this.sessionRules(sessionId);
        return [...(this.agents.find(({ name }) => name === agent)?.permission ?? []), ...session.rules];
      },
      model: async () => ({
        model: `${user.model.providerID}/${user.model.modelID}`,
        reasoningEffort: user.model.variant,
      }),
      progress: (text) => (reports = reports.then(() => report(text)).catch(() => {})),
      finish: () => ((isFinished = true), reports),
    };
  }

  private async sessionRules(sessionId: string): Promise<Rule[]> {
    return (await this.session(sessionId)).permission ?? [];
  }

  private session(sessionId: string): Promise<V1Session> {
    return this.request("GET", `/session/${sessionId}`);
  }

  replyLimit(): typeof DEFAULT_REPLY_LIMIT {
    const { max_bytes, max_lines } = this.config.tool_output ?? {};
    const { maxReplyBytes, maxReplyLines } = DEFAULT_REPLY_LIMIT;
    return { maxReplyBytes: max_bytes ?? maxReplyBytes, maxReplyLines: max_lines ?? maxReplyLines };
  }

  isRejection(error: unknown): boolean {
    return dig(error, "_tag") === "PermissionRejectedError";
  }

  async openQuestions(sessionId: string): ReturnType<Host["openQuestions"]> {
    type Open = { id: string; sessionID: string; tool?: { callID: string } };
    const open = (await this.request<Open[]>("GET", "/permission")).filter(({ sessionID }) => sessionID === sessionId);
    const reject = (id: string) => this.request("POST", `/permission/${id}/reply`, { reply: "reject" });
    return open.map(({ id, tool }) => ({ callId: tool?.callID, reject: () => reject(id) }));
  }

  readonly gate: GateSettings = {
    send: async (sessionId, { text }: AgentMail) => {
      if ((await this.session(sessionId)).parentID) return;
      const chosen = this.sessions.get(sessionId)?.chosen;
      const body = { ...chosen, variant: chosen?.model.variant, parts: [{ type: "text", text, synthetic: true }] };
      return this.send({ method: "POST", url: `/session/${sessionId}/prompt_async`, body });
    },
    // A session in which the user has undone messages counts as busy, because a prompt would delete them for good.
    status: async (sessionId) =>
      (await this.session(sessionId)).revert
        ? "busy"
        : String(dig(await this.request("GET", "/session/status"), sessionId, "type")),
  };

  async models(): Promise<{ id: string; efforts: string[] }[]> {
    type Provider = { id: string; models: Record<string, { variants?: object }> };
    const { providers } = await this.request<{ providers: Provider[] }>("GET", "/config/providers");
    return providers.flatMap(({ id, models }) =>
      Object.entries(models).map(([name, { variants = {} }]) => ({
        id: `${id}/${name}`,
        efforts: Object.keys(variants),
      })),
    );
  }

  async history(sessionId: string): Promise<HistoryItem[]> {
    const messages = await this.request<V1Message[]>("GET", `/session/${sessionId}/message`);
    const isSaid = ({ info }: V1Message) => info.role === "user" || info.finish === "stop";
    const items = messages.filter(isSaid).map((message) => ({ role: message.info.role, text: textOf(message) }));
    return items.filter(({ text }) => text);
  }

  async createChild({ parentId: parentID, title, rules }: Child): Promise<string> {
    const permission = [...(await this.sessionRules(parentID)), ...rules];
    return (await this.request<{ id: string }>("POST", "/session", { parentID, title, permission })).id;
  }

  async promptChild(sessionId: string, child: Child, text: string): Promise<string> {
    const [providerID, modelID] = splitModel(child.model ?? "");
    const body = {
      agent: child.agent,
      model: { providerID, modelID },
      variant: child.reasoningEffort,
      system: child.instructions || undefined,
      parts: [{ type: "text", text }],
    };
    const answer = await this.request<V1Message>("POST", `/session/${sessionId}/message`, body);
    const { error } = answer.info;
    if (error)
      throw new Error(error.name === "MessageAbortedError" ? REFUSED_BY_USER : (error.data?.message ?? error.name));
    if (answer.info.finish === "tool-calls") throw new Error(REFUSED_BY_USER);
    return textOf(answer);
  }

  abortChild(sessionId: string): Promise<unknown> {
    return this.request("POST", `/session/${sessionId}/abort`);
  }

  mcpTools(needed: Needed): Promise<McpTool[]> {
    return this.mcp.tools(needed);
  }

  close(): Promise<unknown> {
    return this.mcp.close();
  }
}
