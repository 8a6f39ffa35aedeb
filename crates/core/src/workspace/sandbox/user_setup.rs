//! What confined commands get of the user's variables, toolchains and settings. It is worked out again when those change.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use wire::sandbox::Link;

use super::boundary::Boundary;
use super::secrets::{Filtered, filter_environment};
use super::tool_settings::ToolSettings;
use super::{proxy, store, toolchains};
use crate::exec::host_variable;

pub struct UserSetup {
    pub host_env: Arc<[u8]>,
    pub environment: Filtered,
    pub settings: ToolSettings,
    /// The toolchains and the settings files without a secret that would otherwise be hidden. They exist, and have no links.
    pub readable: Vec<PathBuf>,
    /// The other names under which programs look for those.
    pub links: Vec<Link>,
    /// The files whose change makes this setup stale, and when each was last changed.
    stamps: Vec<(PathBuf, Option<SystemTime>)>,
}

impl UserSetup {
    /// Blocks.
    pub fn read(boundary: &Boundary, host_env: &Arc<[u8]>) -> Self {
        let home = boundary.home.as_deref();
        let settings = home.map(|home| ToolSettings::read(host_env, home)).unwrap_or_default();
        // A new toolchain is a new entry in the home folder, and most new settings are one in a folder that was tried.
        let watched = settings.tried.iter().map(|path| path.ancestors().find(|path| path.exists()).unwrap_or(path));
        let watched = std::collections::BTreeSet::from_iter(watched.chain(home));
        let stamps = watched.into_iter().map(|path| (path.into(), modified(path))).collect();

        let mut paths = toolchains::candidates(host_env, home);
        paths.extend(settings.originals.iter().filter(|file| !file.has_secrets).map(|file| file.path.clone()));
        paths.extend(settings.named_files.iter().filter(|path| path.is_absolute()).cloned());
        paths.retain(|_| !boundary.reads_only_its_roots);
        let mut readable = Vec::new();
        // A home folder can be a link to another disk, and programs use the name in `HOME`.
        let written = host_variable(host_env, "HOME").map(PathBuf::from).filter(|path| Some(&**path) != home);
        let written = written.filter(|path| boundary.is_in_private_folder(path));
        let mut links = Vec::from_iter(written.zip(home).map(|(path, home)| Link { path, target: home.into() }));
        for path in paths {
            let Ok(target) = path.canonicalize() else { continue };
            if target != path && boundary.is_in_private_folder(&path) {
                links.push(Link { path, target: target.clone() });
            }
            // A variable that names the home folder itself must not open all of it.
            let opens_too_much = boundary.private_folders.iter().any(|folder| folder.starts_with(&target));
            if boundary.is_in_private_folder(&target) && !opens_too_much {
                readable.push(target);
            }
        }
        readable.sort();
        readable.dedup_by(|later, earlier| later.starts_with(earlier));

        let is_replaced = |name: &str| store::sets_variable(name) || proxy::is_variable(name);
        let environment = filter_environment(host_env, &boundary.pass_env, is_replaced);
        Self { host_env: host_env.clone(), environment, settings, readable, links, stamps }
    }

    /// Blocks.
    pub fn is_current(&self, host_env: &Arc<[u8]>) -> bool {
        self.host_env == *host_env && self.stamps.iter().all(|(path, stamp)| modified(path) == *stamp)
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}
