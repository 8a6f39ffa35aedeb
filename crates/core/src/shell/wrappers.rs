//! Programs whose arguments are another command.

use super::{SimpleCommand, Word};

pub enum Inner {
    Command(Vec<Word>),
    Script(String),
    /// The wrapper runs a command that is only known at run time.
    Unknown,
}

const SHELLS: [&str; 9] = ["sh", "bash", "dash", "ash", "ksh", "zsh", "fish", "csh", "tcsh"];

/// How to skip a wrapper's own arguments. An option that is not listed makes the inner command unknown.
struct Wrapper {
    names: &'static [&'static str],
    /// The letters of the short options that take no value. `valued` has those that take one.
    flags: &'static str,
    valued: &'static str,
    /// How many operands come before the command.
    operands: usize,
}

const fn wrapper(
    names: &'static [&'static str],
    flags: &'static str,
    valued: &'static str,
    operands: usize,
) -> Wrapper {
    Wrapper { names, flags, valued, operands }
}

const WRAPPERS: &[Wrapper] = &[
    wrapper(&["builtin", "busybox", "nohup", "coproc", "noglob", "unbuffer"], "", "", 0),
    wrapper(&["command"], "p", "", 0),
    wrapper(&["exec"], "cl", "a", 0),
    wrapper(&["env"], "i0v", "uC", 0),
    wrapper(&["sudo", "doas"], "AbEHknPS", "CDghpRTuU", 0),
    wrapper(&["nice"], "0123456789", "n", 0),
    wrapper(&["ionice"], "t", "cn", 0),
    wrapper(&["time"], "pvalq", "fo", 0),
    wrapper(&["timeout", "gtimeout"], "vfp", "ks", 1),
    wrapper(&["stdbuf"], "", "ioe", 0),
    wrapper(&["setsid"], "cfw", "", 0),
    wrapper(&["caffeinate"], "dimsu", "tw", 0),
    wrapper(&["chroot", "taskset", "flock"], "cnsx", "", 1),
    wrapper(&["strace", "ltrace"], "cfqtTy", "eos", 0),
    wrapper(&["xargs"], "0oprtx", "adEILnPs", 0),
    wrapper(&["watch"], "bcdegpt", "n", 0),
];

pub fn unwrap(command: &SimpleCommand) -> Vec<Inner> {
    let arguments = &command.words[1..];
    let first = arguments.first().map(|word| word.text.as_str());
    let name = command.name();
    let inner = match name.as_str() {
        "find" => return find_actions(arguments),
        "eval" => Some(joined(arguments.strip_prefix(&[literal("--")]).unwrap_or(arguments))),
        "trap" => arguments.iter().find(|word| !word.text.starts_with('-')).filter(|_| arguments.len() > 1).map(script),
        "source" | "." => arguments.first().is_none_or(is_generated).then_some(Inner::Unknown),
        // These programs change what a later name means, or run a shell of their own.
        "alias" | "hash" | "enable" | "su" | "script" | "parallel" => {
            (first.is_some() || name == "su").then_some(Inner::Unknown)
        }
        "command" if matches!(first, Some("-v" | "-V")) => None,
        name if SHELLS.contains(&name) => shell(arguments),
        name => WRAPPERS
            .iter()
            .find(|wrapper| wrapper.names.contains(&name))
            .and_then(|wrapper| wrapper.inner(name, arguments)),
    };
    inner.into_iter().collect()
}

impl Wrapper {
    fn inner(&self, name: &str, arguments: &[Word]) -> Option<Inner> {
        let Some(start) = self.command_start(arguments) else { return Some(Inner::Unknown) };
        let mut words = arguments.get(start..).filter(|words| !words.is_empty())?.to_vec();
        Some(match name {
            _ if words[0].text.starts_with('-') => Inner::Unknown,
            "watch" => joined(&words),
            "xargs" => {
                let replaced = arguments[..start].iter().enumerate().find_map(|(index, word)| {
                    let attached = word.text.strip_prefix('-')?.split_once('I')?.1;
                    Some(if attached.is_empty() { arguments.get(index + 1)?.text.as_str() } else { attached })
                });
                match replaced {
                    Some(placeholder) => mark_replaced(&mut words, placeholder),
                    None => words.push(Word::UNKNOWN),
                }
                Inner::Command(words)
            }
            _ => Inner::Command(words),
        })
    }

    fn command_start(&self, arguments: &[Word]) -> Option<usize> {
        let mut at = 0;
        while let Some(word) = arguments.get(at) {
            at += match word.text.strip_prefix('-') {
                Some("-") => 1,
                Some(long) if long.starts_with('-') => {
                    // `env --split-string` and `xargs --replace`, which can be shortened, change what the rest means.
                    let rewrites = [("env", "-s"), ("xargs", "-r")]
                        .iter()
                        .any(|(name, option)| self.names.contains(name) && long.starts_with(option));
                    (long.contains('=') && !rewrites).then_some(1)?
                }
                Some(letters) => match letters.trim_start_matches(|letter| self.flags.contains(letter)) {
                    "" => 1,
                    rest if rest.starts_with(|letter| self.valued.contains(letter)) => 1 + usize::from(rest.len() == 1),
                    _ => return None,
                },
                None if word.text.contains('=') && ["env", "sudo", "time"].contains(&self.names[0]) => 1,
                None => break,
            };
        }
        // The wrapper's own arguments must be literal: an expansion could split into several words, and so move the
        // command.
        let start = at + self.operands;
        arguments.iter().take(start).all(|word| word.literal).then_some(start)
    }
}

fn shell(arguments: &[Word]) -> Option<Inner> {
    let mut words = arguments.iter();
    let mut runs_text = false;
    while let Some(word) = words.next() {
        match word.text.strip_prefix(['-', '+']).filter(|_| word.literal) {
            Some("-version" | "-help") => return None,
            Some("-rcfile" | "-init-file" | "-command") => break,
            Some(long) if long.starts_with('-') => {}
            Some(letters) if letters.contains('s') => break,
            Some(letters) => {
                runs_text |= letters.contains('c');
                words.by_ref().take(letters.matches(['o', 'O']).count()).for_each(drop);
            }
            None if runs_text => return Some(script(word)),
            None => return is_generated(word).then_some(Inner::Unknown),
        }
    }
    // The shell reads its commands from its input, or from somewhere else that the line does not show.
    Some(Inner::Unknown)
}

fn find_actions(arguments: &[Word]) -> Vec<Inner> {
    let actions = arguments.split(|word| matches!(word.text.as_str(), "-exec" | "-execdir" | "-ok" | "-okdir")).skip(1);
    let command = |action: &[Word]| {
        let is_end =
            |at: &usize| action[*at].text == ";" || (action[*at].text == "+" && *at > 0 && action[at - 1].text == "{}");
        let mut words = action[..(0..action.len()).find(is_end).unwrap_or(action.len())].to_vec();
        mark_replaced(&mut words, "{}");
        Inner::Command(words)
    };
    actions.map(command).collect()
}

fn mark_replaced(words: &mut [Word], placeholder: &str) {
    words.iter_mut().for_each(|word| word.literal &= !word.text.contains(placeholder));
}

/// Whether a script's file is really a stream, or has a name that is only known at run time.
fn is_generated(file: &Word) -> bool {
    let in_home = file.text.strip_prefix("~/").is_some_and(|rest| !rest.contains(['$', '`', '(']));
    !(file.literal || in_home) || file.text.contains("/dev/") || file.text.contains("/proc/")
}

fn script(word: &Word) -> Inner {
    joined(std::slice::from_ref(word))
}

fn joined(words: &[Word]) -> Inner {
    if words.iter().all(|word| word.literal) { Inner::Script(super::joined(words)) } else { Inner::Unknown }
}

fn literal(text: &str) -> Word {
    Word { text: text.into(), literal: true }
}
