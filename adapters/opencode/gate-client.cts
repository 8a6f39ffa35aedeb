// Adapts an opencode 1 client and its events to the callbacks and notifications that a `PromptGate` takes.
import type { GateSettings, PromptGate } from "../../index.js";
import { dig } from "./dig.cjs";

/**
 * The part of opencode 1's client that the gate uses. Any method may be missing, and a result may be wrapped in `data`.
 */
export interface GateClient<Input> {
  session?: {
    prompt?(input: Input): unknown;
    promptAsync?(input: Input): unknown;
    status?(): unknown;
    messages?(request: { path: { id: string }; query: { directory: string; limit?: number } }): unknown;
  };
}

export interface SessionEvent {
  type: string;
  properties?: unknown;
}

function dataOf(response: unknown): unknown {
  if (dig(response, "error")) throw new Error("opencode answered with an error", { cause: dig(response, "error") });
  return dig(response, "data") ?? response;
}

export function callbacksOf<Input>(
  client: GateClient<Input> | undefined,
  method: "prompt" | "promptAsync",
  input: unknown,
): Pick<GateSettings, "send" | "status" | "history"> {
  const session = client?.session;
  const has = (name: keyof NonNullable<typeof session>) => typeof session?.[name] === "function" || undefined;
  const directory = dig(input, "query", "directory");
  const ownLimit = dig(input, "query", "limit");
  return {
    send: has(method) && ((_, prompt) => session?.[method]?.(prompt as Input)),
    status: has("status") && (async (id) => String(dig(dataOf(await session?.status?.()), id, "type"))),
    history:
      has("messages") &&
      (async (id, { limit }) => {
        const query = {
          directory: typeof directory === "string" ? directory : "",
          limit: typeof ownLimit === "number" ? ownLimit : limit,
        };
        return dataOf(await session?.messages?.({ path: { id }, query }));
      }),
  };
}

/**
 * Whether `input` is the prompt that continues a session after compaction. Several hooks send one, each in its own
 * words, so comparing their texts would not find the duplicates.
 */
export function isContinuation(input: unknown): boolean {
  const parts = dig(input, "body", "parts");
  const continues = (part: unknown) =>
    dig(part, "type") === "text" &&
    dig(part, "metadata", "compaction_continue") === true &&
    /<!--\s*OMO_INTERNAL_INITIATOR\s*-->/.test(String(dig(part, "text")));
  return Array.isArray(parts) && parts.some(continues);
}

export function sessionOf({ type, properties }: SessionEvent): string | undefined {
  const id = dig(properties, "sessionID") ?? (type.startsWith("session.") ? dig(properties, "info", "id") : undefined);
  return typeof id === "string" ? id : undefined;
}

export function notificationOf({ type, properties }: SessionEvent): "busy" | "idle" | "error" | "deleted" | undefined {
  if (type === "session.status") return dig(properties, "status", "type") === "idle" ? "idle" : "busy";
  return ({ "session.idle": "idle", "session.error": "error", "session.deleted": "deleted" } as const)[type];
}

export function notifyGate(gate: PromptGate, event: SessionEvent): void {
  const id = sessionOf(event);
  const notification = notificationOf(event);
  if (id && notification) gate.notify(id, notification);
}
