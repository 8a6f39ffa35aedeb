//! `glob` and `grep`.

use std::io;
use std::ops::ControlFlow;
use std::path::{Component, Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use grep_searcher::BinaryDetection;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::environment::FileSystem;
use super::hidden::Hidden;
use super::resolve::shown;
use super::scope::{Need, Purpose, at};
use super::walk::{Walk, passing_over};
use super::{Access, Operation, Workspace};
use crate::error::{Code, Error, Result};
use crate::search::{Found, RESULT_BYTES, Search, SearchLimit};

const MAX_GLOB_BYTES: usize = 4096;
const MAX_BRACES: usize = 32;

// The inputs of the tools `glob` and `grep`, and the options of the methods.
#[derive(Deserialize, JsonSchema)]
pub struct Glob {
    pub pattern: String,
    pub path: Option<String>,
    pub limit: Option<usize>,
    pub environment_id: Option<String>,
}

#[derive(Deserialize, JsonSchema, TS)]
#[ts(rename = "GrepRequest", rename_all = "camelCase", optional_fields)]
pub struct Grep {
    pub pattern: String,
    /// For `glob` and `grep`: the folder or file to search. Default: the environment's folder.
    #[schemars(description = "")]
    pub path: Option<String>,
    /// Only files that match this glob.
    pub include: Option<String>,
    pub ignore_case: Option<bool>,
    /// For `glob` and `grep`: stop after this many. Default: 10,000.
    #[schemars(description = "")]
    pub limit: Option<usize>,
    pub environment_id: Option<String>,
}

#[derive(Default, Serialize, JsonSchema, TS)]
#[ts(rename = "GlobResult")]
pub struct Globbed {
    /// Sorted, and relative to the environment's folder if they are inside it.
    pub paths: Vec<String>,
    /// There are more than the limit.
    pub truncated: bool,
}

impl Workspace {
    pub async fn glob(&self, glob: Glob, limit: SearchLimit, access: &Access) -> Result<Globbed> {
        let Glob { pattern, path, .. } = glob;
        let purpose = Purpose { pattern: Some(&pattern), ..Purpose::from(Operation::Glob) };
        let approved = self.approve_paths(access, purpose, vec![Need::read(path.as_deref().unwrap_or("."))]).await?;
        let host_env = access.host_env.clone();
        let rules = approved.rules.clone();
        let work = move |fs: &dyn FileSystem, roots: &[PathBuf], cancel: &_| {
            let root = &roots[0];
            let filter = Filter::new(&pattern)?;
            let found = Mutex::new((Globbed::default(), 0));
            let visit = |path: PathBuf| {
                if !filter.matches(root, &path) || rules.hides_below(root, &path) {
                    return go_on(true);
                }
                let (found, bytes) = &mut *found.lock();
                let name = shown(fs, &path);
                *bytes += RESULT_BYTES + name.len();
                found.paths.push(name);
                found.truncated = found.paths.len() > limit.results || *bytes > limit.bytes;
                go_on(!found.truncated)
            };
            Walk { fs, root, named: filter.named(root), host_env: &host_env, cancel }
                .run(|| visit)
                .map_err(at(root))?;
            let (mut found, _) = found.into_inner();
            found.paths.sort_unstable();
            found.paths.truncate(limit.results);
            Ok(found)
        };
        approved.run(work).await
    }

    pub async fn grep(&self, grep: Grep, limit: SearchLimit, access: &Access) -> Result<Found> {
        let Grep { pattern, path, include, ignore_case, .. } = grep;
        let purpose = Purpose { pattern: Some(&pattern), ..Purpose::from(Operation::Grep) };
        let approved = self.approve_paths(access, purpose, vec![Need::read(path.as_deref().unwrap_or("."))]).await?;
        let written = approved.fs.cwd().join(path.unwrap_or_default());
        let hidden = Hidden::new(&approved.hidden, &approved.paths[0], &written, approved.folds_names);
        let budget = self.budget.clone();
        let host_env = access.host_env.clone();
        let rules = approved.rules.clone();
        let work = move |fs: &dyn FileSystem, roots: &[PathBuf], cancel: &tokio_util::sync::CancellationToken| {
            let root = &roots[0];
            let search = Search::new(pattern, ignore_case == Some(true), budget, cancel.clone())?;
            let filter = include.as_deref().map(Filter::new).transpose()?;
            let all = Mutex::new(Found::default());
            let failure = Mutex::new(None::<Error>);
            let new_visitor = || {
                let mut searcher = search.searcher(BinaryDetection::quit(0));
                let filter = &filter;
                let hidden = &hidden;
                let rules = &rules;
                let all = &all;
                let failure = &failure;
                move |path: PathBuf| {
                    if filter.as_ref().is_some_and(|filter| !filter.matches(root, &path)) {
                        return go_on(true);
                    }
                    if hidden.covers(&path) || rules.hides_below(root, &path) {
                        all.lock().hidden_files += 1;
                        return go_on(true);
                    }
                    // A file that cannot be read is passed over, like one that is binary.
                    let Some(file) = passing_over(fs.open(&path).map(Some))? else { return go_on(true) };
                    let mut found = Found::default();
                    let room = all.lock().room(limit);
                    match searcher.search(file, Some(&shown(fs, &path)), room, &mut found) {
                        Ok(read) => passing_over(read)?,
                        Err(error) => {
                            failure.lock().get_or_insert(error);
                            return go_on(false);
                        }
                    }
                    let mut all = all.lock();
                    all.append(found, limit);
                    go_on(!all.truncated)
                }
            };
            let named = filter.as_ref().and_then(|filter| filter.named(root));
            Walk { fs, root, named, host_env: &host_env, cancel }.run(new_visitor).map_err(at(root))?;
            let mut all = failure.into_inner().map_or(Ok(all.into_inner()), Err)?;
            all.matches.sort_by(|left, right| left.path.cmp(&right.path));
            all.matches.truncate(limit.results);
            all.truncated |= all.cut_files > 0;
            Ok(all)
        };
        approved.run(work).await
    }
}

fn go_on(condition: bool) -> io::Result<ControlFlow<()>> {
    Ok(if condition { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
}

/// As in `.gitignore`, a pattern without a slash matches a name at any depth.
struct Filter {
    matcher: GlobMatcher,
    /// Its leading names that have no wildcard.
    literal_start: PathBuf,
    /// The whole pattern as a path, because a name such as `[id].ts` has brackets of its own.
    as_written: PathBuf,
    by_name: bool,
    is_absolute: bool,
    /// The pattern starts with `!`.
    excludes: bool,
}

impl Filter {
    fn new(pattern: &str) -> Result<Self> {
        let invalid =
            |problem: &dyn std::fmt::Display| Code::InvalidArguments.error(format!("The glob is not valid: {problem}"));
        // The library compiles a glob recursively, and panics on one that is too large.
        if pattern.len() > MAX_GLOB_BYTES || pattern.matches('{').count() > MAX_BRACES {
            return Err(invalid(&"it is too long"));
        }
        let (excludes, pattern) = pattern.strip_prefix('!').map_or((false, pattern), |rest| (true, rest));
        // A list such as `*.ts,*.tsx` means any of them. Without a wildcard in each part, the comma is part of a name.
        let is_list =
            pattern.contains(',') && !pattern.contains('{') && pattern.split(',').all(|part| part.contains('*'));
        let by_name = !pattern.contains('/');
        let any_depth = |part: &str| {
            if by_name || part.contains('/') { part.trim().to_owned() } else { format!("**/{}", part.trim()) }
        };
        let list = is_list.then(|| format!("{{{}}}", pattern.split(',').map(any_depth).collect::<Vec<_>>().join(",")));
        let pattern = list.as_deref().unwrap_or(pattern);
        let relative = pattern.trim_start_matches("./").trim_start_matches('/');
        let glob = GlobBuilder::new(relative).literal_separator(true).build().map_err(|error| invalid(&error))?;
        let is_literal = |name: &Component| matches!(name, Component::Normal(name) if !name.to_string_lossy().contains(['*', '?', '{', '\\']));
        Ok(Self {
            matcher: glob.compile_matcher(),
            literal_start: Path::new(relative).components().take_while(is_literal).collect(),
            as_written: relative.into(),
            by_name,
            is_absolute: pattern.starts_with('/'),
            excludes,
        })
    }

    /// The file or folder that the pattern names exactly, which is searched even if git ignores it.
    fn named(&self, root: &Path) -> Option<PathBuf> {
        let from_the_top =
            Some(Path::new("/").join(&self.literal_start)).filter(|path| self.is_absolute && path.starts_with(root));
        let names_one = !self.excludes && !self.literal_start.as_os_str().is_empty();
        names_one.then(|| from_the_top.unwrap_or_else(|| root.join(&self.literal_start)))
    }

    fn matches(&self, root: &Path, path: &Path) -> bool {
        let is_match = |path: &Path| self.matcher.is_match(path) || path.as_os_str() == self.as_written.as_os_str();
        // A pattern that starts with a slash may mean the root of the search, or of the file system.
        let below = |folder: &Path| path.strip_prefix(folder).is_ok_and(is_match);
        let by_name = || path.file_name().is_some_and(|name| is_match(name.as_ref()));
        self.excludes != if self.by_name { by_name() } else { below(root) || (self.is_absolute && below("/".as_ref())) }
    }
}
