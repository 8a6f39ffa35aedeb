//! A workspace's own folder in the state folder, for its commands' caches and their copies of the user's settings.
//!
//! Unconfined tools run what is in their caches, so a confined command must never write those. Variables point each tool
//! here instead. Commands can change all of this folder, so the host follows no link in it.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use regex::Regex;
use uuid::Uuid;

use super::snapshot;
use super::tool_settings::{CARGO_CONFIG, GIT_CONFIG, NPM_CONFIG, PIP_CONFIG, PNPM_CONFIG, ToolSettings};
use crate::exec::Variable;

/// In the state folder.
pub const FOLDER: &str = "sandbox";
/// A store that no conversation has opened for this long is removed.
const MAX_UNUSED: Duration = Duration::from_secs(30 * 24 * 60 * 60);
pub const PNPM_STORE: &str = "cache/pnpm-store";

pub const CARGO_HOME: &str = "cargo";
/// The names that the sandbox gives its folders and files. Nothing else is ever removed.
static OWN_NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("^([0-9a-f]{16}(-read-only)?|(undone|written)-[0-9a-f]+)$").expect("the pattern is valid")
});

/// Each is a variable, and the path in the store that it is set to.
const VARIABLES: [[&str; 2]; 21] = [
    ["XDG_CACHE_HOME", "cache"],
    ["XDG_CONFIG_HOME", "config"],
    ["XDG_STATE_HOME", "state"],
    ["GIT_CONFIG_GLOBAL", GIT_CONFIG],
    ["NPM_CONFIG_USERCONFIG", NPM_CONFIG],
    ["NPM_CONFIG_CACHE", "cache/npm"],
    ["pnpm_config_store_dir", PNPM_STORE],
    ["YARN_CACHE_FOLDER", "cache/yarn"],
    ["YARN_GLOBAL_FOLDER", "cache/yarn-global"],
    ["COREPACK_HOME", "cache/corepack"],
    ["BUN_INSTALL_CACHE_DIR", "cache/bun"],
    ["DENO_DIR", "cache/deno"],
    ["PIP_CONFIG_FILE", PIP_CONFIG],
    ["PIP_CACHE_DIR", "cache/pip"],
    ["UV_CACHE_DIR", "cache/uv"],
    ["CARGO_HOME", CARGO_HOME],
    ["GOPATH", "go"],
    ["GOMODCACHE", "go/pkg/mod"],
    ["GOCACHE", "cache/go-build"],
    ["GRADLE_USER_HOME", "gradle"],
    ["CCACHE_DIR", "cache/ccache"],
];

/// npm takes its variables in either case.
pub fn sets_variable(name: &str) -> bool {
    VARIABLES.iter().any(|[own, _]| own.eq_ignore_ascii_case(name))
}

pub struct Store {
    /// It has no link in it.
    pub path: PathBuf,
}

impl Store {
    /// A read-only agent has a store apart, or it could change what another agent's tools run. Blocks.
    pub fn open(state_dir: &Path, workspace: &Path, is_read_only: bool) -> io::Result<Self> {
        let id = Uuid::new_v5(&Uuid::NAMESPACE_URL, workspace.as_os_str().as_encoded_bytes()).simple().to_string();
        let stores = state_dir.join(FOLDER);
        let path = stores.join(format!("{}{}", &id[..16], if is_read_only { "-read-only" } else { "" }));
        sys::private::create_dir_all(&path)?;
        File::open(&path)?.set_modified(SystemTime::now())?;
        // Removing an old cache takes seconds, which the first command should not wait for.
        drop(crate::blocking::spawn_blocking(move || remove_unused(&stores)));
        Ok(Self { path: path.canonicalize()? })
    }

    /// A copy that cannot be written is a setting that commands do without. Blocks.
    pub fn copy_settings(&self, settings: &ToolSettings, places: &Places) {
        let mut copies = settings.copies.clone();
        if places.finds_cargo_settings_twice {
            copies.shift_remove(CARGO_CONFIG);
        }
        for folder in [CARGO_HOME, "cache", PNPM_STORE] {
            let _ = sys::files::create_dir(&self.path.join(folder), 0o700);
        }
        // Files that the user has since removed must not live on here.
        for name in [GIT_CONFIG, NPM_CONFIG, PIP_CONFIG, CARGO_CONFIG] {
            copies.entry(name.into()).or_default();
        }
        // pnpm before version 11 would otherwise put its store into the project.
        *copies.entry(PNPM_CONFIG.into()).or_default() +=
            &format!("store-dir={}\n", self.shown(PNPM_STORE, places).display());
        for (name, text) in copies {
            let path = self.path.join(name);
            if snapshot::read_small(&path).ok().as_deref() != Some(text.as_bytes()) {
                let _ = snapshot::replace(&path, &mut text.as_bytes(), 0o600);
            }
        }
    }

    pub fn variables(&self, places: &Places) -> impl Iterator<Item = Variable> {
        VARIABLES.iter().map(|[name, path]| (name.to_string(), self.shown(path, places).to_string_lossy().into()))
    }

    /// Where a command finds a part of the store.
    fn shown(&self, part: &str, places: &Places) -> PathBuf {
        places.in_place.get(part).cloned().unwrap_or_else(|| self.path.join(part))
    }
}

/// Where tools find the store's parts, which depends on whether there is a view.
#[derive(Default)]
pub struct Places {
    /// The parts that a view shows at the path of the user's own. cargo and pnpm record that path in the project, and
    /// would build or install everything again each time that the user and the agent take turns.
    pub in_place: HashMap<&'static str, PathBuf>,
    /// cargo also reads the settings in each folder above the project, and would join their lists to those of a copy.
    pub finds_cargo_settings_twice: bool,
}

fn remove_unused(stores: &Path) {
    let is_unused = |entry: &fs::DirEntry| {
        let changed = entry.metadata().and_then(|metadata| metadata.modified());
        changed.is_ok_and(|changed| changed.elapsed().is_ok_and(|age| age > MAX_UNUSED))
            && OWN_NAME.is_match(&entry.file_name().to_string_lossy())
    };
    for entry in fs::read_dir(stores).into_iter().flatten().flatten().filter(is_unused) {
        let _ = sys::private::remove_tree(&entry.path()).or_else(|_| fs::remove_file(entry.path()));
    }
}
