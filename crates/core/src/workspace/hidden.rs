//! Matches the files that a host keeps out of a search, by answering `approve` with `{ hide: [pattern] }`.

use std::path::{Path, PathBuf};

use wildmatch::WildMatch;

use crate::folding::fold;

struct Pattern {
    wildcard: WildMatch,
    /// The pattern starts with `!`, and so shows what it matches.
    shows: bool,
}

pub struct Hidden {
    patterns: Vec<Pattern>,
    /// The search's real root and the name that the caller used for it, if a link makes them differ. Paths are matched
    /// under both, because a rule may know only the caller's name.
    alias: Option<(PathBuf, PathBuf)>,
    /// Whether the file system takes several spellings for one name. If so, matching ignores case and Unicode form.
    folds_names: bool,
}

impl Hidden {
    /// In a pattern, `*` is any text, slashes too, and `?` any one character.
    /// The last one to match a whole path decides.
    pub fn new(patterns: &[String], root: &Path, written: &Path, folds_names: bool) -> Self {
        let compile = |pattern: String| {
            let pattern = if folds_names { fold(&pattern) } else { pattern };
            let shown = pattern.strip_prefix('!');
            Pattern { wildcard: WildMatch::new(shown.unwrap_or(&pattern)), shows: shown.is_some() }
        };
        let name = path_clean::clean(written);
        let alias = (name != root).then(|| (root.into(), name));
        Self { patterns: patterns.iter().cloned().map(compile).collect(), alias, folds_names }
    }

    pub fn covers(&self, path: &Path) -> bool {
        let by_alias = |(root, name): &(PathBuf, PathBuf)| {
            path.strip_prefix(root).is_ok_and(|rest| self.names(&name.iter().chain(rest).collect::<PathBuf>()))
        };
        self.names(path) || self.alias.as_ref().is_some_and(by_alias)
    }

    fn names(&self, path: &Path) -> bool {
        let path = path.to_string_lossy();
        let path = if self.folds_names { fold(&path).into() } else { path };
        self.patterns.iter().rfind(|pattern| pattern.wildcard.matches(&path)).is_some_and(|pattern| !pattern.shows)
    }
}
