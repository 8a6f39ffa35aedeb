//! Exec sessions: one process engine, with a polled API and a background API on it.
//!
//! Every command runs under a keeper, which owns its whole tree. The host holds only descriptors: it spends no thread
//! on a command, and hears of its exit as an event. Where and under what rules a command runs is a [`Launcher`]'s business.

mod artifacts;
mod background;
pub mod budget;
mod command;
mod driver;
mod foreground;
mod guard;
mod handover;
mod input;
mod launcher;
pub mod plain_text;
mod polled;
mod polling;
mod private_folder;
pub mod requests;
mod screen;
mod sessions;
mod settings;
mod status;
mod transcript;
mod tree;
pub mod unattended;
mod wait_for;

pub use artifacts::{Artifact, ArtifactConfig, DEFAULT_PAGE_BYTES, MAX_PAGE_BYTES, Page};
pub use background::Snapshot;
pub use command::{Command, Stop};
pub use foreground::BashResult;
pub use guard::{Guard, GuardedCommand};
pub use handover::Handover;
pub use launcher::{Launch, LaunchRequest, Launcher, Overseer, Prepared, Program, Relay, Sandboxed, ServeChannel};
pub use polled::{DEFAULT_TOKENS, ExecResult};
pub use polling::Polling;
pub use private_folder::PrivateFolder;
pub use sessions::{Invocation, Sessions};
pub use settings::{CommandOptions, Settings, Shell, Variable, state_dir};
pub use status::{BackgroundStatus, BashStatus, PolledStatus};
pub use tree::{Started, Tree, build_view};
pub use wire::keeper::{Exit, Start, Streams};

/// A variable of an environment in the form of [`Invocation::host_env`].
pub fn host_variable<'a>(host_env: &'a [u8], name: &str) -> Option<&'a str> {
    let value = |at: usize| host_env[at + name.len()..].strip_prefix(b"=").filter(|_| at == 0 || host_env[at - 1] == 0);
    let value = memchr::memmem::find_iter(host_env, name).find_map(value)?;
    std::ffi::CStr::from_bytes_until_nul(value).ok()?.to_str().ok()
}
