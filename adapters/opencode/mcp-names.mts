// Works out the names that MCP tools have in a script, and from a script's source, which servers it will need.
import { scriptName } from "../../index.js";

/** Matches a script that may use any tool: it lists `tools`, passes it on, or picks a tool by a computed name. */
const USES_ANY_TOOL = /ALL_TOOLS|search_tools|\btools\s*(?:\?\.)?\[|(?:[(=,]|\bin|\.\.\.)\s*tools(?!\s*\??\.|[\w/-])/;

export interface Needed {
  any: boolean;
  /** Returns those of `servers` whose tools the script names. */
  servers(servers: string[]): string[];
}

/** Cleans a server's or a tool's name as opencode does when it builds a tool's id. */
export function mcpName(name: string): string {
  return name.replace(/[^\w-]/g, "_");
}

export function neededBy(source: string, ownTools: Set<string>): Needed {
  const named = new Set(Array.from(source.matchAll(/\btools\s*\??\.\s*([\w$]+)/g), ([, name]) => name));
  const foreign = [...named].filter((name) => !ownTools.has(name));
  const prefix = (server: string) => `${scriptName(mcpName(server))}_`;
  const isOf = (name: string, server: string) =>
    [name, name.replace(/^mcp_/, "")].some((it) => it.startsWith(prefix(server)));
  return {
    any: USES_ANY_TOOL.test(source),
    servers(servers) {
      // Longest name first, so that `git_hub_search` belongs to the server `git_hub` even if there is a server `git`.
      const longestFirst = servers.toSorted((left, right) => right.length - left.length);
      return [...new Set(foreign.flatMap((name) => longestFirst.find((server) => isOf(name, server)) ?? []))];
    },
  };
}

export function unreachable(server: string, cause: unknown): Error {
  return new Error(`Scripts cannot reach the MCP server ${server} (${cause}). Call its tools directly, or do without.`);
}
