//! The files that a host keeps out of a search, in its answer `{ hide: [pattern] }`.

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
    /// The search's root and the name that it was given, where a link makes them differ. A rule may know only that name.
    alias: Option<(PathBuf, PathBuf)>,
    /// The file system takes several spellings for one name, so patterns and paths are compared folded.
    folds_names: bool,
}

impl Hidden {
    /// `*` is any text, slashes too, and `?` is any one character. The last pattern that matches a whole path decides.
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
