//! The TypeScript declarations of the core's requests and results. The build adds them to `index.d.ts`.
//!
//! The doc comments of these types and their fields are what a user's editor shows.

use ts_rs::{Config, TS};

use crate::{agents, cell, error, events, exec, jobs, policy, search, shell, toolbox, workspace};

pub fn declarations() -> String {
    [
        whole::<error::Code>(),
        whole::<cell::Engine>(),
        whole::<cell::Item>(),
        whole::<cell::Response>(),
        whole::<cell::OpenToolCall>(),
        whole::<cell::CellInfo>(),
        whole::<cell::options::CellSettings>(),
        whole::<cell::options::ScriptOptions>(),
        whole::<cell::options::YieldOptions>(),
        whole::<cell::options::ToolDescription>(),
        whole::<exec::CommandOptions>(),
        whole::<exec::GuardedCommand>(),
        whole::<exec::requests::ExecCommand>(),
        whole::<exec::requests::WriteStdin>(),
        whole::<exec::requests::Resize>(),
        whole::<exec::requests::Bash>(),
        whole::<exec::requests::SessionId>(),
        whole::<exec::requests::StartBackground>(),
        whole::<exec::requests::Spawn>(),
        whole::<exec::requests::Adopt>(),
        whole::<exec::requests::StartOptions>(),
        whole::<exec::requests::ReadArtifact>(),
        whole::<exec::requests::SearchArtifact>(),
        whole::<exec::ExecResult>(),
        whole::<exec::Polling>(),
        whole::<exec::BashResult>(),
        whole::<exec::Snapshot>(),
        whole::<exec::Artifact>(),
        whole::<exec::Page>(),
        whole::<shell::Line>(),
        whole::<shell::SimpleCommand>(),
        whole::<search::Found>(),
        whole::<search::Match>(),
        whole::<workspace::WorkspaceSettings>(),
        whole::<workspace::EnvironmentSpec>(),
        whole::<workspace::SshTarget>(),
        whole::<workspace::SandboxSettings>(),
        whole::<workspace::Access>(),
        whole::<workspace::TreeOptions>(),
        whole::<workspace::Grep>(),
        whole::<workspace::Globbed>(),
        whole::<workspace::DirectoryEntry>(),
        whole::<workspace::FileMetadata>(),
        whole::<workspace::RequestPermissions>(),
        whole::<workspace::Granted>(),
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
        whole::<toolbox::Definition>(),
        whole::<toolbox::Reply>(),
        whole::<toolbox::ReplyOptions>(),
        whole::<toolbox::ToolUse>(),
        whole::<events::ConversationEvent>(),
        partial::<agents::Config>(),
        whole::<agents::Model>(),
        partial::<agents::Role>(),
        partial::<agents::Profile>(),
        whole::<agents::Info>(),
        whole::<agents::Waited>(),
        whole::<agents::SpawnRequest>(),
        whole::<agents::requests::SendMessage>(),
        whole::<agents::requests::WaitAgent>(),
        whole::<agents::requests::CloseAgent>(),
        whole::<agents::Message>(),
        whole::<agents::Mail>(),
        whole::<agents::NewThread>(),
        whole::<agents::Prompt>(),
        whole::<agents::HookInput>(),
        whole::<jobs::requests::CsvJob>(),
        whole::<jobs::requests::Report>(),
        whole::<jobs::requests::ItemRange>(),
        whole::<jobs::JobTask>(),
        whole::<jobs::Verdict>(),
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
