// A plugin of your own, for opencode 1 and 2: scripts, commands, and a tool for your team's issue tracker.
import { createPlugin } from "agent-tack/server";

const issues = [
  { id: 1, title: "The login page hangs", open: true },
  { id: 2, title: "A typo in the footer", open: false },
  { id: 3, title: "The export loses rows", open: true },
];

export default createPlugin("tracker", {
  show: ["exec", "wait", "exec_command", "write_stdin"],
  // Scripts call these. The model finds them in ALL_TOOLS, so they cost no context until they are needed.
  tools: {
    find_issues: {
      description: "Lists the tracker's issues whose title holds a text: [{id, title, open}].",
      inputSchema: { type: "object", properties: { text: { type: "string" } } },
      run: (/** @type {{ text?: string }} */ { text = "" }) => issues.filter(({ title }) => title.includes(text)),
    },
  },
  // On top of the user's own permission rules. It replaces the default guard, whose verdict is `danger`.
  guard({ commands, danger }) {
    const pushes = commands.some(({ argv }) => /(^|\/)git$/.test(argv[0]) && argv.includes("push"));
    return pushes ? "only people push here" : (danger ?? undefined);
  },
});
