//! Finds the paths that a command line names, so that a host's rules can be applied to them. Files that a program opens
//! by itself cannot be seen here.

use std::path::{Path, PathBuf};

use globset::GlobBuilder;

use super::environment::FileSystem;
use super::resolve::resolve;
use crate::shell;

/// Commands whose operands are paths.
const FILE_COMMANDS: [&str; 11] = ["cd", "pushd", "rm", "cp", "mv", "mkdir", "rmdir", "touch", "chmod", "chown", "cat"];
const HARMLESS_DEVICES: [&str; 9] = ["null", "zero", "random", "urandom", "stdin", "stdout", "stderr", "tty", "fd"];
const MAX_NAMED_PATHS: usize = 1024;
/// The most bytes of all paths together. Each path repeats the folders that the line has changed to, so a short line
/// can name long paths many times.
const MAX_NAMED_BYTES: usize = 1 << 20;

pub struct Named {
    pub written: PathBuf,
    pub path: PathBuf,
    pub role: Role,
    is_pattern: bool,
}

/// What the line does with the file's content.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Read,
    Written,
    Other,
}

/// Resolves the links in each path, and replaces a glob by its matches. Also returns whether there were too many paths
/// to list. This call blocks.
pub fn resolve_all(fs: &dyn FileSystem, named: Vec<Named>) -> (Vec<Named>, bool) {
    let mut all = Vec::new();
    for Named { written, role, is_pattern, .. } in named {
        let mut matches = Vec::new();
        if is_pattern {
            // If the line neither reads nor writes the files, as in `rm *.o`, only their folder matters. So the last
            // name is not expanded, however many files it matches.
            let last = written.file_name().filter(|_| role == Role::Other);
            let pattern = last.and(written.parent()).unwrap_or(&written);
            let Some(found) = expand(fs, pattern) else { return (all, true) };
            matches.extend(found.into_iter().map(|path| path.iter().chain(last).collect()));
        }
        for written in if matches.is_empty() { vec![written] } else { matches } {
            if all.len() == MAX_NAMED_PATHS {
                return (all, true);
            }
            let path = resolve(fs, &written, true).unwrap_or_else(|_| written.clone());
            all.push(Named { path, written, is_pattern: false, role });
        }
    }
    (all, false)
}

/// Returns the paths that a glob matches, or `None` if there are too many.
fn expand(fs: &dyn FileSystem, pattern: &Path) -> Option<Vec<PathBuf>> {
    pattern.iter().try_fold(vec![PathBuf::new()], |folders, name| {
        let text = name.to_string_lossy();
        let glob = Some(&text).filter(|text| text.len() < 256 && text.contains(['*', '?', '[', '{']));
        let Some(glob) = glob.and_then(|text| GlobBuilder::new(text).empty_alternates(true).build().ok()) else {
            return Some(folders.iter().map(|folder| folder.join(name)).collect());
        };
        let glob = glob.compile_matcher();
        let skips_dotted = text.starts_with(['*', '?', '[']);
        let is_match =
            |name: &PathBuf| glob.is_match(name) && !(skips_dotted && name.to_string_lossy().starts_with('.'));
        let matches_in = |folder: PathBuf| {
            let entries = resolve(fs, &folder, true).and_then(|folder| fs.list(&folder)).unwrap_or_default();
            entries.into_iter().map(|entry| entry.name).filter(is_match).map(move |name| folder.join(name))
        };
        let found: Vec<_> = folders.into_iter().flat_map(matches_in).take(MAX_NAMED_PATHS + 1).collect();
        (found.len() <= MAX_NAMED_PATHS).then_some(found)
    })
}

/// Returns the operands of file commands and the targets of redirections, and whether some were left out for size.
pub fn named_paths(line: &shell::Line, cwd: &Path, home: Option<&str>) -> (Vec<Named>, bool) {
    let commands = line.commands.iter().filter(|command| FILE_COMMANDS.contains(&command.name().as_str()));
    let operands = commands.flat_map(|command| {
        let role = if command.name() == "cat" { Role::Read } else { Role::Other };
        let words = command.words[1..].iter().filter(|word| !word.text.starts_with('-'));
        words.map(move |word| (&command.folder, word, role))
    });
    let role_of = |to: &shell::Redirection| if to.writes { Role::Written } else { Role::Read };
    let redirected = line.redirections.iter().map(|to| (&to.folder, &to.file, role_of(to)));
    let path = |word: &shell::Word| {
        let in_home = ["~", "$HOME", "${HOME}"].iter().find_map(|name| Path::new(&word.text).strip_prefix(name).ok());
        in_home
            .filter(|_| !word.literal)
            .zip(home)
            .map_or_else(|| word.text.clone().into(), |(rest, home)| Path::new(home).join(rest))
    };
    let named = |(folder, word, role): (&shell::Folder, &shell::Word, Role)| {
        let written = folder.iter().chain([word]).fold(cwd.to_owned(), |base, word| base.join(path(word)));
        let is_pattern = folder.iter().chain([word]).any(|word| !word.literal);
        Named { path: written.clone(), written, is_pattern, role }
    };
    let is_device =
        |named: &Named| HARMLESS_DEVICES.iter().any(|name| named.path.starts_with(Path::new("/dev").join(name)));
    let climbs = |named: &Named| named.path.iter().any(|name| name == "..");
    let mut bytes = 0;
    let fits = |named: &Named| {
        bytes += named.path.as_os_str().len();
        bytes <= MAX_NAMED_BYTES
    };
    let mut all: Vec<_> = operands
        .chain(redirected)
        .map(named)
        .take_while(fits)
        .filter(|named| climbs(named) || !is_device(named))
        .collect();
    // Paths that may lead outside the working folder come first, in case the list is cut for being too long.
    all.sort_by_key(|named| named.path.starts_with(cwd) && !climbs(named));
    (all, bytes > MAX_NAMED_BYTES)
}
