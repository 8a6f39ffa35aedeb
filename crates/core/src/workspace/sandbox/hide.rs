//! The patterns of the setting `hide`.

use std::io;
use std::path::{Path, PathBuf};

use globset::{Glob, GlobBuilder, GlobSet};

/// These folders hold installed packages. Their files are public, and some, such as `cacert.pem`, are needed.
const DEPENDENCY_FOLDERS: [&str; 2] = ["node_modules", "site-packages"];
const GLOB_CHARACTERS: [char; 4] = ['*', '?', '[', '{'];

#[derive(Default)]
pub struct HidePatterns {
    /// These match a name at any depth in the workspace and the writable roots.
    names: GlobSet,
    /// These match a whole path.
    paths: GlobSet,
    /// The patterns without a wildcard, resolved.
    pub exact: Vec<PathBuf>,
    /// The folders in which `paths` can match.
    pub folders: Vec<PathBuf>,
}

pub fn check(pattern: &str) -> Result<(), String> {
    if pattern.trim_matches(['/', ' ']).is_empty() || pattern.starts_with('!') {
        return Err(format!("hide takes globs of what to hide, and {pattern:?} is none"));
    }
    glob(pattern).map(drop).map_err(|error| format!("hide: {error}"))
}

pub fn is_dependency_folder(path: &Path) -> bool {
    DEPENDENCY_FOLDERS.iter().any(|name| path.ends_with(name))
}

impl HidePatterns {
    /// `resolve` makes a path absolute and free of links.
    pub fn new(patterns: &[String], resolve: impl Fn(&str) -> io::Result<PathBuf>) -> io::Result<Self> {
        let mut hide = Self::default();
        let mut names = Vec::new();
        let mut paths = Vec::new();
        for pattern in patterns {
            // A hidden folder hides all that is in it.
            let pattern = pattern.strip_suffix("/**").unwrap_or(pattern).trim_end_matches('/');
            let name = pattern.strip_prefix("**/").unwrap_or(pattern);
            if !name.contains('/') && name != "~" {
                names.push(name.to_owned());
                continue;
            }
            let Some(first_wildcard) = pattern.find(GLOB_CHARACTERS) else {
                hide.exact.push(resolve(pattern)?);
                continue;
            };
            let (folder, rest) = pattern.split_at(pattern[..first_wildcard].rfind('/').map_or(0, |slash| slash + 1));
            let folder = resolve(if folder.is_empty() { "." } else { folder })?;
            paths.push(format!("{}/{rest}", globset::escape(folder.to_string_lossy().trim_end_matches('/'))));
            hide.folders.push(folder);
        }
        let compile = |patterns: Vec<String>| {
            let globs = patterns.iter().map(|pattern| glob(pattern)).collect::<Result<Vec<_>, _>>();
            globs.and_then(GlobSet::new).map_err(io::Error::other)
        };
        Ok(Self { names: compile(names)?, paths: compile(paths)?, ..hide })
    }

    pub fn has_globs(&self) -> bool {
        !self.names.is_empty() || !self.paths.is_empty()
    }

    /// Whether `path` stays hidden wherever it is moved.
    pub fn matches_name(&self, path: &Path) -> bool {
        path.file_name().is_some_and(|name| self.names.is_match(name))
    }

    /// Looks only at the entry itself, and not at the folders above it.
    pub fn matches_glob(&self, path: &Path) -> bool {
        self.has_globs() && (self.matches_name(path) || self.paths.is_match(path))
    }
}

/// Letter case is ignored, because on some file systems `.ENV` opens `.env`.
fn glob(pattern: &str) -> Result<Glob, globset::Error> {
    GlobBuilder::new(pattern).literal_separator(true).case_insensitive(true).build()
}
