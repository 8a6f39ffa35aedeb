//! Landlock. It holds a command to its rules where there is no view, and shields other processes in either case.

use std::path::{Path, PathBuf};
use std::{fs, io};

use landlock::{
    ABI, Access as _, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, Scope,
};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use wire::sandbox::{Access, Confinement, PathRule};

const DEVICES: [&str; 7] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx"];

/// Whether this kernel can hold a command to [`wire::sandbox::FileLimits::Rules`].
pub fn has_rules() -> bool {
    handles(AccessFs::WriteFile)
}

/// Before Linux 5.19, Landlock refuses every move from one folder to another.
pub fn allows_moves() -> bool {
    handles(AccessFs::Refer)
}

fn handles(access: AccessFs) -> bool {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(access).is_ok()
}

/// The view limits the files. Any Landlock domain also keeps a command from reading another process's memory and
/// environment, which for root no user namespace does.
pub fn beside_a_view(confinement: &Confinement) -> io::Result<Option<RulesetCreated>> {
    if !allows_moves() {
        return Ok(None);
    }
    let mut ruleset = create(AccessFs::Refer.into(), confinement)?;
    allow(&mut ruleset, Path::new("/"), AccessFs::Refer.into())?;
    Ok(Some(ruleset))
}

pub fn for_files(rules: &[PathRule], terminal: Option<&Path>, confinement: &Confinement) -> io::Result<RulesetCreated> {
    if !has_rules() {
        return Err(io::Error::other("this system cannot confine a command"));
    }
    let all = AccessFs::from_all(ABI::V3);
    let mut ruleset = create(all, confinement)?;
    // A right to list a folder holds for all below it, and tools list each folder above the project.
    allow(&mut ruleset, Path::new("/"), AccessFs::ReadDir.into())?;
    for device in DEVICES.iter().map(Path::new).chain(terminal) {
        allow(&mut ruleset, device, AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate)?;
    }
    let hidden = rules.iter().filter(|rule| rule.access == Access::Hidden).map(|rule| rule.path.as_path());
    let hidden: Vec<_> = hidden.chain([Path::new("/dev")]).collect();
    for rule in rules {
        match rule.access {
            Access::Hidden => {}
            Access::Read => allow_reading(&mut ruleset, rule.path.clone(), &hidden)?,
            Access::Write => allow(&mut ruleset, &rule.path, all & !(AccessFs::MakeBlock | AccessFs::MakeChar))?,
        }
    }
    Ok(ruleset)
}

/// Landlock can only add rights. So a folder with something hidden in it is allowed entry by entry.
fn allow_reading(ruleset: &mut RulesetCreated, root: PathBuf, hidden: &[&Path]) -> io::Result<()> {
    let mut unvisited = vec![root];
    while let Some(path) = unvisited.pop() {
        if !hidden.iter().any(|hidden| hidden.starts_with(&path)) {
            allow(ruleset, &path, AccessFs::ReadFile | AccessFs::Execute)?;
            continue;
        }
        let entries = fs::read_dir(&path).into_iter().flatten().flatten();
        let entries = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
        unvisited.extend(entries.map(|entry| entry.path()).filter(|path| !hidden.contains(&path.as_path())));
    }
    Ok(())
}

fn create(handled: BitFlags<AccessFs>, confinement: &Confinement) -> io::Result<RulesetCreated> {
    let scopes = if confinement.has_open_network { Scope::Signal.into() } else { Scope::from_all(ABI::V6) };
    let ruleset = Ruleset::default().handle_access(handled).and_then(|ruleset| ruleset.scope(scopes));
    ruleset.and_then(Ruleset::create).map_err(io::Error::other)
}

/// A path that is missing, or has become a link since it was checked, allows nothing.
fn allow(ruleset: &mut RulesetCreated, path: &Path, access: BitFlags<AccessFs>) -> io::Result<()> {
    let Ok(file) = openat2(CWD, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS) else {
        return Ok(());
    };
    ruleset.add_rule(PathBeneath::new(file, access)).map(drop).map_err(io::Error::other)
}
