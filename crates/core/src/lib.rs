//! agent-tack's services and their rules. Nothing here knows Node. `docs/architecture.md` has the map.

pub mod agents;
mod blocking;
pub mod budget;
pub mod callback;
pub mod cell;
mod checker;
pub mod eager;
pub mod error;
pub mod events;
pub mod exec;
mod fence;
mod folding;
pub mod gate;
pub mod head_tail;
pub mod jobs;
mod json;
pub mod log;
pub mod pattern;
pub mod policy;
pub mod program;
pub mod search;
pub mod shell;
mod size;
pub mod toolbox;
pub mod typescript;
mod watched;
pub mod workspace;

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() }
}
