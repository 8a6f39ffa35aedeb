//! Finds the file of patterns that the user's git ignores in every repository: `core.excludesFile`, or its default.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::environment::FileSystem;
use super::files::regular;
use super::resolve::resolve;

const MAX_FILE_BYTES: u64 = 1 << 20;
/// The most `include.path` settings that are followed, because git's configuration files can include each other.
const MAX_INCLUDES: usize = 16;

/// Returns the text of the excludes file, or an empty one if there is none. The config of the repository at `top` can
/// name another file than the user's does.
pub fn read(fs: &dyn FileSystem, host_env: &[u8], top: &Path) -> String {
    let variable = |name| fs.variable(host_env, name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let Some(home) = variable("HOME") else { return String::new() };
    let folder = variable("XDG_CONFIG_HOME").unwrap_or(home.join(".config")).join("git");
    let global =
        variable("GIT_CONFIG_GLOBAL").map_or(vec![folder.join("config"), home.join(".gitconfig")], |file| vec![file]);
    let mut search = Search { fs, home: &home, includes: 0, found: folder.join("ignore") };
    global.iter().chain([&top.join(".git/config")]).for_each(|config| search.read(config));
    text_of(fs, &top.join(search.found)).unwrap_or_default()
}

struct Search<'a> {
    fs: &'a dyn FileSystem,
    home: &'a Path,
    includes: usize,
    /// The excludes file that was named last, since a later setting overrides an earlier one.
    found: PathBuf,
}

impl Search<'_> {
    fn read(&mut self, config: &Path) {
        let text = text_of(self.fs, config).unwrap_or_default();
        let mut section = String::new();
        for mut line in text.lines().map(str::trim) {
            if let Some((name, rest)) = line.strip_prefix('[').and_then(|line| line.split_once(']')) {
                section = name.trim().to_lowercase();
                line = rest;
            }
            let Some((key, value)) = line.split_once('=') else { continue };
            let value = match value.trim().strip_prefix('"') {
                Some(quoted) => quoted.split('"').next(),
                None => value.split(['#', ';']).next().map(str::trim),
            };
            let value = value.unwrap_or_default();
            let path = value.strip_prefix("~/").map_or(value.into(), |rest| self.home.join(rest));
            match (section.as_str(), key.trim().to_lowercase().as_str()) {
                ("core", "excludesfile") => self.found = path,
                ("include", "path") if self.includes < MAX_INCLUDES => {
                    self.includes += 1;
                    self.read(&config.parent().unwrap_or(config).join(path));
                }
                _ => {}
            }
        }
    }
}

/// Reads a file, following links, because people often link these files to a repository of their settings.
fn text_of(fs: &dyn FileSystem, path: &Path) -> io::Result<String> {
    let path = resolve(fs, path, true)?;
    regular(fs.metadata(&path)?)?;
    let mut bytes = Vec::new();
    fs.open(&path)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
