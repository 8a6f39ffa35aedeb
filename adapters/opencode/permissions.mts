// Puts the core's questions to opencode, with the details that its permission dialogs show.
import { dirname } from "node:path";
import { type Approval, type ApprovalRequest, Policy, type PolicyQuestion, type ToolUse } from "../../index.js";
import type { Host, HostCall, Rule } from "./host.mjs";

/** The two permissions that the plugin adds to opencode's own. */
export const UNCHECKED_COMMAND = "unchecked_command";
export const BEYOND_SANDBOX = "beyond_sandbox";

function detailsOf({ subject, paths, patterns, reason }: PolicyQuestion, request: ApprovalRequest): object {
  switch (subject) {
    case "folder":
      return { filepath: paths[0], parentDir: dirname(patterns[0]) };
    case "files":
      return { filepath: paths.join(", ") || undefined, diff: request.diff };
    case "search":
      return { pattern: request.pattern, path: paths[0] };
    default:
      return { command: request.command, reason };
  }
}

/** Rejects if it is refused. */
function ask(call: HostCall, question: PolicyQuestion, details: object): Promise<void> {
  const { permission, patterns, always, mustAsk } = question;
  const metadata = Object.fromEntries(Object.entries(details).filter(([, value]) => value !== undefined));
  return call.ask({ permission, patterns, always, metadata, mustAsk });
}

export class Permissions {
  readonly policy: Policy;

  constructor({ directory, worktree, pathsFromWorktree, shell, subagent }: Host) {
    this.policy = new Policy({
      directory,
      worktree,
      pathsFromWorktree,
      shellPermission: shell,
      subagentPermission: subagent,
    });
  }

  async approve(
    request: ApprovalRequest,
    call: HostCall,
    caller: { isRemote: boolean; isReadOnly: boolean },
  ): Promise<Approval> {
    // No rule reads a patch's text, which can be long.
    const { patch: _, diff: __, ...brief } = request;
    const { questions, hide } = await this.policy.review(brief, { ...caller, rules: await call.rules() });
    const environment = caller.isRemote ? request.environmentId : undefined;
    for (const question of questions) await ask(call, question, { ...detailsOf(question, request), environment });
    // A build connects to one host again and again, with a new command each time.
    if (request.kind === "network") return "turn";
    return hide ? { hide } : true;
  }

  async permitTool(tool: string, call: HostCall): Promise<void> {
    for (const question of this.policy.reviewTool(tool, { rules: await call.rules() })) await ask(call, question, {});
  }

  /** A caller that is itself a child has `rootRules`. */
  async permitChild(child: NonNullable<ToolUse["child"]>, call: HostCall, rootRules?: Rule[]): Promise<void> {
    const questions = this.policy.reviewChild(child, { rules: rootRules ? [] : await call.rules(), rootRules });
    for (const question of questions) await ask(call, question, { subagent_type: child.agentType });
  }
}
