// Makes an opencode plugin. opencode 1 calls `server`, and opencode 2 calls `setup`. Each loads only its own half.
import type { PluginOptions } from "./opencode/options.mjs" with { "resolution-mode": "import" };
import type { V1Hooks, V1Input } from "./opencode/v1-types.mjs" with { "resolution-mode": "import" };
import type { V2Context } from "./opencode/v2-types.mjs" with { "resolution-mode": "import" };

export type { PluginOptions };

export interface Plugin {
  id: string;
  server(input: V1Input, options?: PluginOptions): Promise<V1Hooks>;
  setup(context: V2Context): Promise<(() => Promise<void>) | undefined>;
}

/** Makes a plugin with your own id and defaults. What a user writes in opencode's config overrides `defaults`. */
export function createPlugin(id: string, defaults: PluginOptions = {}): Plugin {
  return {
    id,
    server: async (input, options) => (await import("./opencode/v1.mjs")).serveV1(input, { ...defaults, ...options }),
    // opencode 1 calls `setup` too, with a context that has no `tool`. There is nothing to do then.
    setup: async (context) =>
      context.tool && (await import("./opencode/v2.mjs")).setUpV2(context, { ...defaults, ...context.options }),
  };
}
