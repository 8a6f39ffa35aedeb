//! Keeps the head and the tail of what is too long, and counts the middle. The start of an output says what it is, and
//! its end has the errors.
//!
//! [`Ends`] cuts a finished text. [`Buffer`] holds a growing one in memory, and [`Files`] on disk.

mod buffer;
mod files;

pub use buffer::{Buffer, Excerpt, unfinished_character};
pub use files::Files;
pub use wire::ends::{Ends, without_middle};
