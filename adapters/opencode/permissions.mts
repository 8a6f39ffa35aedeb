// Puts what the toolbox is about to do to the user's rules, in the terms that opencode's own tools use.
import { realpathSync } from "node:fs";
import { stat } from "node:fs/promises";
import { basename, dirname, join, normalize, relative, resolve } from "node:path";
import type { Approval, ApprovalRequest, ParsedCommand, ToolUse } from "../../index.js";
import type { Host, HostCall } from "./host.mjs";
import { deciding, fold, isCatchAll, isSingledOut, matches, respelled, type Rule, rulesFor } from "./rules.mjs";

/** Permissions of ours. The user is asked unless a rule names them. */
export const UNCHECKED_COMMAND = "unchecked_command";
export const BEYOND_SANDBOX = "beyond_sandbox";

/** opencode leaves these to its rules on folders. */
const CHANGES_FOLDER = new Set(["cd", "pushd", "popd"]);
/** Tools of ours with the name of a permission, which is checked later and with its patterns. */
const NAMED_LIKE_A_PERMISSION = new Set(["bash", "glob", "grep"]);

/** Whatever their arguments, these do one kind of thing. */
const PLAIN_PROGRAM = /^(cat|cut|diff|echo|grep|head|ls|mkdir|printf|pwd|rg|sleep|sort|tail|touch|tr|uniq|wc|which)$/;

const WHY_UNCHECKED = {
  opaque: "What this runs is only known when it runs.",
  openInput: "Whatever is typed into it is not checked.",
  hasMorePaths: "It names more files than can be checked.",
};

const unique = (items: string[]) => [...new Set(items)];
const isInside = (folder: string, path: string) => `${path}/`.startsWith(join(folder, "/"));

/** How the rules see the files of one environment. */
interface Place {
  isRemote: boolean;
  /** Patterns for files start here. */
  base: string;
  project: string[];
  spell(path: string): string;
}

function place(base: string, project: string[], isRemote: boolean, alwaysRelative = false): Place {
  const isRelative = (path: string) => alwaysRelative || project.some((folder) => isInside(folder, path));
  return { isRemote, base, project, spell: (path) => (isRelative(path) ? relative(base, path) || "." : path) };
}

/** What "always" allows: the start of a command, as far as that says what kind of thing is done. */
function kindOf({ argv: [program, ...rest], source }: ParsedCommand["commands"][number]): string {
  const end = rest.findIndex((word) => !/^[a-z][\w:-]*$/.test(word));
  const subcommands = rest.slice(0, Math.min(end < 0 ? 2 : end, 2));
  const mode = subcommands.length === 0 && /^--?\w[\w-]*$/.test(rest[0] ?? "") ? [rest[0]] : subcommands;
  const kind = [program, ...(PLAIN_PROGRAM.test(program) ? [] : mode), "*"].join(" ");
  return matches(source, kind) ? kind : source;
}

export class Permissions {
  private readonly local: Place;

  constructor(private readonly host: Host) {
    // The toolbox names paths without links.
    const directory = realpathSync(host.directory);
    const worktree = realpathSync(host.worktree);
    const project = worktree === "/" ? [directory] : [directory, worktree];
    this.local = place(host.pathsFromWorktree ? worktree : directory, project, false, host.pathsFromWorktree);
  }

  /** Rejects if it is refused. */
  async approve(
    request: ApprovalRequest,
    call: HostCall,
    { isRemote, isReadOnly }: { isRemote: boolean; isReadOnly: boolean },
  ): Promise<Approval> {
    const where = isRemote ? place(request.root, [request.root], true) : this.local;
    // A read-only agent is denied every edit, but its commands are confined, and may write to their temporary folder.
    const checked = isReadOnly && !request.beyondSandbox ? { ...request, writes: [] } : request;
    return new Check(checked, call, await call.rules(), where).run(this.host.shell);
  }

  /** opencode hides a tool that a rule denies by name, but a script could still call it. */
  async permitTool(tool: string, call: HostCall): Promise<void> {
    if (NAMED_LIKE_A_PERMISSION.has(tool)) return;
    const [{ permission, action }] = rulesFor(await call.rules(), tool);
    if (action === "allow" || isCatchAll(permission)) return;
    await call.ask({ permission: tool, patterns: ["*"], always: ["*"], metadata: {} });
  }

  /**
   * A child counts as the built-in subagent that has its rights, and as its role if a rule names that.
   * A caller that is itself a child has `rootRules`. Its own session denies all subagents, so nobody can be asked there.
   */
  async permitChild(
    { agentType, readOnly }: NonNullable<ToolUse["child"]>,
    call: HostCall,
    rootRules?: Rule[],
  ): Promise<void> {
    const permission = this.host.subagent;
    const kind = readOnly ? "explore" : "general";
    const rules = rootRules ?? rulesFor(await call.rules(), permission);
    const patterns = unique([kind, ...(isSingledOut(rules, agentType) ? [agentType] : [])]);
    if (!rootRules) return call.ask({ permission, patterns, always: patterns, metadata: { subagent_type: agentType } });
    // A rule that asks about all of them has been answered for the root.
    const refused = patterns.find((it) => isSingledOut(rules, it) || deciding(rules, it).action === "deny");
    if (refused) throw new Error(`Permission denied: the user's rules do not let a subagent start "${refused}"`);
  }
}

class Check {
  constructor(
    private readonly request: ApprovalRequest,
    private readonly call: HostCall,
    private readonly rules: Rule[],
    private readonly place: Place,
  ) {}

  async run(shell: string): Promise<Approval> {
    const { kind, paths, cwd, pattern = "", command, diff, permissions, beyondSandbox, reason } = this.request;
    await this.folders(kind === "command" ? [cwd, ...paths] : paths);
    if (kind === "command") await this.command(shell);
    else if (kind === "glob" || kind === "grep") await this.ask(kind, [pattern], ["*"], { pattern, path: paths[0] });
    else if (kind === "read" || kind === "list") await this.files("read", paths);
    else await this.files("edit", paths, { diff });
    if (beyondSandbox) {
      const what = command === undefined ? (permissions ? [JSON.stringify(permissions)] : paths) : [command];
      await this.askTheUser(BEYOND_SANDBOX, what, { command, reason });
    }
    return kind === "grep" ? { hide: this.unreadable() } : true;
  }

  private async command(shell: string): Promise<void> {
    const { command = "", commands = [], opaque, openInput, hasMorePaths, reads = [], writes = [] } = this.request;
    const rules = rulesFor(this.rules, shell);
    const checked = commands.filter(({ argv }) => !CHANGES_FOLDER.has(argv[0]));
    // `X=1 /bin/"rm" x` is `rm x` too.
    const plainForms = commands.flatMap(({ argv }) => [
      argv.join(" "),
      [basename(argv[0]), ...argv.slice(1)].join(" "),
      // Whether `RM` finds rm depends on the folders of the PATH, so a program's name is always folded.
      [fold(basename(argv[0])), ...argv.slice(1)].join(" "),
    ]);
    let patterns = [...checked.map(({ source }) => source), ...this.singledOut(shell, plainForms)];

    const restricts = (permission: string) => rulesFor(this.rules, permission).some(({ action }) => action !== "allow");
    const isUnchecked =
      ((opaque || openInput) && restricts(shell)) ||
      (hasMorePaths && ["read", "edit", "external_directory"].some(restricts));
    const line = isUnchecked ? this.asAWhole(command) : command;
    const whole = deciding(rulesFor(this.rules, UNCHECKED_COMMAND), line);
    // Whoever is shown the whole line need not be asked about its parts as well.
    if (isUnchecked && (whole.action !== "allow" || whole.permission !== UNCHECKED_COMMAND))
      patterns = patterns.filter((pattern) => deciding(rules, pattern).action === "deny");
    const always = checked.map(kindOf);
    await this.ask(shell, patterns, always, { command });
    // Whoever asks about every read has just been asked about the command, or trusts it.
    const readRules = rulesFor(this.rules, "read");
    if (readRules[0].action === "ask") await this.ask("read", this.singledOut("read", this.spelled(reads)), ["*"], {});
    else await this.files("read", reads);
    await this.files("edit", writes);
    const reason = WHY_UNCHECKED[opaque ? "opaque" : openInput ? "openInput" : "hasMorePaths"];
    if (isUnchecked) await this.askTheUser(UNCHECKED_COMMAND, [line], { command, reason });
  }

  /** `python3*` vouches for one program, and not for what follows a `;`. In parentheses, such a line does not match it. */
  private asAWhole(command: string): string {
    const { action, pattern } = deciding(rulesFor(this.rules, UNCHECKED_COMMAND), command);
    const [first, second] = this.request.commands ?? [];
    const isSimple = !second && first?.source === command.trim();
    return isSimple || action !== "allow" || pattern === command ? command : `(${command})`;
  }

  private async folders(paths: string[]): Promise<void> {
    const isOutside = (path: string) => !this.place.project.some((folder) => isInside(folder, path));
    const patternOf = async (path: string) => join((await this.isFolder(path)) ? path : dirname(path), "*");
    const [outside, written] = await Promise.all(
      [paths, this.asWritten(paths)].map((some) => Promise.all(some.filter(isOutside).map(patternOf))),
    );
    const patterns = [...outside, ...this.singledOut("external_directory", [...outside, ...written])];
    const filepath = paths.find(isOutside);
    await this.ask("external_directory", patterns, patterns, { filepath, parentDir: dirname(patterns[0] ?? "") });
  }

  private async isFolder(path: string): Promise<boolean> {
    const { kind, cwd } = this.request;
    if (this.place.isRemote) return path === cwd || kind === "glob" || kind === "grep";
    return (await stat(path).catch(() => undefined))?.isDirectory() ?? false;
  }

  private async files(permission: string, paths: string[], metadata: object = {}): Promise<void> {
    const patterns = [...paths.map(this.place.spell), ...this.singledOut(permission, this.spelled(paths))];
    await this.ask(permission, patterns, ["*"], { filepath: paths.join(", "), ...metadata });
  }

  private spelled(paths: string[]): string[] {
    return [...paths, ...this.asWritten(paths)].map(this.place.spell);
  }

  private asWritten(paths: string[]): string[] {
    const wanted = new Set(paths);
    return this.request.spellings.filter(({ path }) => wanted.has(path)).map(({ written }) => normalize(written));
  }

  /** Those of `texts` that a rule restricts by name, in any spelling that the file system would take. */
  private singledOut(permission: string, texts: string[]): string[] {
    const rules = rulesFor(this.rules, permission);
    const otherSpellings = this.request.foldsNames ? texts.flatMap((text) => respelled(rules, text)) : [];
    return [...texts, ...otherSpellings].filter((text) => isSingledOut(rules, text));
  }

  /** A search shows what files hold, so it passes over those that the model could not simply read. */
  private unreadable(): string[] {
    const { base, project } = this.place;
    const leavesProject = !project.some((folder) => isInside(folder, this.request.paths[0]));
    const [general, ...particular] = rulesFor(this.rules, "read");
    const patterns = ({ pattern, action }: Rule) =>
      [resolve(base, pattern), ...(leavesProject ? [pattern] : [])].map((it) => (action === "allow" ? `!${it}` : it));
    return [...(general.action === "deny" ? ["*"] : []), ...particular.flatMap(patterns)];
  }

  private async ask(permission: string, patterns: string[], always: string[], metadata: object): Promise<void> {
    if (patterns.length === 0) return;
    await this.call.ask({
      permission,
      patterns: unique(patterns),
      always: unique(always),
      metadata: this.shown(metadata),
    });
  }

  private async askTheUser(permission: string, patterns: string[], metadata: object): Promise<void> {
    const verdicts = patterns.map((pattern) => deciding(rulesFor(this.rules, permission), pattern));
    const mustAsk = verdicts.some((rule) => rule.action === "allow" && rule.permission !== permission);
    // A wildcard in a saved answer would approve more than the user saw.
    const always = patterns.filter((pattern) => !/[*?]/.test(pattern));
    await this.call.ask({ permission, patterns, always, metadata: this.shown(metadata), mustAsk });
  }

  private shown(metadata: object): Record<string, unknown> {
    const environment = this.place.isRemote ? this.request.environmentId : undefined;
    return Object.fromEntries(Object.entries({ ...metadata, environment }).filter(([, value]) => value !== undefined));
  }
}
