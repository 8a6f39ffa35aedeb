// The part of opencode 1's plugin API that we use. Its own types would bring hundreds of megabytes of dependencies.
import type { SessionEvent } from "./gate-client.cjs";
import type { Question, Rule } from "./host.mjs";

export interface V1Request {
  method: "GET" | "POST" | "PATCH";
  url: string;
  body?: object;
  headers?: Record<string, string>;
}

export interface V1Input {
  client: object;
  directory: string;
  worktree: string;
}

/**
 * The HTTP transport under opencode's client, whose typed methods lack some routes, such as updating a message part.
 */
export interface V1Transport {
  request(request: V1Request): Promise<{ data?: unknown; error?: unknown }>;
}

export interface V1UserMessage {
  agent: string;
  model: { providerID: string; modelID: string; variant?: string };
  system?: string;
}

export interface V1Part {
  id: string;
  type: string;
  text?: string;
  synthetic?: boolean;
  callID?: string;
  state?: { status: string };
}

export interface V1Message {
  info: Partial<V1UserMessage> & {
    role: string;
    finish?: string;
    error?: { name: string; data?: { message?: string } };
  };
  parts: V1Part[];
}

export interface V1ToolContext {
  sessionID: string;
  messageID: string;
  callID: string;
  agent: string;
  abort: AbortSignal;
  messages: V1Message[];
  ask(question: Question): Promise<void>;
}

export type V1McpServer = { timeout?: number } & (
  | { type: "local"; command: string[]; cwd?: string; environment?: Record<string, string> }
  | { type: "remote"; url: string; headers?: Record<string, string> }
);

export interface V1Config {
  permission?: Record<string, unknown>;
  agent?: Record<string, { permission?: Record<string, unknown> }>;
  mcp?: Record<string, V1McpServer>;
  tool_output?: { max_bytes?: number; max_lines?: number };
}

export interface V1Session {
  permission?: Rule[];
  parentID?: string;
  revert?: object;
}

export interface V1Tool {
  description: string;
  args: object;
  execute(input: unknown, context: V1ToolContext): Promise<{ title: string; output: string; attachments: object[] }>;
}

export interface V1Hooks {
  tool: Record<string, V1Tool>;
  config(config: V1Config): Promise<void>;
  event(input: { event: SessionEvent }): Promise<void>;
  dispose(): Promise<void>;
  "chat.message"(input: { sessionID: string }, output: { message: V1UserMessage }): Promise<void>;
  "tool.definition"(input: { toolID: string }, output: { description: string; jsonSchema?: unknown }): Promise<void>;
  "tool.execute.before"(input: { tool: string; sessionID: string }): Promise<void>;
}
