//! An environment's sandbox with its paths resolved. That happens once, so that a link made later cannot move a root.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use parking_lot::Mutex;
use wildmatch::WildMatch;

use super::git::Repository;
use super::hide::{HidePatterns, is_dependency_folder};
use super::protection::Protection;
use super::rules::is_within;
use super::user_setup::UserSetup;
use super::{Rights, Sandbox, protected};
use crate::workspace::environment::FileSystem;
use crate::workspace::resolve::resolve;

/// Beside the home folder itself, these hold what is the user's or another user's. `/mnt/c` is Windows, under WSL.
const PRIVATE_FOLDERS: [&str; 8] =
    ["/home", "/root", "/Users", "/mnt/c/Users", "/run/user", "/run/secrets", "/tmp", "/var/tmp"];

#[derive(Default)]
pub struct Boundary {
    pub cwd: PathBuf,
    pub home: Option<PathBuf>,
    pub is_local: bool,
    pub is_full_access: bool,
    /// The settings' own roots and hosts, with the workspace and its repository.
    pub rights: Rights,
    /// Commands read nothing outside the roots but the system's folders.
    pub reads_only_its_roots: bool,
    /// Commands cannot read these, except for what a root or a toolchain opens.
    pub private_folders: Vec<PathBuf>,
    pub hide: HidePatterns,
    pub pass_env: Vec<WildMatch>,
    pub repository: Option<Repository>,
    /// Protected whatever their names are, such as the target of a link in `.git/hooks`.
    pub protected_paths: Vec<PathBuf>,
    /// The folders that are searched for what is hidden or protected.
    pub searched: Vec<PathBuf>,
    pub(super) protection: Protection,
    setup: Mutex<Option<Arc<UserSetup>>>,
}

impl Boundary {
    /// Blocks.
    pub fn new(sandbox: &Sandbox, fs: &dyn FileSystem, host_env: &[u8]) -> io::Result<Self> {
        let resolve_root = |root: &str| resolve_root(fs, root.as_ref(), host_env);
        let cwd = fs.cwd().to_owned();
        // A service's home is often the root, or missing.
        let home = resolve_root("~").ok().filter(|home| home.parent().is_some() && !home.ends_with("~"));
        let mut boundary = Self { cwd: cwd.clone(), home, is_local: fs.is_local(), ..Self::default() };
        let Sandbox::Limited(settings) = sandbox else {
            let rights = Rights { writable: vec!["/".into()], network: true, ..Rights::default() };
            return Ok(Self { is_full_access: true, rights, pass_env: vec![WildMatch::new("*")], ..boundary });
        };

        let resolve_all = |roots: &Option<Vec<String>>| -> io::Result<Vec<_>> {
            roots.iter().flatten().map(|root| resolve_root(root)).collect()
        };
        let hosts = settings.allowed_hosts.iter().flatten().cloned();
        boundary.rights = Rights {
            readable: resolve_all(&settings.readable_roots)?,
            writable: resolve_all(&settings.writable_roots)?,
            hosts: hosts.map(|host| host.with_resolved_socket(|path| resolve_root(path.to_str()?).ok())).collect(),
            network: settings.network == Some(true),
        };
        boundary.reads_only_its_roots = settings.reads_only_its_roots();
        boundary.rights.readable.extend((!boundary.reads_only_its_roots).then(|| cwd.clone()));
        boundary.rights.writable.extend(settings.writes_the_workspace().then(|| cwd.clone()));
        boundary.hide = HidePatterns::new(settings.hide.as_deref().unwrap_or_default(), resolve_root)?;
        boundary.pass_env = settings.pass_env.iter().flatten().map(|name| WildMatch::new(name)).collect();
        if boundary.is_local {
            boundary.add_what_is_on_this_machine();
        }
        // A root such as `/` or `~` is for tools and their caches, and is far too large to search.
        let is_searchable = |root: &&PathBuf| boundary.home.as_ref().is_none_or(|home| !home.starts_with(root));
        let mut searched: Vec<_> = boundary.rights.writable.iter().filter(is_searchable).cloned().collect();
        searched.extend(boundary.hide.folders.iter().cloned().chain([cwd]));
        searched.extend(boundary.repository.iter().filter(|_| boundary.hide.has_globs()).map(|it| it.top.clone()));
        searched.sort();
        searched.dedup();
        Ok(Self { searched, ..boundary })
    }

    fn add_what_is_on_this_machine(&mut self) {
        self.private_folders = PRIVATE_FOLDERS.iter().filter_map(|folder| fs::canonicalize(folder).ok()).collect();
        self.private_folders.extend(self.home.clone());
        self.repository = Repository::around(&self.cwd, self.home.as_deref()).filter(|_| !self.reads_only_its_roots);
        if let Some(repository) = &self.repository {
            // git compares the whole working tree, and would take a file that it cannot see for a deleted one.
            let folders = [&repository.git_dir, &repository.common_dir].map(Clone::clone);
            self.rights.readable.extend(folders.iter().chain([&repository.top]).cloned());
            if self.rights.allows_writing(&self.cwd) {
                self.rights.writable.extend(folders.into_iter().filter(|folder| !folder.starts_with(&self.cwd)));
            }
            self.protected_paths = repository.protected_paths(self.home.as_deref());
        }
        let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut obeyed: Vec<_> = entries(&self.cwd).filter(|path| protected::is_settings(path)).collect();
        obeyed.extend(self.protected_paths.iter().cloned());
        let inside: Vec<_> = obeyed.iter().flat_map(|folder| entries(folder)).collect();
        let links = obeyed.into_iter().chain(inside).filter(|path| path.is_symlink());
        self.protected_paths.extend(links.filter_map(|link| link.canonicalize().ok()));
        // A setting such as `core.hooksPath = .` must not freeze the whole workspace.
        self.protected_paths.retain(|path| !self.cwd.starts_with(path));
        self.protected_paths.sort();
        self.protected_paths.dedup();
    }

    pub fn is_in_private_folder(&self, path: &Path) -> bool {
        self.private_folders.iter().any(|folder| is_within(path, folder))
    }

    /// When the workspace is the home folder or above it, the entries there that start with a dot are still the user's.
    pub fn is_dotfile_at_home(&self, path: &Path) -> bool {
        self.home.as_deref().is_some_and(|home| is_within(home, &self.cwd) && path.parent() == Some(home))
            && path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".") && name != ".git")
    }

    /// Whether `hide` names this very entry.
    pub fn hides(&self, path: &Path) -> bool {
        let is_searched = |root: &PathBuf| {
            let below = path.strip_prefix(root).ok().filter(|below| !below.as_os_str().is_empty());
            below.is_some_and(|below| !below.ancestors().skip(1).any(is_dependency_folder))
        };
        self.hide.exact.iter().any(|hidden| hidden.as_os_str() == path.as_os_str())
            || (self.hide.matches_glob(path) && self.searched.iter().any(is_searched))
    }

    /// Whether this very entry is one that other programs would later obey.
    pub fn protects(&self, path: &Path) -> bool {
        protected::is_settings(path)
            || protected::is_git_file(path)
            || self.protected_paths.iter().any(|it| it.as_os_str() == path.as_os_str())
    }

    /// Blocks.
    pub(super) fn user_setup(&self, host_env: &Arc<[u8]>) -> Arc<UserSetup> {
        let mut setup = self.setup.lock();
        setup.take_if(|setup| !setup.is_current(host_env));
        setup.get_or_insert_with(|| Arc::new(UserSetup::read(self, host_env))).clone()
    }
}

/// Resolves a path from the settings or from a request for permissions, in which `~` is the home folder. Blocks.
pub fn resolve_root(fs: &dyn FileSystem, root: &Path, host_env: &[u8]) -> io::Result<PathBuf> {
    let home = fs.variable(host_env, "HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
    let home = home.or_else(std::env::home_dir);
    resolve(fs, &expand_home(root, home.as_deref()), true)
}

pub fn expand_home(path: impl AsRef<Path>, home: Option<&Path>) -> PathBuf {
    let path = path.as_ref();
    let below_home = ["~", "$HOME", "${HOME}"].iter().find_map(|name| path.strip_prefix(name).ok());
    home.zip(below_home).map_or(path.into(), |(home, below)| home.join(below))
}
