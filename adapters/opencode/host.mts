// What the plugin needs of opencode. `v1.mts` and `v2.mts` each provide it, and nothing else knows which is running.
import type { GateSettings, HistoryItem, PolicyRule } from "../../index.js";
import type { Needed } from "./mcp-names.mjs";

export type Rule = PolicyRule;

export interface Question {
  permission: string;
  patterns: string[];
  /** What the answer "always" allows from then on. */
  always: string[];
  metadata: Record<string, unknown>;
  /** Set when only a rule for all permissions allows this request. That is not enough, so the user must be asked. */
  mustAsk?: boolean;
}

/** A model, written as `provider/model`, and its reasoning effort. */
export interface ModelChoice {
  model?: string;
  reasoningEffort?: string;
}

/** A model's call of a tool. `ask` still works after the call has returned. */
export interface HostCall {
  sessionId: string;
  callId: string;
  agent: string;
  signal: AbortSignal;
  /** Asks for a permission. Rejects if a rule or the user says no. */
  ask(question: Question): Promise<void>;
  /** The permission rules for this call: the agent's, followed by the session's. */
  rules(): Promise<Rule[]>;
  model(): Promise<ModelChoice>;
  progress(text: string): unknown;
}

export interface Child extends ModelChoice {
  parentId: string;
  title: string;
  agent: string;
  instructions: string;
  /** The permission rules that the child gets on top of its parent's. */
  rules: Rule[];
}

export interface McpTool {
  /** The tool's name as opencode shows it to a model. */
  name: string;
  description?: string;
  inputSchema?: object;
  /** Checks the user's rules, calls the tool, and resolves with an MCP result. */
  run(input: unknown, call: HostCall, signal: AbortSignal): Promise<unknown>;
}

export interface Host {
  directory: string;
  /** The top folder of the repository, or `/` if there is no repository. */
  worktree: string;
  /** The names of the permissions for commands and for subagents. */
  shell: string;
  subagent: string;
  /**
   * If true, rules name every file relative to `worktree`. If false, they name the project's files relative to
   * `directory`, and other files by their absolute path.
   */
  pathsFromWorktree: boolean;
  replyLimit(): { maxReplyBytes: number; maxReplyLines: number };
  /** Whether `error` means that the user said no and gave no advice. opencode ends the turn when a tool throws it. */
  isRejection(error: unknown): boolean;
  openQuestions(sessionId: string): Promise<{ callId?: string; reject(): Promise<unknown> }[]>;
  /** How the prompt gate wakes a session. Child sessions are not woken, because nobody would read their answer. */
  gate: GateSettings;
  models(): Promise<{ id: string; efforts: string[] }[]>;
  history(sessionId: string): Promise<HistoryItem[]>;
  createChild(child: Child): Promise<string>;
  /** Runs one turn, and resolves with its answer. */
  promptChild(sessionId: string, child: Child, text: string): Promise<string>;
  abortChild(sessionId: string): Promise<unknown>;
  /** Lists MCP tools: those that a script needs, and possibly others. */
  mcpTools(needed: Needed): Promise<McpTool[]>;
}

/** opencode 1 and 2 both cut a tool's reply at these limits, unless they are configured otherwise. */
export const DEFAULT_REPLY_LIMIT = { maxReplyBytes: 51_200, maxReplyLines: 2000 };

export function splitModel(model: string): [provider: string, id: string] {
  const [provider = "", ...rest] = model.split("/");
  return [provider, rest.join("/")];
}

export const REFUSED_BY_USER = "The user stopped it, or refused it a permission. Do not start it again without asking.";
