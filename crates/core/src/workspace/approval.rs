//! Asking the user, through the host's one callback, and remembering the answer.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use ts_rs::TS;

use super::Workspace;
use super::permissions::Permissions;
use super::sandbox::Grants;
use crate::callback::{self, Callback};
use crate::error::{Code, Result};
use crate::events::{self, Event};
use crate::head_tail::without_middle;

#[derive(Clone, Copy, Default, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum ApprovalPolicy {
    /// What the sandbox does not allow is put to the user.
    #[default]
    OnRequest,
    Never,
    /// Everything is, for a host that has permission rules of its own.
    Always,
}

#[derive(Clone, Default)]
pub struct Approver {
    pub callback: Option<Arc<dyn Callback>>,
    pub policy: ApprovalPolicy,
    pub owner: Option<String>,
}

/// What a call is about to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, strum::Display, TS)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Operation {
    #[default]
    Command,
    Patch,
    Read,
    Write,
    List,
    Glob,
    Grep,
    Permissions,
}

/// The argument of `approve`.
#[serde_with::skip_serializing_none]
#[derive(Default, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(rename = "ApprovalRequest", optional_fields)]
pub struct Request<'a> {
    #[ts(inline)]
    pub kind: Operation,
    pub environment_id: &'a str,
    pub call_id: Option<&'a str>,
    /// The conversation, when the call came through a `Toolbox`.
    pub owner: Option<&'a str>,
    /// False only under the policy `always`. For a command, true means that it would run unconfined.
    pub beyond_sandbox: bool,
    pub reason: Option<&'a str>,
    /// The environment's folder.
    pub root: String,
    pub cwd: String,
    /// Absolute, with links resolved, and spelled as on the disk. For a command: those that it visibly names.
    pub paths: Vec<String>,
    /// Those of `paths` that the caller wrote otherwise, such as through a link.
    #[ts(inline)]
    pub spellings: Vec<Spelling>,
    /// The file system there ignores letter case or Unicode normalisation, so a rule that forbids a name must do the same.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[ts(as = "Option<_>", optional)]
    pub folds_names: bool,
    /// Of a command's `paths`: those after `cat` or `<`. Of a patch's or a copy's: the files that it builds on.
    pub reads: Option<Vec<String>>,
    /// Of a command's `paths`: those after `>`.
    pub writes: Option<Vec<String>>,
    /// The line names over 1,024 paths, so these lists are not whole.
    pub has_more_paths: Option<bool>,
    /// The command can be sent text that this request does not show.
    pub open_input: Option<bool>,
    pub patch: Option<&'a str>,
    /// The first 10,000 lines of `patch` as a unified diff, to show. Its line numbers mean nothing.
    pub diff: Option<&'a str>,
    pub pattern: Option<&'a str>,
    pub command: Option<&'a str>,
    pub commands: Option<Vec<crate::shell::SimpleCommand>>,
    pub opaque: Option<bool>,
    pub permissions: Option<Permissions>,
}

/// A path as the caller wrote it, where that is not how it resolves. A user's rule may know only this name.
#[derive(Serialize, Deserialize, TS)]
pub struct Spelling {
    pub written: String,
    pub path: String,
}

impl Spelling {
    pub fn of(written: &Path, path: &Path) -> Option<Self> {
        (written != path).then(|| Self { written: written.display().to_string(), path: path.display().to_string() })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Scope {
    Once,
    Turn,
    Session,
}

impl Workspace {
    pub(super) fn asks_always(&self) -> bool {
        self.approver.policy == ApprovalPolicy::Always
    }

    /// `Ok(None)` is a plain no, and `Err` says why there was no answer. The user may take any time.
    pub(super) async fn ask(&self, request: Request<'_>) -> Result<Option<(Scope, Value)>, String> {
        let Approver { callback, policy, owner } = &self.approver;
        let callback = callback.as_ref().filter(|_| *policy != ApprovalPolicy::Never).ok_or("approvals are off")?;
        let turn = self.turn.lock().number;
        let is_for_permissions = request.permissions.is_some();
        let is_for_a_search = request.kind == Operation::Grep;
        let call_id = request.call_id;
        tracing::info!(owner, call_id, kind = ?request.kind, "approve was asked");
        let asked = |number| {
            let command = request.command.map(|line| without_middle(line.into(), events::MAX_TEXT_TOKENS));
            Event::ApprovalAsked { number, kind: request.kind, command }
        };
        let answered = |number, is_approved| Event::ApprovalAnswered { number, is_approved };
        let span = self.events.span(owner.as_deref().unwrap_or_default(), request.call_id, asked, answered);
        let answer = callback::ask(&**callback, &Request { owner: owner.as_deref(), ..request }, Duration::MAX).await?;
        let scope = match &answer {
            Value::Bool(true) => Some(Scope::Once),
            Value::String(scope) => scope.parse().ok(),
            Value::Object(fields) if is_for_permissions && fields.contains_key("permissions") => {
                fields.get("scope").map_or(Some(Scope::Turn), |scope| scope.as_str()?.parse().ok())
            }
            Value::Object(fields) if fields.contains_key("hide") && is_for_a_search => Some(Scope::Once),
            _ => None,
        };
        tracing::info!(owner, call_id, is_approved = scope.is_some(), "approve answered");
        events::end(span, scope.is_some());
        // A grant for a turn that is over must not pass to the next.
        let is_late = self.turn.lock().number != turn;
        Ok(scope.map(|scope| match scope {
            Scope::Once | Scope::Turn if is_late => (Scope::Once, answer),
            Scope::Once if is_for_permissions => (Scope::Turn, answer),
            scope => (scope, answer),
        }))
    }

    /// Fails with `refusal` and its cause unless the user agrees. A longer agreement keeps `grants`. Returns the answer.
    pub(super) async fn require(
        &self,
        environment: usize,
        request: Request<'_>,
        refusal: &str,
        grants: Grants,
    ) -> Result<Value> {
        let cause = match self.ask(request).await {
            Ok(Some((scope, answer))) => {
                self.remember(environment, scope, grants);
                return Ok(answer);
            }
            Ok(None) => "the user did not approve it".into(),
            Err(cause) => cause,
        };
        Err(Code::PermissionDenied.error(format!("{refusal}: {cause}")))
    }

    pub(super) fn remember(&self, environment: usize, scope: Scope, grants: Grants) {
        match scope {
            Scope::Once => {}
            Scope::Turn => self.turn.lock().grants[environment].extend(grants),
            Scope::Session => self.session_grants.lock()[environment].extend(grants),
        }
    }
}
