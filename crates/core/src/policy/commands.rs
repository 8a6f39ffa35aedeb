//! Chooses the permission questions that a command line raises, and what the answer "always" allows.

use super::rules::{Action, Pattern};
use super::{EDIT, EXTERNAL_DIRECTORY, Question, READ, Reviewer, Subject, UNCHECKED_COMMAND};
use crate::shell::SimpleCommand;

/// The commands that change folder. They raise no question as commands, because the rules on folders cover them.
const CHANGES_FOLDER: [&str; 3] = ["cd", "pushd", "popd"];
/// Programs that do one kind of thing whatever their arguments, so the answer "always" allows any arguments.
const PLAIN_PROGRAMS: [&str; 19] = [
    "cat", "cut", "diff", "echo", "grep", "head", "ls", "mkdir", "printf", "pwd", "rg", "sleep", "sort", "tail",
    "touch", "tr", "uniq", "wc", "which",
];

impl Reviewer<'_> {
    pub(super) fn ask_about_command(&mut self, shell_permission: &str) {
        let commands = self.request.commands.as_deref().unwrap_or_default();
        let checked = || commands.iter().filter(|command| !CHANGES_FOLDER.contains(&&*command.words[0].text));
        let mut patterns: Vec<_> = checked().map(|command| command.source.clone()).collect();
        patterns.extend(self.singled_out(shell_permission, commands.iter().flat_map(plain_forms).collect()));

        let unchecked = self.why_unchecked(shell_permission).map(|reason| (self.whole_line(), reason));
        if unchecked.as_ref().is_some_and(|(line, _)| !self.is_vouched_for(line)) {
            // The user will be asked about the whole line, so of its commands keep only those that a rule denies.
            let rules = self.rules(shell_permission);
            patterns.retain(|pattern| rules.deciding(pattern).action == Action::Deny);
        }
        let question = Question::new(Subject::Command, shell_permission, patterns);
        self.questions.add(Question { always: checked().map(always_pattern).collect(), ..question });
        self.ask_about_files_of_command();
        if let Some((line, reason)) = unchecked {
            self.ask_the_user(Subject::UncheckedCommand, UNCHECKED_COMMAND, vec![line], Some(reason));
        }
    }

    fn ask_about_files_of_command(&mut self) {
        let reads = self.request.reads.as_deref().unwrap_or_default();
        if self.rules(READ).general().action == Action::Ask {
            // With read set to "ask", the command's own question covers its files.
            // Ask again only for files that a rule names.
            self.questions.add(Question::new(Subject::Files, READ, self.singled_out_files(READ, reads)));
        } else {
            self.ask_about_files(READ, reads);
        }
        // A read-only agent is denied every edit, but its commands are confined,
        // and may write to their temporary folder.
        if !self.caller.is_read_only || self.request.beyond_sandbox {
            self.ask_about_files(EDIT, self.request.writes.as_deref().unwrap_or_default());
        }
    }

    /// Says why the line cannot be fully checked against the rules. Returns `None` if it can, or if no rule could
    /// restrict the part that cannot be seen.
    fn why_unchecked(&self, shell_permission: &str) -> Option<&'static str> {
        let restricts = |permission: &str| self.rules(permission).restrict_anything();
        if self.request.opaque == Some(true) && restricts(shell_permission) {
            Some("What this runs is only known when it runs.")
        } else if self.request.open_input == Some(true) && restricts(shell_permission) {
            Some("Whatever is typed into it is not checked.")
        } else if self.request.has_more_paths == Some(true)
            && [READ, EDIT, EXTERNAL_DIRECTORY].into_iter().any(restricts)
        {
            Some("It names more files than can be checked.")
        } else {
            None
        }
    }

    /// Whether a rule that names the permission for unchecked commands allows this line.
    /// A rule for all permissions does not count.
    fn is_vouched_for(&self, line: &str) -> bool {
        let rules = self.rules(UNCHECKED_COMMAND);
        let rule = rules.deciding(line);
        rule.action == Action::Allow && rule.permission == UNCHECKED_COMMAND
    }

    /// Returns the line to ask about as an unchecked command. A rule such as `python3*` should allow one program and
    /// not what follows a `;`, so a compound line is put in parentheses, where that rule no longer matches it.
    fn whole_line(&self) -> String {
        let line = self.request.command.unwrap_or_default();
        let is_simple = matches!(self.request.commands.as_deref(), Some([only]) if only.source == line.trim());
        let rules = self.rules(UNCHECKED_COMMAND);
        let rule = rules.deciding(line);
        if is_simple || rule.action != Action::Allow || rule.pattern == line {
            line.into()
        } else {
            format!("({line})")
        }
    }
}

/// Returns the plain spellings of a command, so that a rule on `rm x` also catches `X=1 /bin/"rm" x`. The last has the
/// name in lower case, because `RM` finds `rm` if a folder on the PATH ignores case.
fn plain_forms(command: &SimpleCommand) -> [String; 3] {
    let program = &command.words[0].text;
    let arguments: String = command.words[1..].iter().flat_map(|word| [" ", &word.text]).collect();
    let file_name = program.rsplit('/').next().unwrap_or_default();
    [program, file_name, &command.name()].map(|program| format!("{program}{arguments}"))
}

/// Returns the pattern that the answer "always" allows: enough of the command's first words to say what kind of thing
/// it does, such as `git push *`.
fn always_pattern(command: &SimpleCommand) -> String {
    let words: Vec<_> = command.words.iter().map(|word| word.text.as_str()).collect();
    let subcommands = words[1..].iter().take(2).take_while(|word| is_subcommand(word)).count();
    let kept = match subcommands {
        _ if PLAIN_PROGRAMS.contains(&words[0]) => 0,
        0 => usize::from(words.get(1).is_some_and(|word| is_option(word))),
        count => count,
    };
    let pattern = format!("{} *", words[..=kept].join(" "));
    if Pattern::new(&pattern).matches(&command.source) { pattern } else { command.source.clone() }
}

fn is_subcommand(word: &str) -> bool {
    word.starts_with(|first: char| first.is_ascii_lowercase()) && has_only_letters_digits_and(word, "_:-")
}

fn is_option(word: &str) -> bool {
    let name = word.strip_prefix("--").or(word.strip_prefix('-')).unwrap_or_default();
    !name.is_empty() && !name.starts_with('-') && has_only_letters_digits_and(name, "_-")
}

fn has_only_letters_digits_and(word: &str, marks: &str) -> bool {
    word.chars().all(|character| character.is_ascii_alphanumeric() || marks.contains(character))
}
