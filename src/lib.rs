//! The runtime under a coding agent's plugin. `docs/architecture.md` has the map.

// The test build has no Node to export the bindings to, so most of the crate looks unused there.
#![cfg_attr(test, allow(dead_code))]

mod agents;
mod bindings;
mod blocking;
mod budget;
mod callback;
mod cell;
mod checker;
mod eager;
mod error;
mod exec;
mod folding;
mod frame;
mod gate;
mod head_tail;
mod jobs;
mod json;
mod os;
mod pattern;
mod program;
mod remove_tree;
mod search;
mod shell;
mod size;
mod tokens;
mod toolbox;
mod watched;
mod workspace;

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() }
}
