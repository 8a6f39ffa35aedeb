import { randomUUID } from "node:crypto";
import { finished } from "node:stream/promises";
import { parseArgs } from "node:util";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import {
  CallToolRequestSchema,
  type ContentBlock,
  ListToolsRequestSchema,
  type ProgressToken,
  type ServerNotification,
} from "@modelcontextprotocol/sdk/types.js";
import { type Approve, type ModelReply, describeRequest } from "../../index.js";
import { WORKSPACE_FLAGS, WORKSPACE_HELP, manifest, openToolbox, stopSignal, workspaceOptions } from "./common.mjs";
import { MAX_YIELD_MS, SlowCalls } from "./slow-calls.mjs";

export const help = `Usage: agent-tack mcp [options]

Serves the toolbox over standard input and output, until the input ends.
What the sandbox does not allow is put to the user, if the client can ask, and is refused otherwise.

${WORKSPACE_HELP}
  --show TOOL,…        the tools to offer; default: exec,wait,exec_command,write_stdin`;

const APPROVAL_TIMEOUT_MS = 3_600_000;
/** A client that has asked for progress hears something at least this often. */
const HEARTBEAT_MS = 5000;

function askThrough(server: Server): Approve {
  return async (request, { signal }) => {
    if (!server.getClientCapabilities()?.elicitation) throw new Error("this MCP client cannot ask the user");
    const requestedSchema = { type: "object", properties: {} } as const;
    const limits = { signal, timeout: APPROVAL_TIMEOUT_MS };
    // MCP has no turns, so what is granted ahead lasts as long as the server.
    const lasts = request.kind === "permissions" || request.kind === "network";
    const message = describeRequest(request) + (lasts ? "\nA yes holds until this server stops." : "");
    const { action } = await server.elicitInput({ message, requestedSchema }, limits);
    return action === "accept" && (lasts ? "session" : "once");
  };
}

/** Sends a call's progress until it is disposed of, if the client has asked for that with a token. */
function reportProgress(
  progressToken: ProgressToken | undefined,
  send: (notification: ServerNotification) => Promise<void>,
): (Disposable & { say(message: string): void }) | undefined {
  if (progressToken === undefined) return undefined;
  let progress = 0;
  let latest = "Running";
  let isOpen = true;
  const say = (message: string) => {
    latest = message;
    const params = { progressToken, progress: ++progress, message };
    // A client that has gone is noticed where its input ends.
    if (isOpen) send({ method: "notifications/progress", params }).catch(() => {});
  };
  const heartbeat = setInterval(() => say(latest), HEARTBEAT_MS);
  return { say, [Symbol.dispose]: () => ((isOpen = false), clearInterval(heartbeat)) };
}

function toBlock(item: ModelReply["items"][number]): ContentBlock {
  if (item.type === "input_text") return { type: "text", text: item.text };
  const [type, url] =
    item.type === "input_image" ? (["image", item.imageUrl] as const) : (["audio", item.audioUrl] as const);
  const [header, mimeType] = /^data:([^;,]+)[^,]*;base64,/i.exec(url) ?? [];
  return header
    ? { type, mimeType: `${mimeType}`, data: url.slice(header.length) }
    : { type: "text", text: `[The ${type} is not base64, so it was left out.]` };
}

export async function main(args: string[]): Promise<void> {
  const { values } = parseArgs({ args, options: { ...WORKSPACE_FLAGS, show: { type: "string" } } });
  const { name, version } = manifest;
  const server = new Server({ name, version }, { capabilities: { tools: {} } });
  const show = values.show?.split(",").map((tool) => tool.trim());
  await using toolbox = openToolbox({
    approve: askThrough(server),
    show,
    maxYieldTimeMs: MAX_YIELD_MS,
    ...workspaceOptions(values),
  });
  const owner = randomUUID();

  server.setRequestHandler(ListToolsRequestSchema, () => ({ tools: toolbox.definitions() }));
  const slowCalls = new SlowCalls();
  const offersWait = toolbox.definitions().some((tool) => tool.name === "wait");
  server.setRequestHandler(CallToolRequestSchema, async ({ params }, { signal, requestId, sendNotification }) => {
    const { name, arguments: input = {}, _meta } = params;
    using progress = reportProgress(_meta?.progressToken, sendNotification);
    // A script needs a listener from its start, or a later `wait` would not hear its `notify()`.
    const onProgress = progress?.say ?? (name === "exec" ? () => {} : undefined);
    const start = (signal: AbortSignal) =>
      toolbox.call(name, input, { owner, callId: `${requestId}`, signal, onProgress });
    const inTime = () => (name === "wait" ? slowCalls.wait(input, start, signal) : slowCalls.call(start, signal));
    const reply = await (offersWait ? inTime() : start(signal));
    return { content: reply.items.map(toBlock), isError: reply.isError };
  });
  await server.connect(new StdioServerTransport());
  // However the input ends, the client is gone.
  await finished(process.stdin, { signal: stopSignal() }).catch(() => {});
  await server.close();
  await toolbox.delete(owner);
}
