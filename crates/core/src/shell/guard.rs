//! The default guard: commands that wipe or stop a machine. It catches accidents; it is no sandbox.

use std::path::Path;

use super::SimpleCommand;
use super::wrappers::{Inner, unwrap};
use crate::folding::fold;

const POWER: [&str; 4] = ["shutdown", "reboot", "halt", "poweroff"];
const HARMLESS_DEVICES: [&str; 7] = ["null", "zero", "stdout", "stderr", "tty", "fd/", "shm/"];

/// The reason to refuse a command line, or `None` if it may run.
pub fn danger(line: &str, home: Option<&str>) -> Option<String> {
    // Most lines name none of these programs, and need no parsing.
    let letters = fold(line).replace(['\'', '"', '\\', '\n'], "");
    ["rm", "dd", "mkfs"].iter().chain(&POWER).find(|name| letters.contains(*name))?;
    let line = super::parse(line);
    let mut suspects = Vec::new();
    // If a wrapper's inner command is unknown, suspect each argument: as the start of a command, or as a whole command
    // line.
    for words in
        line.commands.iter().filter(|command| line.opaque && hides_its_command(command)).map(|command| &command.words)
    {
        suspects.extend(
            (1..words.len().min(16))
                .map(|start| SimpleCommand { words: words[start..].to_vec(), ..SimpleCommand::default() }),
        );
        suspects.extend(
            words
                .iter()
                .filter(|word| word.text.contains(' '))
                .take(4)
                .flat_map(|word| super::parse(&word.text).commands),
        );
    }
    line.commands
        .iter()
        .chain(&suspects)
        .find_map(|command| Some(format!("`{}` {}", command.text(), harm(command, home)?)))
}

fn hides_its_command(command: &SimpleCommand) -> bool {
    unwrap(command).iter().any(|inner| matches!(inner, Inner::Unknown))
}

fn harm(command: &SimpleCommand, home: Option<&str>) -> Option<&'static str> {
    let name = command.name();
    let arguments: Vec<_> = command.words[1..].iter().map(|word| fold(&word.text)).collect();
    let any = |test: fn(&str) -> bool| arguments.iter().any(|argument| test(argument));
    let home = home.map(fold);
    let names_home =
        arguments.iter().any(|path| home.as_deref().map(Path::new) == Some(Path::new(path.trim_end_matches('*'))));
    let verb = arguments.iter().find(|argument| !argument.starts_with('-'));
    match name.as_str() {
        "rm" if any(is_recursive_flag) && (any(is_root_or_home) || names_home) => {
            Some("would delete the root or the home folder")
        }
        "dd" if any(writes_device) => Some("would overwrite a device"),
        "systemctl" if verb.is_some_and(|verb| POWER.contains(&verb.as_str())) => Some("would stop the machine"),
        name if POWER.contains(&name) => Some("would stop the machine"),
        name if name == "mkfs" || name.starts_with("mkfs.") => Some("would format a disk"),
        _ => None,
    }
}

fn is_recursive_flag(argument: &str) -> bool {
    argument.starts_with("--r")
        || argument.strip_prefix('-').is_some_and(|letters| !letters.starts_with('-') && letters.contains('r'))
}

fn is_root_or_home(path: &str) -> bool {
    let (top, below) = path.split_once('/').unwrap_or((path, ""));
    let mut depth = 0_usize;
    for part in below.trim_end_matches('/').trim_end_matches('*').split('/') {
        match part {
            "" | "." => {}
            ".." => depth = depth.saturating_sub(1),
            _ => depth += 1,
        }
    }
    !path.is_empty() && matches!(top, "" | "~" | "$home" | "${home}") && depth == 0
}

fn writes_device(argument: &str) -> bool {
    argument
        .strip_prefix("of=/dev/")
        .is_some_and(|device| !HARMLESS_DEVICES.iter().any(|harmless| device.starts_with(harmless)))
}
