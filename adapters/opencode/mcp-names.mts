// What a script calls MCP tools, and which servers it is going to need.
import { scriptName } from "../../index.js";

/** A script that lists its tools, hands them on, or picks one by a computed name. */
const USES_ANY_TOOL = /ALL_TOOLS|\btools\s*(?:\?\.)?\[|(?:[(=,]|\bin|\.\.\.)\s*tools(?!\s*\??\.|[\w/-])/;

export interface Needed {
  any: boolean;
  /** Those of `servers` whose tools it names. */
  servers(servers: string[]): string[];
}

/** How opencode makes a server's or a tool's name part of an id. */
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
      // `git_hub_search` belongs to `git_hub`, even if there is a `git`.
      const longestFirst = servers.toSorted((left, right) => right.length - left.length);
      return [...new Set(foreign.flatMap((name) => longestFirst.find((server) => isOf(name, server)) ?? []))];
    },
  };
}

export function unreachable(server: string, cause: unknown): Error {
  return new Error(`Scripts cannot reach the MCP server ${server} (${cause}). Call its tools directly, or do without.`);
}
