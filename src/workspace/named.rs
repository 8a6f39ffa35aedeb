//! The paths that a command line visibly works on, for a host's rules. What a program opens by itself cannot be seen.

use std::path::{Path, PathBuf};

use super::environment::Site;
use super::resolve::resolve;
use crate::shell;

/// Commands whose operands are paths.
const FILE_COMMANDS: [&str; 11] = ["cd", "pushd", "rm", "cp", "mv", "mkdir", "rmdir", "touch", "chmod", "chown", "cat"];
const MAX_NAMED_PATHS: usize = 256;

pub struct Named {
    pub written: PathBuf,
    pub path: PathBuf,
    pub role: Role,
}

/// What the line does with the file's content.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Read,
    Written,
    Other,
}

impl Named {
    /// Blocks.
    pub fn resolved(self, site: &dyn Site) -> Self {
        Self { path: resolve(site, &self.written, true).unwrap_or(self.path), ..self }
    }
}

/// The operands of file commands, and the targets of redirections.
pub fn named_paths(line: &shell::Line, cwd: &Path, home: Option<&str>) -> Vec<Named> {
    let commands = line.commands.iter().filter(|command| FILE_COMMANDS.contains(&command.name()));
    let operands = commands.flat_map(|command| {
        let role = if command.name() == "cat" { Role::Read } else { Role::Other };
        command.words[1..].iter().filter(|word| !word.text.starts_with('-')).map(move |word| (word, role))
    });
    let redirected = line.redirections.iter().map(|to| (&to.file, if to.writes { Role::Written } else { Role::Read }));
    let path = |word: &shell::Word| {
        let in_home = ["~", "$HOME", "${HOME}"].iter().find_map(|name| Path::new(&word.text).strip_prefix(name).ok());
        in_home
            .filter(|_| !word.literal)
            .zip(home)
            .map_or_else(|| word.text.clone().into(), |(rest, home)| Path::new(home).join(rest))
    };
    let is_stream = |path: &PathBuf| {
        ["/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr"].map(Path::new).contains(&path.as_path())
    };
    let mut paths: Vec<_> = operands
        .chain(redirected)
        .map(|(word, role)| (path(word), role))
        .filter(|(path, _)| !is_stream(path))
        .collect();
    // Those that can lead far come first, in case there are too many.
    paths.sort_by_key(|(path, _)| !(path.is_absolute() || path.iter().any(|name| name == "..")));
    let named = |(path, role): (PathBuf, Role)| Named { written: cwd.join(&path), path: cwd.join(path), role };
    paths.into_iter().take(MAX_NAMED_PATHS).map(named).collect()
}
