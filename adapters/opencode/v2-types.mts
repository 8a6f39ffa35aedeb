// The part of opencode 2's plugin API that we use. Its own types would bring hundreds of megabytes of dependencies.
import type { Rule } from "./host.mjs";

export interface V2Rule {
  action: string;
  resource: string;
  effect: Rule["action"];
}

export interface V2Model {
  providerID: string;
  id: string;
  variant?: string;
}

export interface V2ToolContext {
  sessionID: string;
  messageID: string;
  id: string;
  agent: string;
  signal: AbortSignal;
  progress(update: object): Promise<void>;
}

export type V2Content = { type: "text"; text: string } | { type: "file"; uri: string; mime: string };

export interface V2Tool {
  name: string;
  description: string;
  input: object;
  options?: { codemode?: boolean; namespace?: string };
  execute(
    input: unknown,
    context: V2ToolContext,
  ): Promise<{ content?: string | readonly V2Content[]; output?: unknown; metadata?: object }>;
}

export interface V2Message {
  type: string;
  text?: string;
  finish?: string;
  content?: { type: string; text?: string }[];
  error?: { type: string; message: string };
}

export interface V2Request {
  sessionID: string;
  model: V2Model;
  system: { type: "text"; text: string }[];
  tools: Record<string, unknown>;
}

interface Session {
  sessionID: string;
}

export interface V2Context {
  options: object;
  location: { directory: string; project: { directory: string } };
  agent: {
    get(input: { agentID: string }): Promise<{ data: { permissions: V2Rule[] } }>;
    transform(edit: (agents: { list(): readonly { permissions: V2Rule[] }[] }) => void): Promise<unknown>;
  };
  model: { list(): Promise<{ data: (V2Model & { variants: { id: string }[] })[] }> };
  mcp: { list(): Promise<{ data: { name: string; status: { status: string } }[] }> };
  event: {
    subscribe(options: {
      types: string[];
      signal: AbortSignal;
    }): AsyncIterable<{ type: string; data: Session & { reason?: string } }>;
  };
  permission: {
    assert(input: Session & { action: string; resources: string[]; [more: string]: unknown }): Promise<void>;
    list(input: Session): Promise<{ id: string; source?: { id: string } }[]>;
    reply(input: Session & { requestID: string; decision: "reject" }): Promise<void>;
    hook(
      name: "evaluate",
      callback: (evaluation: { effect: Rule["action"]; metadata?: Record<string, unknown> }) => void,
    ): Promise<unknown>;
  };
  session: {
    create(input: object): Promise<{ id: string }>;
    get(input: Session): Promise<{ permissions?: V2Rule[]; outcome?: string; parentID?: string }>;
    context(input: Session): Promise<V2Message[]>;
    prompt(input: Session & { text: string }): Promise<unknown>;
    synthetic(input: Session & { text: string; description: string; delivery: "queue" }): Promise<unknown>;
    wait(input: Session): Promise<void>;
    interrupt(input: Session): Promise<unknown>;
    hook(name: "context", callback: (request: V2Request) => void): Promise<unknown>;
    hook(name: "prompt", callback: (prompt: Session) => Promise<void>): Promise<unknown>;
  };
  tool: {
    list(): Promise<readonly (V2Tool & { id: string })[]>;
    transform(edit: (tools: { add(tool: V2Tool): void }) => void): Promise<unknown>;
  };
}
