//! The system layer for Linux and macOS.

mod attributes;
pub mod confine;
pub mod errors;
pub mod files;
pub mod folder_watch;
pub mod launch;
pub mod lease;
pub mod memory;
pub mod own_process;
pub mod paths;
pub mod pipes;
pub mod private;
pub mod process;
pub mod terminal;
pub mod transport;
pub mod tree;
pub mod wakeups;
pub mod watchdog;
