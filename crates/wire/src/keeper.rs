//! What the host and a keeper say to each other.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::sandbox::{Confinement, Layout};

#[derive(Debug, Serialize, Deserialize)]
pub enum ToKeeper {
    /// Only when the tree is empty. The command's environment trails the message, as `NAME=value` entries that each
    /// end in a NUL; of two with one name, the later counts.
    Start(Start),
    /// To the leader's group.
    Interrupt,
    /// To every group in the tree.
    Terminate,
    /// Ends the whole tree.
    Kill,
    /// Asks for [`FromKeeper::Census`].
    Count,
    /// The keeper removes this folder when the host has gone, unless it is told to forget it.
    RemoveAtExit(PathBuf),
    Forget(PathBuf),
    /// The keeper answers with [`FromKeeper::ViewBuilt`] or [`FromKeeper::Failed`], and leaves.
    BuildView(Layout),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Start {
    pub argv: Vec<String>,
    pub cwd: PathBuf,
    pub streams: Streams,
    pub confinement: Option<Confinement>,
    /// The tree outlives the host.
    pub detach: bool,
    /// The command also inherits a socket to the host.
    pub has_channel: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Streams {
    /// No input. Both outputs share one pipe, so their order is the true one.
    #[default]
    Output,
    InputAndOutput,
    /// Input and standard output, for a program that speaks a protocol. Its errors are discarded.
    Protocol,
    Terminal {
        rows: u16,
        columns: u16,
    },
}

impl Streams {
    pub fn new(interactive: bool, terminal: bool) -> Self {
        match (terminal, interactive) {
            (true, _) => Self::Terminal { rows: 24, columns: 80 },
            (false, true) => Self::InputAndOutput,
            (false, false) => Self::Output,
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FromKeeper {
    /// Comes with the descriptors of the output, and of the input, the channel and the notifications if it has them.
    Started {
        pid: i32,
        /// The command is confined, and the host has to serve the system calls that it is notified of.
        has_notifications: bool,
    },
    /// Comes with the descriptors that keep the view alive.
    ViewBuilt,
    Failed(String),
    /// The leader has been reaped. If the tree is not `empty`, [`FromKeeper::Empty`] follows when it is.
    Exited {
        exit: Exit,
        empty: bool,
    },
    Empty,
    /// How many processes the tree has.
    Census(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}
