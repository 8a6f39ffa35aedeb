// Gives scripts a second connection to each MCP server that they use, as opencode 1 lets no plugin call its MCP tools.
import { resolve } from "node:path";
import type { Client } from "@modelcontextprotocol/sdk/client/index.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import type { CallToolResult, Tool } from "@modelcontextprotocol/sdk/types.js";
import type { McpTool } from "./host.mjs";
import { mcpName, type Needed, unreachable } from "./mcp-names.mjs";
import type { V1Config, V1McpServer } from "./v1-types.mjs";

/** The timeout of an MCP request. It is the same as opencode's default. */
const TIMEOUT_MS = 30_000;

interface Opencode {
  config: V1Config;
  directory: string;
  request<T>(method: "GET", url: string): Promise<T>;
}

// The MCP library is imported on first use, because loading it takes longer than loading the rest of the plugin.
async function transportsTo(server: V1McpServer, directory: string): Promise<Transport[]> {
  if (server.type === "local") {
    const { StdioClientTransport } = await import("@modelcontextprotocol/sdk/client/stdio.js");
    const [command, ...args] = server.command;
    const env = { ...(process.env as Record<string, string>), ...server.environment };
    return [
      new StdioClientTransport({ command, args, env, cwd: resolve(directory, server.cwd ?? ""), stderr: "ignore" }),
    ];
  }
  const { StreamableHTTPClientTransport } = await import("@modelcontextprotocol/sdk/client/streamableHttp.js");
  const { SSEClientTransport } = await import("@modelcontextprotocol/sdk/client/sse.js");
  const url = new URL(server.url);
  const options = { requestInit: { headers: server.headers } };
  // The config does not say which of MCP's two HTTP transports a server speaks, so both are tried.
  return [new StreamableHTTPClientTransport(url, options), new SSEClientTransport(url, options)];
}

async function connect(server: V1McpServer, directory: string): Promise<Client> {
  const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
  const failures: unknown[] = [];
  for (const transport of await transportsTo(server, directory)) {
    const client = new Client({ name: "agent-tack", version: "1" });
    try {
      await client.connect(transport, { timeout: server.timeout ?? TIMEOUT_MS });
      return client;
    } catch (error) {
      failures.push(error);
      await client.close();
    }
  }
  throw failures[0];
}

async function listTools(client: Client, timeout: number): Promise<Tool[]> {
  const tools = [] as Tool[];
  const seen = new Set<string | undefined>();
  for (let cursor: string | undefined; client.getServerCapabilities()?.tools && !seen.has(cursor);) {
    seen.add(cursor);
    const page = await client.listTools({ cursor }, { timeout });
    tools.push(...page.tools);
    cursor = page.nextCursor;
  }
  return tools;
}

export class McpServers {
  private readonly clients = new Map<string, Promise<Client>>();
  private readonly listed = new Map<string, McpTool[]>();

  constructor(private readonly opencode: Opencode) {}

  /**
   * Refreshes the needed servers' tools and returns all known ones. Rejects if a server that the script names is down.
   */
  async tools(needed: Needed): Promise<McpTool[]> {
    const all = Object.keys(this.opencode.config.mcp ?? {});
    const named = needed.servers(all);
    const wanted = needed.any ? all : named;
    if (wanted.length > 0) {
      // Ask for the statuses each time, because the user can switch a server off while opencode runs.
      const statuses = await this.opencode.request<Record<string, { status: string }>>("GET", "/mcp");
      const refresh = async (name: string) => {
        try {
          if (statuses[name]?.status !== "connected") throw `it is ${statuses[name]?.status}`;
          // A server that has restarted no longer knows our connection,
          // so a failure on an old one is retried on a new one.
          const isOld = this.clients.has(name);
          this.listed.set(
            name,
            await this.list(name).catch((error) => (isOld ? this.relist(name) : Promise.reject(error))),
          );
        } catch (error) {
          this.listed.delete(name);
          if (named.includes(name)) throw unreachable(name, error);
        }
      };
      await Promise.all(wanted.map(refresh));
    }
    return [...this.listed.values()].flat();
  }

  close(): Promise<unknown> {
    return Promise.allSettled([...this.clients.values()].map(async (client) => (await client).close()));
  }

  private async relist(name: string): Promise<McpTool[]> {
    await (await this.clients.get(name))?.close();
    return this.list(name);
  }

  private async list(name: string): Promise<McpTool[]> {
    const timeout = this.opencode.config.mcp?.[name].timeout ?? TIMEOUT_MS;
    return (await listTools(await this.client(name), timeout)).map((tool) => {
      const permission = `${mcpName(name)}_${mcpName(tool.name)}`;
      const run: McpTool["run"] = async (input, call, signal) => {
        await call.ask({ permission, patterns: ["*"], always: ["*"], metadata: {} });
        const options = { signal, timeout, resetTimeoutOnProgress: true, onprogress() {} };
        const request = { name: tool.name, arguments: Object(input ?? {}) };
        const result = (await (await this.client(name)).callTool(request, undefined, options)) as CallToolResult;
        const { content, structuredContent, isError } = result;
        if (isError) throw new Error(content.flatMap((block) => (block.type === "text" ? block.text : [])).join("\n"));
        return { content, structuredContent };
      };
      return { name: permission, description: tool.description, inputSchema: tool.inputSchema, run };
    });
  }

  /** Returns the client for a server. It connects on first use, and again after the connection has dropped. */
  private client(name: string): Promise<Client> {
    const server = this.opencode.config.mcp?.[name] as V1McpServer;
    const known = this.clients.get(name);
    if (known) return known;
    const client = connect(server, this.opencode.directory);
    const forget = () => this.clients.get(name) === client && this.clients.delete(name);
    client.then((connected) => Object.assign(connected, { onclose: forget }), forget);
    this.clients.set(name, client);
    return client;
  }
}
