//! `glob` and `grep`.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use grep_searcher::{BinaryDetection, SearcherBuilder};
use parking_lot::Mutex;

use super::hidden::Hidden;
use super::resolve::shown;
use super::scope::{Need, Purpose, at, while_awaited};
use super::walk::{passing_over, walk};
use super::{Access, Workspace};
use crate::error::{Code, Result};
use crate::search::{self, Found};

/// A file with a longer line is searched only up to it.
const MAX_LINE_BYTES: usize = 64 << 20;

pub struct Grep {
    pub pattern: String,
    pub path: Option<String>,
    /// Only files that match this glob.
    pub include: Option<String>,
    pub ignore_case: bool,
    pub max_matches: usize,
}

#[derive(Default)]
pub struct Globbed {
    pub paths: Vec<String>,
    /// There are more.
    pub truncated: bool,
}

impl Workspace {
    pub async fn glob(&self, pattern: &str, path: Option<&str>, max_paths: usize, access: &Access) -> Result<Globbed> {
        let filter = Filter::new(pattern)?;
        let (wanted, _until_dropped) = while_awaited();
        let purpose = Purpose { pattern: Some(pattern), ..Purpose::from("glob") };
        self.with_paths(access, purpose, vec![Need::read(path.unwrap_or("."))], move |site, roots| {
            let found = Mutex::new(Vec::new());
            let visit = |path: PathBuf| {
                let mut is_full = false;
                if filter.matches(&roots[0], &path) {
                    let mut found = found.lock();
                    found.push(shown(site, &path));
                    is_full = found.len() > max_paths;
                }
                go_on(!is_full && !wanted.is_cancelled())
            };
            walk(site, &roots[0], || visit).map_err(at(&roots[0]))?;
            let mut paths = found.into_inner();
            paths.sort_unstable();
            Ok(Globbed { truncated: paths.len() > max_paths, paths: paths.into_iter().take(max_paths).collect() })
        })
        .await
    }

    pub async fn grep(&self, grep: Grep, access: &Access) -> Result<Found> {
        let Grep { pattern, path, include, ignore_case, max_matches } = grep;
        let (wanted, _until_dropped) = while_awaited();
        let (purpose, regex) = (Purpose { pattern: Some(&pattern), ..Purpose::from("grep") }, pattern.clone());
        let approved = self.approve_paths(access, purpose, vec![Need::read(path.as_deref().unwrap_or("."))]).await?;
        let written = approved.site.cwd().join(path.unwrap_or_default());
        let hidden = Hidden::of(&approved.answer, &approved.paths[0], &written)?;
        approved
            .run(move |site, roots| {
                let (matcher, filter) =
                    (search::matcher(&regex, ignore_case)?, include.as_deref().map(Filter::new).transpose()?);
                let all = Mutex::new(Found::default());
                let new_visitor = || {
                    let mut searcher = SearcherBuilder::new()
                        .binary_detection(BinaryDetection::quit(0))
                        .heap_limit(Some(MAX_LINE_BYTES))
                        .build();
                    let (matcher, filter, hidden, all, wanted) = (matcher.clone(), &filter, &hidden, &all, &wanted);
                    move |path: PathBuf| {
                        let mut found = Found::default();
                        let is_wanted = filter.as_ref().is_none_or(|filter| filter.matches(&roots[0], &path));
                        let is_hidden = is_wanted && hidden.covers(&path);
                        if is_wanted && !is_hidden {
                            let name = shown(site, &path);
                            // A file that cannot be read is passed over, like one that is binary.
                            passing_over(site.open(&path).and_then(|file| {
                                searcher.search_reader(&matcher, file, found.sink(Some(&name), &matcher, max_matches))
                            }))?;
                        }
                        let mut all = all.lock();
                        all.hidden_files += usize::from(is_hidden);
                        all.matches.append(&mut found.matches);
                        all.truncated |= found.truncated || all.matches.len() > max_matches;
                        go_on(!all.truncated && !wanted.is_cancelled())
                    }
                };
                walk(site, &roots[0], new_visitor).map_err(at(&roots[0]))?;
                let mut all = all.into_inner();
                all.matches.sort_by(|left, right| left.path.cmp(&right.path));
                all.matches.truncate(max_matches);
                Ok(all)
            })
            .await
    }
}

fn go_on(condition: bool) -> std::io::Result<ControlFlow<()>> {
    Ok(if condition { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
}

/// As in `.gitignore`, a pattern without a slash matches a name at any depth.
struct Filter {
    matcher: GlobMatcher,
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
        if pattern.len() > 4096 || pattern.matches('{').count() > 32 {
            return Err(invalid(&"it is too long"));
        }
        let (excludes, pattern) = pattern.strip_prefix('!').map_or((false, pattern), |rest| (true, rest));
        let glob = GlobBuilder::new(pattern.trim_start_matches("./").trim_start_matches('/'))
            .literal_separator(true)
            .build()
            .map_err(|error| invalid(&error))?;
        Ok(Self {
            matcher: glob.compile_matcher(),
            by_name: !pattern.contains('/'),
            is_absolute: pattern.starts_with('/'),
            excludes,
        })
    }

    fn matches(&self, root: &Path, path: &Path) -> bool {
        // A pattern that starts with a slash may mean the root of the search, or of the file system.
        let below = |folder: &Path| path.strip_prefix(folder).is_ok_and(|rest| self.matcher.is_match(rest));
        let by_name = || path.file_name().is_some_and(|name| self.matcher.is_match(name));
        self.excludes != if self.by_name { by_name() } else { below(root) || (self.is_absolute && below("/".as_ref())) }
    }
}
