import { randomUUID } from "node:crypto";
import { finished } from "node:stream/promises";
import { parseArgs } from "node:util";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { CallToolRequestSchema, type ContentBlock, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { type Approve, type ApprovalRequest, type ModelReply } from "../../index.js";
import { WORKSPACE_FLAGS, WORKSPACE_HELP, manifest, openToolbox, stopSignal, workspaceOptions } from "./common.mjs";

export const help = `Usage: agent-tack mcp [options]

Serves the toolbox over standard input and output, until the input ends.
What the sandbox does not allow is put to the user, if the client can ask, and is refused otherwise.

${WORKSPACE_HELP}
  --show TOOL,…        the tools to offer; default: exec,wait,exec_command,write_stdin`;

const APPROVAL_TIMEOUT_MS = 3_600_000;

function question({ kind, command, cwd, paths, permissions, reason }: ApprovalRequest): string {
  // The model wrote these values. Quoted, they cannot pass for more of the question.
  const quote = JSON.stringify;
  const because = reason ? `\nReason: ${quote(reason)}` : "";
  if (kind === "command") return `Run this outside the sandbox, in ${quote(cwd)}?\n${quote(command)}${because}`;
  if (kind === "permissions") return `Grant this until the server stops?\n${quote(permissions)}${because}`;
  return `Allow a ${kind} outside the sandbox?\n${quote(paths)}`;
}

function askThrough(server: Server): Approve {
  return async (request, { signal }) => {
    if (!server.getClientCapabilities()?.elicitation) throw new Error("this MCP client cannot ask the user");
    const requestedSchema = { type: "object", properties: {} } as const;
    const limits = { signal, timeout: APPROVAL_TIMEOUT_MS };
    return (await server.elicitInput({ message: question(request), requestedSchema }, limits)).action === "accept";
  };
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
  await using toolbox = openToolbox({ approve: askThrough(server), show, ...workspaceOptions(values) });
  const owner = randomUUID();

  server.setRequestHandler(ListToolsRequestSchema, () => ({ tools: toolbox.definitions() }));
  server.setRequestHandler(CallToolRequestSchema, async ({ params }, { signal, requestId }) => {
    const reply = await toolbox.call(params.name, params.arguments ?? {}, { owner, callId: `${requestId}`, signal });
    return { content: reply.items.map(toBlock), isError: reply.isError };
  });
  await server.connect(new StdioServerTransport());
  // However the input ends, the client is gone.
  await finished(process.stdin, { signal: stopSignal() }).catch(() => {});
  await server.close();
  await toolbox.delete(owner);
}
