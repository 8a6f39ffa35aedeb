//! Turns the rules into the few paths at which a command's access changes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use wire::sandbox::{Access, Layout, PathRule};

use super::protection::Survey;
use super::rules::{Rules, is_within};

pub const TEMPORARY: &str = "/tmp";
pub const SHARED_MEMORY: &str = "/dev/shm";
/// What any program needs to start, for a sandbox that reads only its roots.
const SYSTEM_FOLDERS: [&str; 12] =
    ["/bin", "/sbin", "/usr", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/nix", "/proc", "/sys"];
/// This file is often a link into `/run` or `/mnt/wsl`.
pub const RESOLVER: &str = "/etc/resolv.conf";

/// What a command finds at a path in place of what is really there. Only a view can do that.
pub struct Substitute {
    pub path: PathBuf,
    pub source: PathBuf,
    pub access: Access,
}

impl Rules {
    /// What a command may do with a path where no root covers it.
    pub(super) fn command_default(&self, path: &Path) -> Access {
        let is_system = || path.parent().is_none() || SYSTEM_FOLDERS.iter().any(|it| is_within(path, it.as_ref()));
        let is_private = self.boundary.is_in_private_folder(path) || is_within(path, "/dev".as_ref());
        if is_private || (self.boundary.reads_only_its_roots && !is_system()) { Access::Hidden } else { Access::Read }
    }

    pub(super) fn command_access(&self, path: &Path) -> Access {
        self.access(path, self.command_default(path))
    }

    /// Whether the real temporary folder can be given to commands. It cannot if what they must not touch is in it.
    pub(super) fn can_share(&self, folder: &Path) -> bool {
        let boundary = &self.boundary;
        let mut guarded =
            boundary.home.iter().chain([&boundary.cwd]).chain(&self.own_state).chain(&boundary.hide.exact);
        !self.is_read_only && !guarded.any(|path| is_within(path, folder))
    }

    /// Blocks.
    pub(super) fn layout(&self, survey: &Survey, substitutes: Vec<Substitute>) -> Layout {
        let mut rules: BTreeMap<PathBuf, PathRule> = BTreeMap::new();
        let mut add =
            |path: &Path, access, source| rules.insert(path.into(), PathRule { path: path.into(), access, source });
        let resolver = self.boundary.reads_only_its_roots.then(|| fs::canonicalize(RESOLVER).ok()).flatten();
        // The rules that enclose the current path, outermost first.
        let mut enclosing: Vec<(PathBuf, Access)> = Vec::new();
        for path in self.paths_of_interest(survey).into_iter().chain(resolver.clone()).collect::<BTreeSet<_>>() {
            let default = if resolver.as_ref() == Some(&path) { Access::Read } else { self.command_default(&path) };
            let access = self.access(&path, default);
            enclosing.retain(|(folder, _)| is_within(&path, folder));
            let outer = enclosing.last();
            let is_device =
                is_within(&path, "/dev".as_ref()) && outer.is_none_or(|(it, _)| !is_within(it, "/dev".as_ref()));
            let changes = if is_device { access != Access::Hidden } else { outer.is_none_or(|(_, it)| *it != access) };
            if !changes || !path.symlink_metadata().is_ok_and(|metadata| !metadata.is_symlink()) {
                continue;
            }
            // A restriction is tied to its place. If a folder above it could be moved, another could take that place.
            if let Some((root, Access::Write)) = outer.filter(|_| !self.boundary.hide.matches_name(&path)) {
                for folder in path.ancestors().skip(1).take_while(|folder| folder != root) {
                    add(folder, Access::Write, None);
                }
            }
            add(&path, access, None);
            enclosing.push((path, access));
        }
        substitutes.into_iter().for_each(|substitute| add_substitute(&mut rules, substitute));
        let links = self.setup.as_ref().map(|setup| setup.links.clone()).unwrap_or_default();
        Layout { rules: rules.into_values().collect(), links }
    }

    fn paths_of_interest(&self, survey: &Survey) -> Vec<PathBuf> {
        let boundary = &self.boundary;
        let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut paths: Vec<PathBuf> = vec!["/".into()];
        paths.extend(self.roots(false).chain(&self.scratch).chain(&self.own_state).cloned());
        paths.extend(boundary.private_folders.iter().chain(&boundary.hide.exact).cloned());
        paths.extend(survey.hidden.iter().chain(&survey.anchored).cloned());
        paths.extend(self.setup.iter().flat_map(|setup| &setup.readable).cloned());
        // A folder that is granted later has not been searched, so only what is at its top is found.
        for root in &self.granted.writable {
            paths.extend(entries(root).chain(entries(&root.join(".git"))).filter(|path| boundary.protects(path)));
        }
        if boundary.reads_only_its_roots {
            paths.extend(entries("/".as_ref()));
        }
        if let Some(home) = boundary.home.as_ref().filter(|home| is_within(home, &boundary.cwd)) {
            paths.extend(entries(home).filter(|path| boundary.is_dotfile_at_home(path)));
        }
        paths
    }
}

fn add_substitute(rules: &mut BTreeMap<PathBuf, PathRule>, Substitute { path, source, access }: Substitute) {
    // The folders that lead to a root in a substitute are not real, so a write there must fail, and not vanish.
    let leading = rules.keys().filter_map(|below| Some(path.join(below.strip_prefix(&path).ok()?.iter().next()?)));
    for folder in leading.collect::<Vec<_>>() {
        rules.entry(folder.clone()).or_insert(PathRule { path: folder, access: Access::Hidden, source: None });
    }
    rules.insert(path.clone(), PathRule { path, access, source: Some(source) });
}

/// The hidden paths that rules on the real file system cannot hide, because they are below a writable one.
pub fn hidden_below_writable(layout: &Layout) -> Vec<PathBuf> {
    let with_access = |access| layout.rules.iter().filter(move |rule| rule.access == access).map(|rule| &rule.path);
    let is_exposed = |path: &&PathBuf| with_access(Access::Write).any(|root| is_within(path, root));
    with_access(Access::Hidden).filter(is_exposed).cloned().collect()
}
