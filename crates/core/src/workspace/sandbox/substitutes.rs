//! What a view shows in place of the real thing: temporary folders, caches, the resolver, and settings without secrets.

use std::fs;
use std::path::{Path, PathBuf};

use wire::sandbox::Access;

use super::confiner::Scratch;
use super::layout::{RESOLVER, SHARED_MEMORY, Substitute, TEMPORARY};
use super::method::Method;
use super::rules::{Rules, is_within};
use super::store::{CARGO_HOME, PNPM_STORE, Places, Store};
use super::tool_settings::ToolSettings;
use super::user_setup::UserSetup;

/// Blocks.
pub fn places(method: Method, rules: &Rules, setup: &UserSetup) -> Places {
    let ToolSettings { cargo_home, pnpm_store, .. } = &setup.settings;
    let access = |path: &Path| rules.command_access(path);
    let mut places = Places::default();
    if method == Method::View && rules.boundary.home.is_some() {
        let has_no_link = |path: &Path| path.is_absolute() && !path.ancestors().any(Path::is_symlink);
        // A view can add a place only in a hidden folder. One that is not hidden would lose the programs that it holds.
        let can_cover_the_store =
            access(pnpm_store) == Access::Hidden || (pnpm_store.is_dir() && access(pnpm_store) == Access::Read);
        let parts = [
            (CARGO_HOME, cargo_home, access(cargo_home) == Access::Hidden),
            (PNPM_STORE, pnpm_store, can_cover_the_store),
        ];
        let coverable = parts.into_iter().filter(|(_, path, can_cover)| *can_cover && has_no_link(path));
        places.in_place.extend(coverable.map(|(part, path, _)| (part, path.clone())));
    }
    let is_above_the_project =
        cargo_home.ends_with(".cargo") && cargo_home.parent().is_some_and(|it| is_within(&rules.boundary.cwd, it));
    places.finds_cargo_settings_twice = method == Method::Rules && is_above_the_project;
    places
}

/// Blocks.
pub fn substitutes(
    rules: &Rules,
    scratch: &Scratch,
    store: &Store,
    setup: &UserSetup,
    places: &Places,
) -> Vec<Substitute> {
    let is_hidden = |path: &Path| rules.command_access(path) == Access::Hidden;
    let writable =
        |path: &str, source: &PathBuf| Substitute { path: path.into(), source: source.clone(), access: Access::Write };
    let mut substitutes = vec![writable(SHARED_MEMORY, &scratch.shared_memory)];
    substitutes.extend(is_hidden(TEMPORARY.as_ref()).then(|| writable(TEMPORARY, &scratch.temporary)));
    let resolver = fs::canonicalize(RESOLVER).ok().filter(|_| !rules.has_open_network());
    substitutes.extend(resolver.map(|path| Substitute {
        path,
        source: scratch.resolver.clone(),
        access: Access::Read,
    }));
    for (part, path) in &places.in_place {
        substitutes.push(Substitute { path: path.clone(), source: store.path.join(part), access: Access::Write });
    }
    for file in setup.settings.originals.iter().filter(|file| file.has_secrets) {
        let folder = file.path.parent().and_then(|folder| folder.canonicalize().ok());
        let path = folder.zip(file.path.file_name()).map(|(folder, name)| folder.join(name));
        let path = path.filter(|path| is_hidden(path) && !path.ancestors().any(|entry| rules.boundary.hides(entry)));
        substitutes.extend(path.map(|path| Substitute {
            path,
            source: store.path.join(&file.copy),
            access: Access::Read,
        }));
    }
    substitutes
}
