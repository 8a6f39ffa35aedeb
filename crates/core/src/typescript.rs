//! The TypeScript declarations of the core's requests and results. The build adds them to `index.d.ts`.
//!
//! The doc comments of these types and their fields are what a user's editor shows.

use ts_rs::{Config, TS};

use crate::{agents, events, exec, jobs, policy, shell, toolbox, workspace};

pub fn declarations() -> String {
    [
        whole::<exec::Readout>(),
        whole::<exec::Polling>(),
        whole::<exec::BashResult>(),
        whole::<exec::Snapshot>(),
        whole::<exec::Artifact>(),
        whole::<exec::Page>(),
        whole::<shell::Line>(),
        whole::<shell::SimpleCommand>(),
        whole::<workspace::Request>(),
        partial::<workspace::Permissions>(),
        partial::<workspace::FilePermissions>(),
        partial::<workspace::NetworkPermissions>(),
        whole::<policy::PolicyOptions>(),
        whole::<policy::Rule>(),
        whole::<policy::Caller>(),
        whole::<policy::Question>(),
        whole::<policy::Review>(),
        whole::<policy::ChildRights>(),
        whole::<toolbox::ToolUse>(),
        whole::<events::ConversationEvent>(),
        partial::<agents::Config>(),
        whole::<agents::Model>(),
        partial::<agents::Role>(),
        partial::<agents::Profile>(),
        whole::<agents::Message>(),
        whole::<agents::Mail>(),
        whole::<agents::NewThread>(),
        whole::<agents::Prompt>(),
        whole::<agents::HookInput>(),
        whole::<jobs::Job>(),
        whole::<jobs::FailedItem>(),
        whole::<jobs::Item>(),
    ]
    .join("\n")
}

fn whole<T: TS>() -> String {
    declare::<T>(T::inline(&config()))
}

/// For an input whose every field has a default.
fn partial<T: TS>() -> String {
    declare::<T>(format!("Partial<{}>", T::inline(&config())))
}

fn declare<T: TS>(definition: String) -> String {
    format!("{}export type {} = {definition};\n", T::docs().unwrap_or_default(), T::name(&config()))
}

/// JSON has no `bigint`.
fn config() -> Config {
    Config::new().with_large_int("number")
}
