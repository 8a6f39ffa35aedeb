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

#[derive(Clone, Copy, Default, PartialEq, Deserialize, TS)]
#[serde(rename_all = "kebab-case")]
pub enum ApprovalPolicy {
    /// What the sandbox does not allow is put to the user.
    #[default]
    OnRequest,
    Never,
    /// Every call is put to the user, for a host that has permission rules of its own.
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
    /// A confined command connects to a host that is not allowed yet. The connection waits for the answer.
    Network,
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
    /// False only under the policy `always`. For a command, true means that it would run unconfined, unless `isConfined`.
    pub beyond_sandbox: bool,
    /// The command stays confined, except for the one protection that `reason` says this system cannot give.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[ts(as = "Option<_>", optional)]
    pub is_confined: bool,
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
    /// For `network`: a name, an address, or the path of a Unix socket, which has no `port`.
    pub host: Option<&'a str>,
    pub port: Option<u16>,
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

/// How long an approval lasts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    Once,
    Turn,
    Session,
}

/// A yes from `approve`.
pub struct Approval {
    pub scope: Scope,
    /// The part of a `permissions` request that is granted, if not all of it.
    pub permissions: Option<Permissions>,
    /// The patterns of files that a `grep` has to pass over.
    pub hide: Vec<String>,
}

impl Approval {
    /// Reads what `approve` returned for a request of this kind. Whatever is not a known form of yes is a no.
    fn read(answer: &Value, kind: Operation) -> serde_json::Result<Option<Self>> {
        let plain = |scope| Self { scope, permissions: None, hide: Vec::new() };
        Ok(match answer {
            Value::Bool(true) => Some(plain(Scope::Once)),
            Value::String(_) => Scope::deserialize(answer).ok().map(plain),
            Value::Object(fields) if kind == Operation::Permissions && fields.contains_key("permissions") => {
                let permissions = Some(Permissions::deserialize(&fields["permissions"])?);
                let scope = fields.get("scope").map_or(Ok(Scope::Turn), Scope::deserialize);
                scope.ok().map(|scope| Self { permissions, ..plain(scope) })
            }
            Value::Object(fields) if kind == Operation::Grep && fields.contains_key("hide") => {
                let hide = Option::deserialize(&fields["hide"])?.unwrap_or_default();
                Some(Self { hide, ..plain(Scope::Once) })
            }
            _ => None,
        })
    }
}

impl Workspace {
    pub(super) fn asks_always(&self) -> bool {
        self.approver.policy == ApprovalPolicy::Always
    }

    pub(super) fn can_ask(&self) -> bool {
        self.approver.callback.is_some() && self.approver.policy != ApprovalPolicy::Never
    }

    /// `Ok(None)` is a plain no. An error starts with `refusal` if there was no answer. The user may take any time.
    pub(super) async fn ask(&self, request: Request<'_>, refusal: &str) -> Result<Option<Approval>> {
        let unanswered = |cause: &str| Code::PermissionDenied.error(format!("{refusal}: {cause}"));
        let Approver { callback, policy, owner } = &self.approver;
        let callback = callback
            .as_ref()
            .filter(|_| *policy != ApprovalPolicy::Never)
            .ok_or_else(|| unanswered("approvals are off"))?;
        let turn = self.turn.lock().number;
        let kind = request.kind;
        let call_id = request.call_id;
        tracing::info!(owner, call_id, kind = ?request.kind, "approve was asked");
        let asked = |number| {
            let command = request.command.map(|line| without_middle(line.into(), events::MAX_TEXT_TOKENS));
            let paths = request.paths.iter().take(events::MAX_PATHS).cloned().collect();
            Event::ApprovalAsked { number, kind, command, paths, host: request.host.map(|_| request.destination()) }
        };
        let answered = |number, error: Option<String>| Event::ApprovalAnswered { number, is_approved: error.is_none() };
        let span = self.events.span(owner.as_deref().unwrap_or_default(), request.call_id, asked, answered);
        let answer = callback::ask(&**callback, &Request { owner: owner.as_deref(), ..request }, Duration::MAX).await;
        let approval = Approval::read(&answer.map_err(|cause| unanswered(&cause))?, kind)
            .map_err(|error| Code::InvalidArguments.error(format!("The answer of approve is not valid: {error}")))?;
        tracing::info!(owner, call_id, is_approved = approval.is_some(), "approve answered");
        events::end(span, approval.is_none().then_some("denied"));
        let Some(approval) = approval else { return Ok(None) };
        // A grant for a turn that is over must not pass to the next.
        let is_late = self.turn.lock().number != turn;
        let scope = match approval.scope {
            Scope::Once | Scope::Turn if is_late => Scope::Once,
            Scope::Once if kind == Operation::Permissions => Scope::Turn,
            scope => scope,
        };
        Ok(Some(Approval { scope, ..approval }))
    }

    /// Fails with `refusal` and its cause unless the user agrees. A longer agreement keeps `grants`.
    pub(super) async fn require(
        &self,
        environment: usize,
        request: Request<'_>,
        refusal: &str,
        grants: Grants,
    ) -> Result<Approval> {
        let denied = || Code::PermissionDenied.error(format!("{refusal}: the user did not approve it"));
        let approval = self.ask(request, refusal).await?.ok_or_else(denied)?;
        self.remember(environment, approval.scope, grants);
        Ok(approval)
    }

    pub(super) fn remember(&self, environment: usize, scope: Scope, grants: Grants) {
        match scope {
            Scope::Once => {}
            Scope::Turn => self.turn.lock().grants[environment].extend(grants),
            Scope::Session => self.session_grants.lock()[environment].extend(grants),
        }
    }
}
