// Reads the user's permission rules. opencode decides each question; this only works out which ones to put.

export interface Rule {
  permission: string;
  pattern: string;
  action: "allow" | "ask" | "deny";
}

/** `*` is any text and `?` any character. `git *` also matches a bare `git`. */
export function matches(text: string, pattern: string): boolean {
  const slashed = (it: string) => it.replaceAll("\\", "/");
  if (pattern === "*") return true;
  if (!/[*?]/.test(pattern)) return slashed(text) === slashed(pattern);
  const source = slashed(pattern)
    .replace(/[^\w\s*?]/g, (mark) => (mark < "\x80" ? `\\${mark}` : mark))
    .replaceAll("?", ".")
    .replaceAll("*", ".*")
    .replace(/ \.\*$/, "(?: .*)?");
  return new RegExp(`^${source}$`, "s").test(slashed(text));
}

export const isCatchAll = (pattern: string): boolean => /^\*+$/.test(pattern);

/** The rules that count for one permission: the last catch-all, and all after it. */
export function rulesFor(rules: Rule[], permission: string): Rule[] {
  const own = rules.filter((rule) => matches(permission, rule.permission));
  const start = own.findLastIndex((rule) => isCatchAll(rule.pattern));
  return start < 0 ? [{ permission: "*", pattern: "*", action: "ask" }, ...own] : own.slice(start);
}

/** Of what `rulesFor` returned, the last that matches. */
export function deciding(rules: Rule[], text: string): Rule {
  return rules.findLast((rule) => matches(text, rule.pattern)) ?? rules[0];
}

/** Whether a rule that names `text` restricts it, as opposed to a catch-all. */
export function isSingledOut(rules: Rule[], text: string): boolean {
  const { pattern, action } = deciding(rules, text);
  return action !== "allow" && !isCatchAll(pattern);
}

/** The same text for all spellings that a file system such as macOS's takes for one name. */
export const fold = (text: string): string => text.normalize("NFD").toUpperCase().toLowerCase().normalize("NFC");

/**
 * opencode compares a text with its rules letter by letter. If a rule restricts another spelling of `text`, this is
 * something to ask about that does match that rule.
 */
export function respelled(rules: Rule[], text: string): string[] {
  const folded = fold(text);
  const rule = rules.findLast(({ pattern }) => matches(folded, fold(pattern)));
  if (!rule || rule.action === "allow" || rule === deciding(rules, text)) return [];
  return [deciding(rules, folded) === rule ? folded : rule.pattern];
}
