// The plugin for one project: a toolbox, held to the user's rules, and told what the sessions do.
import {
  type ModelReply,
  type ModelTool,
  PromptGate,
  scriptName,
  Toolbox,
  type Tools,
  Workspace,
} from "../../index.js";
import { Calls } from "./calls.mjs";
import { Children } from "./children.mjs";
import type { Host, HostCall, McpTool } from "./host.mjs";
import { neededBy } from "./mcp-names.mjs";
import { checkOptions, type PluginOptions } from "./options.mjs";
import { Permissions } from "./permissions.mjs";

const ABOUT_MCP = "\nAn MCP tool is `tools.<server>_<tool>`, with _ for -, and returns {content, structuredContent?}.";

export type Notification = "prompted" | "busy" | "idle" | "error" | "aborted" | "deleted";

export interface Answer {
  title: string;
  text: string;
  files: { mime: string; url: string }[];
}

function answerOf(input: unknown, { items, isError }: ModelReply): Answer {
  const text = items.flatMap((item) => (item.type === "input_text" ? item.text : [])).join("\n");
  if (isError) throw new Error(text);
  const urls = items.flatMap((item) => ("imageUrl" in item ? item.imageUrl : "audioUrl" in item ? item.audioUrl : []));
  const about = Object.values(Object(input)).find((value) => typeof value === "string") ?? "";
  return {
    title: about.trim().slice(0, 100).split("\n")[0],
    text,
    files: urls.map((url) => ({ mime: /^data:([^;,]*)/i.exec(url)?.[1] ?? "", url })),
  };
}

export class Runtime {
  readonly definitions: ModelTool[];
  readonly children: Children;
  private readonly calls: Calls;
  private readonly permissions: Permissions;
  private readonly gate: PromptGate;
  private readonly workspace: Workspace;
  private readonly toolbox: Toolbox;
  /** For each session that has used a tool: what its children would inherit, as JSON. */
  private readonly profiles = new Map<string, string>();
  /** Of the toolbox's tools and the options', as scripts spell them. */
  private readonly ownNames: Set<string>;
  private offeredMcp = "[]";
  /** Of every MCP tool that has been offered, as scripts spell them. */
  private readonly mcpNames = new Set<string>();

  constructor(
    private readonly host: Host,
    private readonly options: PluginOptions,
  ) {
    checkOptions(options);
    const { environments, sandbox = "full-access", mcp, maxReplyBytes: _, maxReplyLines: __, ...settings } = options;
    this.calls = new Calls(
      host,
      ({ sessionId, callId }) => this.toolbox.terminate(sessionId, callId),
      sandbox !== "full-access",
    );
    this.children = new Children(host);
    this.permissions = new Permissions(host);
    this.gate = new PromptGate({ ...host.gate, events: true });
    const isRemote = (id: string) => environments?.some((it) => it.id === id && it.ssh !== undefined) ?? false;
    this.workspace = new Workspace({
      cwd: host.directory,
      environments,
      sandbox,
      approvalPolicy: "always",
      approve: (request, { signal }) =>
        this.calls.asking(request, signal, (call) =>
          this.permissions.approve(request, call, {
            isRemote: isRemote(request.environmentId),
            isReadOnly: this.children.get(call.sessionId)?.readOnly ?? false,
          }),
        ),
    });
    this.toolbox = new Toolbox({
      // The user's rules on folders decide that.
      allowOutsideWorkspacePaths: true,
      ...settings,
      workspace: this.workspace,
      gate: this.gate,
      agentHost: this.children.agentHost,
      permit: (use, { signal }) =>
        this.calls.asking(use, signal, async (call) => {
          if (use.child) await this.permissions.permitChild(use.child, call, this.children.get(use.owner)?.rootRules);
          // An MCP tool asks for itself, under the name that opencode gives it.
          else if (!this.mcpNames.has(use.tool)) await this.permissions.permitTool(use.tool, call);
          return true;
        }),
    });
    const own = [...this.toolbox.definitions("all").map(({ name }) => name), ...Object.keys(options.tools ?? {})];
    this.ownNames = new Set(own.map((name) => scriptName(name)));
    const mention = (tool: ModelTool) => ({ ...tool, description: `${tool.description}${ABOUT_MCP}` });
    const all = this.toolbox.definitions("worker");
    this.definitions = all.map((tool) => (tool.name === "exec" && mcp !== false ? mention(tool) : tool));
  }

  /** Whether a session may use a tool of opencode's, or of another plugin's. */
  mayUse(sessionId: string, tool: string): boolean {
    return this.children.mayUse(sessionId, tool) || this.definitions.some(({ name }) => name === tool);
  }

  /** Rejects with the text of a reply that is an error. */
  async call(name: string, input: unknown, call: HostCall): Promise<Answer> {
    const { sessionId: owner, callId, signal, progress: onProgress } = call;
    const continued = this.toolbox
      .cells(owner)
      .find(({ cellId }) => name === "wait" && cellId === `${Object(input).cell_id}`);
    const limit = this.host.replyLimit();
    const { maxReplyBytes = limit.maxReplyBytes, maxReplyLines = limit.maxReplyLines } = this.options;
    try {
      const reply = await this.calls.during(call, continued?.toolCallId, async () => {
        await this.updateProfile(call);
        await this.calls.asking({ owner, callId }, signal, () => this.permissions.permitTool(name, call));
        if (name === "exec" && this.options.mcp !== false)
          this.offerMcp(
            await this.host.mcpTools(
              neededBy(`${Object(input).source ?? Object(input).code ?? Object(input).script}`, this.ownNames),
            ),
          );
        return this.toolbox.call(name, input, { owner, callId, signal, onProgress, maxReplyBytes, maxReplyLines });
      });
      return answerOf(input, reply);
    } finally {
      this.calls.release(call, this.liveCalls(owner));
    }
  }

  async hear(sessionId: string, notification: Notification): Promise<void> {
    const isRoot = this.profiles.has(sessionId);
    if (notification === "prompted") return isRoot ? this.toolbox.startTurn(sessionId) : undefined;
    if (notification === "aborted") return isRoot ? this.toolbox.abort(sessionId) : undefined;
    this.gate.notify(sessionId, notification);
    if (notification === "busy") return this.children.onBusy(sessionId);
    if (notification === "idle") this.calls.sweep(sessionId, this.liveCalls(sessionId));
    if (notification !== "deleted") return;
    this.profiles.delete(sessionId);
    await this.toolbox.delete(sessionId);
    this.calls.forget(sessionId);
    this.children.forget(sessionId);
  }

  async close(): Promise<void> {
    await this.toolbox.close();
    await Promise.all([this.gate.close(), this.workspace.close()]);
  }

  private liveCalls(sessionId: string): (string | undefined)[] {
    return this.toolbox.cells(sessionId).flatMap((cell) => (cell.status === "finished" ? [] : cell.toolCallId));
  }

  /** An agent that may not edit, such as `plan`, gets only read-only children. */
  private async updateProfile(call: HostCall): Promise<void> {
    if (this.children.get(call.sessionId)) return;
    const [choice, rules] = await Promise.all([call.model(), call.rules()]);
    const { readOnly, rootRules } = this.permissions.policy.childRights(rules);
    const { model = null, reasoningEffort = null } = choice;
    const settings = { agent: call.agent, rootRules, ...choice };
    const profile = JSON.stringify({ model, reasoningEffort, readOnly, settings });
    if (this.profiles.get(call.sessionId) === profile) return;
    this.profiles.set(call.sessionId, profile);
    this.toolbox.startTurn(call.sessionId, JSON.parse(profile));
  }

  private offerMcp(all: McpTool[]): void {
    const listed = JSON.stringify(all.map(({ name, description }) => [name, description]));
    if (listed === this.offeredMcp) return;
    const taken = new Set(this.ownNames);
    const tools: Tools = { ...this.options.tools };
    for (const tool of all) {
      let name = scriptName(tool.name);
      while (taken.has(name)) name = `mcp_${name}`;
      taken.add(name);
      this.mcpNames.add(name);
      tools[name] = {
        description: tool.description,
        inputSchema: tool.inputSchema,
        run: (input, { owner = "", toolCallId: callId, signal }) => {
          if (!this.children.mayUse(owner, tool.name)) throw new Error("A read-only agent cannot call MCP tools.");
          return this.calls.asking({ owner, callId }, signal, (call) => tool.run(input, call, signal));
        },
      };
    }
    this.toolbox.setTools(tools);
    this.offeredMcp = listed;
  }
}
