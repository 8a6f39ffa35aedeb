//! Has the operating system restrict a command or a cell worker.

pub mod command;
pub mod worker;
