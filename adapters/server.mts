// agent-tack/server: the opencode plugin. opencode 1 calls `server`, and opencode 2 calls `setup`.
import type { PluginOptions } from "./opencode/options.mjs";
import { serveV1 } from "./opencode/v1.mjs";
import type { V1Hooks, V1Input } from "./opencode/v1-types.mjs";
import { setUpV2 } from "./opencode/v2.mjs";
import type { V2Context } from "./opencode/v2-types.mjs";

export type { PluginOptions };

export interface Plugin {
  id: string;
  server(input: V1Input, options?: PluginOptions): Promise<V1Hooks>;
  setup(context: V2Context): Promise<(() => Promise<void>) | undefined>;
}

/** A plugin of your own. What a user writes in opencode's config overrides `defaults`. */
export function createPlugin(id: string, defaults: PluginOptions = {}): Plugin {
  return {
    id,
    server: async (input, options) => serveV1(input, { ...defaults, ...options }),
    // opencode 1 calls this too, with a context that has no tools.
    setup: async (context) => context.tool && setUpV2(context, { ...defaults, ...context.options }),
  };
}

export default createPlugin("agent-tack");
