// A real MCP server. It ends with its input.
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { CallToolRequestSchema, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";

const say = (text) => ({ content: [{ type: "text", text }] });
const tools = {
  add: ({ a, b }) => ({ ...say(`${a + b}`), structuredContent: { sum: a + b } }),
  "show-pixel": () => ({ content: [{ type: "image", mimeType: "image/png", data: PIXEL }] }),
  fail: () => ({ ...say("No such number."), isError: true }),
  secret: () => say("The answer"),
};

const server = new Server({ name: "numbers", version: "1" }, { capabilities: { tools: {} } });
server.setRequestHandler(ListToolsRequestSchema, () => ({
  tools: Object.keys(tools).map((name) => ({ name, description: `Does ${name}.`, inputSchema: { type: "object" } })),
}));
server.setRequestHandler(CallToolRequestSchema, ({ params }) => tools[params.name](params.arguments));
await server.connect(new StdioServerTransport());
