// Runs subagents and job workers as child sessions.
// A child runs as its parent's opencode agent, so it has the same rules.
import type { AgentHost } from "../../index.js";
import type { Child, Host, ModelChoice, Rule } from "./host.mjs";

export const REPORT_TOOL = "report_agent_job_result";

/** The tools that wait for the user's answer. Nobody watches a child, so it may not use them. */
const DENIED_TO_CHILDREN = ["question", "plan_enter", "plan_exit"];
/** opencode's own tools that a read-only child may use. Its shell is left out, because nothing confines that shell. */
const READING_TOOLS = ["read", "glob", "grep", "list", "lsp", "skill", "todowrite", "webfetch", "websearch", "invalid"];

interface Entry extends Child {
  readOnly: boolean;
  worker: boolean;
  /** The top conversation's rules on subagents, which decide what subagents this child may start. */
  rootRules: Rule[];
  /** Text to put before the child's first prompt: the history that it was forked with, if any. */
  preface: string;
  turn?: { ended: Promise<unknown>; signal: AbortSignal };
}

export class Children {
  private readonly entries = new Map<string, Entry>();

  constructor(private readonly host: Host) {}

  get(sessionId: string): Readonly<Entry> | undefined {
    return this.entries.get(sessionId);
  }

  forget(sessionId: string): void {
    this.entries.delete(sessionId);
  }

  /** Whether a session may use a tool that is not ours. A read-only child may use only `READING_TOOLS`. */
  mayUse(sessionId: string, tool: string): boolean {
    return !this.entries.get(sessionId)?.readOnly || READING_TOOLS.includes(tool);
  }

  /** Repeats an abort once the child's turn has started, because opencode loses one that comes earlier. */
  async onBusy(sessionId: string): Promise<void> {
    if (this.entries.get(sessionId)?.turn?.signal.aborted) await this.host.abortChild(sessionId);
  }

  readonly agentHost: AgentHost = {
    create: async (agent) => {
      const { model, reasoningEffort, readOnly, worker, instructions, settings, history = [] } = agent;
      if (model !== settings.model || reasoningEffort !== settings.reasoningEffort) await this.checkModel(agent);
      const denied = [...DENIED_TO_CHILDREN, this.host.subagent, ...(readOnly ? ["edit"] : [])];
      const rules = denied.map((permission): Rule => ({ permission, pattern: "*", action: "deny" }));
      rules.push({ permission: REPORT_TOOL, pattern: "*", action: worker ? "allow" : "deny" });
      const said = history.map(({ role, text }) => `[${role}]\n${text}\n\n`).join("");
      const entry: Entry = {
        parentId: agent.parentThreadId,
        title: `${agent.path} (${worker ? "CSV worker" : `${agent.agentType} subagent`})`,
        agent: String(settings.agent),
        rootRules: settings.rootRules as Rule[],
        preface: said && `The conversation so far:\n\n${said}Your task:\n\n`,
        model,
        reasoningEffort,
        instructions,
        rules,
        readOnly,
        worker,
      };
      const sessionId = await this.host.createChild(entry);
      this.entries.set(sessionId, entry);
      return sessionId;
    },

    prompt: async ({ threadId, text }, { signal }) => {
      const entry = this.entries.get(threadId);
      if (!entry) throw new Error("Its session has been deleted.");
      const answer = this.host.promptChild(threadId, entry, entry.preface + text);
      const turn = { ended: answer.catch(() => {}), signal };
      Object.assign(entry, { preface: "", turn });
      return answer.finally(() => entry.turn === turn && delete entry.turn);
    },

    abort: async ({ threadId }) => {
      const turn = this.entries.get(threadId)?.turn;
      if (turn) await Promise.all([this.host.abortChild(threadId), turn.ended]);
    },

    fork: ({ threadId }) => this.host.history(threadId),
  };

  private async checkModel({ model, reasoningEffort }: ModelChoice): Promise<void> {
    const list = (names: string[]) => names.slice(0, 40).join(", ") || "none, so leave it out";
    const models = await this.host.models();
    const known = models.find(({ id }) => id === model);
    if (!known) throw new Error(`"${model}" is not a known model. Valid: ${list(models.map(({ id }) => id))}.`);
    if (reasoningEffort && !known.efforts.includes(reasoningEffort))
      throw new Error(`"${reasoningEffort}" is not a reasoning effort of ${model}. Valid: ${list(known.efforts)}.`);
  }
}
