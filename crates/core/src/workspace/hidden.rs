//! The files that a host keeps out of a search, in its answer `{ hide: [pattern] }`.

use std::path::{Path, PathBuf};

use regex::bytes::RegexSet;
use serde::Deserialize;
use serde_json::Value;

use crate::error::{Code, Result};
use crate::folding::fold;

pub struct Hidden {
    patterns: RegexSet,
    /// For each pattern, whether it starts with `!` and so shows what it matches.
    shows: Vec<bool>,
    /// The search's root and the name that it was given, where a link makes them differ. A rule may know only that name.
    alias: Option<(PathBuf, PathBuf)>,
    /// The file system takes several spellings for one name, so patterns and paths are compared folded.
    folds_names: bool,
}

impl Hidden {
    /// `*` is any text, slashes too, and `?` is any one character. The last pattern that matches a whole path decides.
    pub fn of(answer: &Value, root: &Path, written: &Path, folds_names: bool) -> Result<Self> {
        let invalid = |error: &dyn std::fmt::Display| {
            Code::InvalidArguments.error(format!("The answer of approve is not valid: {error}"))
        };
        let listed = Option::<Vec<String>>::deserialize(&answer["hide"]).map_err(|error| invalid(&error))?;
        let listed = Vec::from_iter(
            listed.into_iter().flatten().map(|pattern| if folds_names { fold(&pattern) } else { pattern }),
        );
        let translate = |pattern: &String| {
            let piece = |character: char| match character {
                '*' => "(?-u:.)*".into(),
                '?' => ".".into(),
                other => regex::escape(&other.to_string()),
            };
            format!("(?s)^{}$", pattern.strip_prefix('!').unwrap_or(pattern).chars().map(piece).collect::<String>())
        };
        let patterns = RegexSet::new(listed.iter().map(translate)).map_err(|error| invalid(&error))?;
        let mut name = PathBuf::new();
        for part in written {
            if part == ".." {
                name.pop();
            } else {
                name.push(part);
            }
        }
        let alias = (name != root).then(|| (root.into(), name));
        Ok(Self {
            patterns,
            shows: listed.iter().map(|pattern| pattern.starts_with('!')).collect(),
            alias,
            folds_names,
        })
    }

    pub fn covers(&self, path: &Path) -> bool {
        let by_alias = |(root, name): &(PathBuf, PathBuf)| {
            path.strip_prefix(root).is_ok_and(|rest| self.names(&name.iter().chain(rest).collect::<PathBuf>()))
        };
        self.names(path) || self.alias.as_ref().is_some_and(by_alias)
    }

    fn names(&self, path: &Path) -> bool {
        let folded = self.folds_names.then(|| PathBuf::from(fold(&path.to_string_lossy())));
        let path = folded.as_deref().unwrap_or(path);
        let last = || self.patterns.matches(path.as_os_str().as_encoded_bytes()).into_iter().next_back();
        !self.shows.is_empty() && last().is_some_and(|index| !self.shows[index])
    }
}
