//! Has the operating system confine a command. The keeper itself stays free, to end the tree and take the next one.

use std::io;
use std::path::PathBuf;
use std::process::Command;

use wire::keeper::Confinement;

/// Whether this kernel can hold a command to a sandbox.
#[cfg(target_os = "linux")]
pub fn is_supported() -> bool {
    use landlock::{AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr};
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(AccessFs::Truncate).is_ok()
}

#[cfg(not(target_os = "linux"))]
pub fn is_supported() -> bool {
    false
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn apply(_: &mut Command, _: &Confinement, _: Option<PathBuf>) -> io::Result<()> {
    Err(io::Error::other("this system cannot confine a command"))
}

/// `terminal` is the command's own terminal device, which programs open by name.
#[cfg(target_os = "linux")]
pub(crate) fn apply(command: &mut Command, confinement: &Confinement, terminal: Option<PathBuf>) -> io::Result<()> {
    use landlock::{ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope};

    const DEVICES: [&str; 4] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/tty"];
    // A socket such as Docker's would be a way round everything else. Newer kernels can refuse those too.
    let (handled, scopes) = match confinement.network {
        true => (AccessFs::from_all(ABI::V3), Scope::Signal.into()),
        false => (AccessFs::from_all(ABI::V3) | AccessFs::ResolveUnix, Scope::Signal | Scope::AbstractUnixSocket),
    };
    let writable = confinement.writable.iter().cloned().chain(DEVICES.map(PathBuf::from)).chain(terminal);
    let all_but_new_devices = handled & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    // Without the third version, any readable file can be truncated.
    let ruleset = (Ruleset::default().set_compatibility(CompatLevel::HardRequirement))
        .handle_access(AccessFs::from_all(ABI::V3))
        .and_then(|ruleset| ruleset.set_compatibility(CompatLevel::BestEffort).handle_access(handled)?.scope(scopes))
        .and_then(Ruleset::create)
        .and_then(|ruleset| {
            ruleset.add_rules(rules(confinement.readable.iter().cloned(), AccessFs::from_read(ABI::V3)))
        })
        .and_then(|ruleset| ruleset.add_rules(rules(writable, all_but_new_devices)));
    let mut ruleset = Some(ruleset.map_err(io::Error::other)?);
    let network_filter = (!confinement.network).then(network_filter).transpose().map_err(io::Error::other)?;
    crate::own_process::before_exec(command, move || {
        ruleset.take().map(|ruleset| ruleset.restrict_self()).transpose().map_err(io::Error::other)?;
        network_filter.as_deref().map_or(Ok(()), seccompiler::apply_filter).map_err(io::Error::other)
    });
    Ok(())
}

/// A root that is missing, or has become a link since it was checked, allows nothing.
#[cfg(target_os = "linux")]
fn rules(
    roots: impl Iterator<Item = PathBuf>,
    access: landlock::BitFlags<landlock::AccessFs>,
) -> impl Iterator<Item = Result<landlock::PathBeneath<std::os::fd::OwnedFd>, landlock::RulesetError>> {
    use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};

    roots
        .filter_map(|root| {
            openat2(CWD, &root, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS).ok()
        })
        .map(move |root| Ok(landlock::PathBeneath::new(root, access)))
}

/// Landlock knows only TCP. This refuses every socket but Unix ones, and io_uring, which could open one unseen.
#[cfg(target_os = "linux")]
fn network_filter() -> seccompiler::Result<seccompiler::BpfProgram> {
    use seccompiler::{SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule};

    let not_unix = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, libc::AF_UNIX as u64)?;
    let refused = [(libc::SYS_socket, vec![SeccompRule::new(vec![not_unix])?]), (libc::SYS_io_uring_setup, Vec::new())];
    let denied = SeccompAction::Errno(libc::EACCES as u32);
    Ok(SeccompFilter::new(refused.into(), SeccompAction::Allow, denied, std::env::consts::ARCH.try_into()?)?
        .try_into()?)
}
