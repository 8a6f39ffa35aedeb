// agent-tack/server: the opencode plugin.
import { createPlugin } from "./plugin.cjs";

export { createPlugin, type Plugin, type PluginOptions } from "./plugin.cjs";

export default createPlugin("agent-tack");
