//! The user's settings for git and the package managers, such as a mirror, without the tokens that they are mixed with.

use std::fs;
use std::path::{Path, PathBuf};

use super::boundary::expand_home;
use super::git_config::value_of;
use super::secrets::filter_settings;
use crate::exec::host_variable;

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_INCLUDE_DEPTH: usize = 4;
pub const GIT_CONFIG: &str = "config/.gitconfig";
pub const NPM_CONFIG: &str = "config/.npmrc";
pub const PIP_CONFIG: &str = "config/pip/pip.conf";
pub const CARGO_CONFIG: &str = "cargo/config.toml";
pub const PNPM_CONFIG: &str = "config/pnpm/rc";
/// The values of these keys are further files that a tool reads.
const KEYS_OF_FILES: [&str; 7] =
    ["excludesfile", "attributesfile", "hookspath", "template", "cafile", "cert", "sslcainfo"];
/// With these, a tool would ask for credentials that it cannot have, or for one proxy that reaches every host.
const CREDENTIAL_KEYS: [&str; 1] = ["helper"];
const PROXY_KEYS: [&str; 3] = ["proxy", "https-proxy", "https_proxy"];
/// In the user's folder for settings. The sandbox's own folder has them under the same names.
const IN_CONFIG_FOLDER: [&str; 8] = [
    ".bunfig.toml",
    "git/attributes",
    "git/ignore",
    "go/env",
    "mise/config.toml",
    "pnpm/config.yaml",
    "pnpm/rc",
    "uv/uv.toml",
];

/// One of the user's files.
pub struct Original {
    pub path: PathBuf,
    /// Where its copy goes, in the sandbox's own folder.
    pub copy: String,
    pub has_secrets: bool,
}

#[derive(Default)]
pub struct ToolSettings {
    pub originals: Vec<Original>,
    /// The text of each copy, by its path in the sandbox's own folder.
    pub copies: indexmap::IndexMap<String, String>,
    /// Files that the settings name, such as a list of ignored files.
    pub named_files: Vec<PathBuf>,
    /// A proxy that the settings name. The sandbox's own takes its place, and uses it.
    pub proxy: Option<String>,
    /// The user's own caches, where they are or would be.
    pub cargo_home: PathBuf,
    pub pnpm_store: PathBuf,
    /// Every path that was tried, so that a change can be noticed.
    pub tried: Vec<PathBuf>,
}

impl ToolSettings {
    /// Blocks.
    pub fn read(host_env: &[u8], home: &Path) -> Self {
        let variable = |name: &str| host_variable(host_env, name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let config = variable("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config"));
        let cargo = variable("CARGO_HOME").unwrap_or_else(|| home.join(".cargo"));
        let npm = variable("NPM_CONFIG_USERCONFIG").or_else(|| variable("npm_config_userconfig"));
        let git = variable("GIT_CONFIG_GLOBAL")
            .map_or(vec![config.join("git/config"), home.join(".gitconfig")], |it| vec![it]);
        let pip =
            variable("PIP_CONFIG_FILE").into_iter().chain([config.join("pip/pip.conf"), home.join(".pip/pip.conf")]);

        let data = variable("XDG_DATA_HOME").unwrap_or_else(|| home.join(".local/share"));
        let pnpm_store = variable("PNPM_HOME").unwrap_or_else(|| data.join("pnpm")).join("store");
        let mut settings = Self { cargo_home: cargo.clone(), pnpm_store, ..Self::default() };
        for path in git {
            settings.add(path, GIT_CONFIG, home, 0);
        }
        // Of each of these lists, the first file that exists counts.
        let mut add_first =
            |paths: Vec<PathBuf>, copy: &str| paths.into_iter().any(|path| settings.add(path, copy, home, 0));
        add_first(vec![npm.unwrap_or_else(|| home.join(".npmrc"))], NPM_CONFIG);
        add_first(pip.collect(), PIP_CONFIG);
        add_first(vec![cargo.join("config.toml"), cargo.join("config")], CARGO_CONFIG);
        for name in IN_CONFIG_FOLDER {
            let in_home = name.starts_with('.').then(|| home.join(name));
            add_first([config.join(name)].into_iter().chain(in_home).collect(), &format!("config/{name}"));
        }
        // Yarn looks for these only in the home folder, so it finds them only if they have no secret or there is a view.
        for name in [".yarnrc", ".yarnrc.yml"] {
            add_first(vec![home.join(name)], &format!("config/{name}"));
        }
        settings
    }

    /// Appends a file to `copy`, and returns whether it exists.
    fn add(&mut self, path: PathBuf, copy: &str, home: &Path, depth: usize) -> bool {
        self.tried.push(path.clone());
        let is_small_file = path.metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_FILE_BYTES);
        let Some(bytes) = is_small_file.then(|| fs::read(&path).ok()).flatten() else { return false };
        let text = String::from_utf8_lossy(&bytes);
        let filtered = filter_settings(&text);
        self.originals.push(Original { path: path.clone(), copy: copy.into(), has_secrets: filtered != text });
        let find = |line, keys: &[&str]| keys.iter().find_map(|key| value_of(line, key));
        let proxy = text.lines().find_map(|line| find(line, &PROXY_KEYS)).filter(|proxy| proxy.contains(':'));
        self.proxy = self.proxy.take().or(proxy.map(Into::into));

        let mut kept = String::new();
        for line in filtered.lines() {
            self.named_files.extend(find(line, &KEYS_OF_FILES).map(|file| expand_home(file, Some(home))));
            let included = value_of(line, "path").filter(|_| copy.starts_with(GIT_CONFIG) && depth < MAX_INCLUDE_DEPTH);
            if let Some(folder) = value_of(line, "store-dir") {
                self.pnpm_store = expand_home(folder, Some(home));
            } else if let Some(included) = included {
                let included_copy = format!("{GIT_CONFIG}-{}", self.tried.len());
                self.add(
                    path.with_file_name("").join(expand_home(included, Some(home))),
                    &included_copy,
                    home,
                    depth + 1,
                );
                // git finds a relative path beside the file that includes it.
                kept += &format!("\tpath = {}\n", included_copy.trim_start_matches("config/"));
            } else if find(line, &CREDENTIAL_KEYS).or(find(line, &PROXY_KEYS)).is_none() {
                kept.extend([line, "\n"]);
            }
        }
        *self.copies.entry(copy.into()).or_default() += &kept;
        true
    }
}
