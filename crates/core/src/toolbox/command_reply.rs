//! A command's result as a model reads it: one line of status, and then the output as plain text.

use crate::error::{Code, Result};
use crate::exec::{Artifact, BackgroundStatus, BashResult, BashStatus, ExecResult, PolledStatus};

pub fn polled(result: ExecResult) -> String {
    let mut status = vec![match (result.status, &result.session_id, result.exit_code, result.signal) {
        (_, Some(id), ..) => format!("Still running as session_id {id}."),
        (PolledStatus::Error, ..) => "Failed.".into(),
        (_, _, _, Some(signal)) => format!("Killed by {signal}."),
        (_, _, Some(code), _) => format!("Exit code {code}."),
        _ => "Stopped.".into(),
    }];
    status.extend(result.error);
    status.extend(result.polling.and_then(|polling| polling.advisory).map(Into::into));
    status.extend(result.note);
    let is_cut = result.output_omitted_bytes.is_some();
    status.extend(result.artifact.as_ref().map(|artifact| where_it_is_saved(artifact, is_cut)));
    let body = match result.screen {
        Some(screen) => format!("{}[The screen:]\n{screen}", above_the_screen(&result.output, &screen)),
        None => result.output,
    };
    with_status(&status, body)
}

/// `Err` has the same text, for a command that failed.
pub fn of_bash(result: BashResult) -> Result<String> {
    let BashResult { status: outcome, content, metadata, artifact, error_code, truncated, .. } = result;
    // While a command runs, and after an error that ran nothing, `content` is JSON.
    let ran_nothing = error_code.is_some() && metadata.exit_code.is_none() && metadata.status.is_none();
    let field = |name| Some(serde_json::from_str::<serde_json::Value>(&content).ok()?[name].as_str()?.to_owned());
    let (first, body) = match (metadata.status, metadata.exit_code, metadata.session_id) {
        _ if ran_nothing => (field("error").unwrap_or(content), String::new()),
        (Some(BackgroundStatus::Running), _, Some(id)) => (
            format!("Still running as session_id {id}. Follow it with check_background_command."),
            field("output").unwrap_or_default(),
        ),
        (Some(BackgroundStatus::Stopped), ..) => ("Stopped.".into(), content),
        (Some(BackgroundStatus::Timeout), ..) => ("Killed at its timeout.".into(), content),
        (_, Some(code), _) => (format!("Exit code {code}."), content),
        _ => (content, String::new()),
    };
    let status = [Some(first), metadata.note, artifact.as_ref().map(|artifact| where_it_is_saved(artifact, truncated))];
    let text = with_status(&Vec::from_iter(status.into_iter().flatten()), body);
    if outcome == BashStatus::Error { Err(Code::CommandFailed.error(text)) } else { Ok(text) }
}

fn with_status(sentences: &[String], body: String) -> String {
    let status = sentences.join(" ").replace('\n', " ");
    if body.is_empty() { status } else { format!("{status}\n{body}") }
}

fn where_it_is_saved(Artifact { path, .. }: &Artifact, is_cut: bool) -> String {
    match is_cut {
        true => {
            format!("The middle is left out. In exec, search_artifact and read_artifact take the artifact {path:?}.")
        }
        false => format!("The raw output is the artifact {path:?}."),
    }
}

/// The output without its last lines that the screen shows too.
fn above_the_screen<'a>(output: &'a str, screen: &str) -> &'a str {
    let mut rows = screen.lines().rev().map(str::trim);
    let is_shown = |line: &&str| line.trim().is_empty() || rows.any(|row| row == line.trim());
    let shown_bytes: usize = output.split_inclusive('\n').rev().take_while(is_shown).map(str::len).sum();
    &output[..output.len() - shown_bytes]
}
