//! Turns on the log that `AGENT_TACK_LOG` asks for. It holds ids, names and sizes, never a user's or a model's text.

use std::io;
use std::sync::Arc;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;

use crate::error::{Code, Result};

/// Starts the log. `level` is the value of `AGENT_TACK_LOG`, and `file` that of `AGENT_TACK_LOG_FILE`. Only the first
/// call in a process takes effect.
pub fn start(level: &str, file: Option<&str>) -> Result<()> {
    let level = match level.trim().to_lowercase().as_str() {
        "warn" => Level::WARN,
        "info" => Level::INFO,
        "debug" => Level::DEBUG,
        _ => {
            return Err(Code::InvalidArguments
                .error(format!("AGENT_TACK_LOG must be warn, info or debug, and it is {level:?}.")));
        }
    };
    let writer = match file {
        Some(path) => {
            let opened = sys::private::file_options().append(true).create(true).open(path);
            let unusable = |error| Code::InvalidArguments.error(format!("AGENT_TACK_LOG_FILE: {path}: {error}"));
            BoxMakeWriter::new(Arc::new(opened.map_err(unusable)?))
        }
        None => BoxMakeWriter::new(io::stderr),
    };
    // Log only this crate's events, because libraries log the data that they handle.
    let only_ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(writer);
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(lines).with(only_ours));
    Ok(())
}
