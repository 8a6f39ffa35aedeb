//! Cells: a model's JavaScript, run in worker processes, calling the host's tools.
//!
//! A [`Session`] owns cells, their stored values and its idle workers. Whatever a worker sends is untrusted.
//! A script's failure, and every limit that it passes, is a [`Response`], not an error.

mod audio;
pub mod budget;
mod calls;
mod catalog;
mod declaration;
mod driver;
mod failure;
mod inbox;
mod intl;
mod limits;
mod observer;
pub mod options;
pub mod output;
mod pool;
pub mod pragma;
mod response;
mod session;
mod slots;
mod state;
mod store;

pub use budget::DEFAULT_TOKENS;
pub use catalog::{Catalog, ListedTool, Tool, script_name};
pub use limits::Limits;
pub use observer::{Observation, Until};
pub use output::{Item, Reader};
pub use pool::{Engine, LOCALE_VARIABLES};
pub use response::{CellStatus, OpenToolCall, Response};
pub use session::{CellInfo, CellPhase, CellRequest, Session, SessionConfig};
