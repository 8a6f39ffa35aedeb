// A real MCP server. As a program, it serves its input until that ends.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { CallToolRequestSchema, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";

const say = (text) => ({ content: [{ type: "text", text }] });
const tools = {
  add: ({ a, b }) => ({ ...say(`${a + b}`), structuredContent: { sum: a + b } }),
  "show-pixel": () => ({ content: [{ type: "image", mimeType: "image/png", data: PIXEL }] }),
  fail: () => ({ ...say("No such number."), isError: true }),
  secret: () => say("The answer"),
};

function serve(transport) {
  const server = new Server({ name: "numbers", version: "1" }, { capabilities: { tools: {} } });
  server.setRequestHandler(ListToolsRequestSchema, () => ({
    tools: Object.keys(tools).map((name) => ({ name, description: `Does ${name}.`, inputSchema: { type: "object" } })),
  }));
  server.setRequestHandler(CallToolRequestSchema, ({ params }) => tools[params.name](params.arguments));
  return server.connect(transport).then(() => transport);
}

export async function serveOverHttp() {
  const sessions = new Map();
  function open() {
    const onsessioninitialized = (id) => sessions.set(id, transport);
    const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID, onsessioninitialized });
    return serve(transport);
  }
  const http = createServer(async (request, response) => {
    const id = request.headers["mcp-session-id"];
    const transport = id ? sessions.get(id) : await open();
    return transport ? transport.handleRequest(request, response) : response.writeHead(404).end();
  });
  await once(http.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${http.address().port}/`;
  return { url, forgetSessions: () => sessions.clear(), close: () => http.close().closeAllConnections() };
}

if (process.argv[1].endsWith("mcp-server.mjs")) await serve(new StdioServerTransport());
