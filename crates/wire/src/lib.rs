//! The messages between the host and its two programs, and the rules about values that both ends must share.

pub mod cell;
pub mod checker;
pub mod ends;
pub mod frame;
pub mod json_check;
pub mod keeper;
pub mod sandbox;
pub mod tokens;

/// JavaScript that turns a value into JSON. The host and the worker both run it, so a value crosses alike in each direction.
pub const PLAIN_JSON_JS: &str = include_str!("plain_json.js");
