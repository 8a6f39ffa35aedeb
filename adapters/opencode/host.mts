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
  /** A rule for all permissions allows this, and that is not enough. */
  mustAsk?: boolean;
}

/** A model is `provider/model`. */
export interface ModelChoice {
  model?: string;
  reasoningEffort?: string;
}

/** A model's call of a tool. It can still ask after it has returned. */
export interface HostCall {
  sessionId: string;
  callId: string;
  agent: string;
  signal: AbortSignal;
  /** Rejects if a rule or the user says no. */
  ask(question: Question): Promise<void>;
  /** The agent's, then the session's. */
  rules(): Promise<Rule[]>;
  model(): Promise<ModelChoice>;
  progress(text: string): unknown;
}

export interface Child extends ModelChoice {
  parentId: string;
  title: string;
  agent: string;
  instructions: string;
  /** On top of its parent's. */
  rules: Rule[];
}

export interface McpTool {
  /** As opencode shows it to a model. */
  name: string;
  description?: string;
  inputSchema?: object;
  /** Checks the user's rules, and resolves with an MCP result. */
  run(input: unknown, call: HostCall, signal: AbortSignal): Promise<unknown>;
}

export interface Host {
  directory: string;
  /** The top of the repository, or `/`. */
  worktree: string;
  /** The names of the permissions for commands and for subagents. */
  shell: string;
  subagent: string;
  /** Rules name a file from the worktree, or else from `directory` if it is in the project and in full if not. */
  pathsFromWorktree: boolean;
  replyLimit(): { maxReplyBytes: number; maxReplyLines: number };
  /** The user has said no, and given no advice. opencode ends the turn when a tool throws this. */
  isRejection(error: unknown): boolean;
  openQuestions(sessionId: string): Promise<{ callId?: string; reject(): Promise<unknown> }[]>;
  /** It wakes no subagent of opencode's own, whose answer nobody would read. */
  gate: GateSettings;
  models(): Promise<{ id: string; efforts: string[] }[]>;
  history(sessionId: string): Promise<HistoryItem[]>;
  createChild(child: Child): Promise<string>;
  /** Runs one turn, and resolves with its answer. */
  promptChild(sessionId: string, child: Child, text: string): Promise<string>;
  abortChild(sessionId: string): Promise<unknown>;
  /** At least those that are needed. */
  mcpTools(needed: Needed): Promise<McpTool[]>;
}

/** Both versions cut a reply at these, unless they are configured otherwise. */
export const DEFAULT_REPLY_LIMIT = { maxReplyBytes: 51_200, maxReplyLines: 2000 };

export function splitModel(model: string): [provider: string, id: string] {
  const [provider = "", ...rest] = model.split("/");
  return [provider, rest.join("/")];
}

export const REFUSED_BY_USER = "The user stopped it, or refused it a permission. Do not start it again without asking.";
