//! The JavaScript API for permission rules: `Policy` and `describeRequest`.

use std::sync::Arc;

use napi::{Env, Unknown};
use napi_derive::napi;
use serde::Deserialize;
use serde_json::Value;
use tack_core::budget::Budget;
use tack_core::error::Result;
use tack_core::policy::{self, Caller, Review as PolicyReview, Rule};
use tack_core::workspace::Request;

use crate::output::{Json, json};
use crate::promise::{Promise, now, promise};
use crate::values::{invalid, read};

/// A request of `approve` as a question in plain sentences. What a model wrote is quoted.
#[napi(catch_unwind, ts_args_type = "request: ApprovalRequest")]
pub fn describe_request(env: &Env, request: Unknown) -> napi::Result<String, &'static str> {
    now(env, |_| Ok(parse_request(&read(env, "request", request)?)?.question()))
}

/// Turns calls into questions, for a host whose users write permission rules.
#[napi]
pub struct Policy {
    core: Arc<policy::Policy>,
}

#[napi]
impl Policy {
    #[napi(constructor, catch_unwind, ts_args_type = "options: PolicyOptions")]
    pub fn new(env: &Env, options: Unknown) -> napi::Result<Self, &'static str> {
        now(env, |_| Ok(Self { core: Arc::new(policy::Policy::new(read(env, "options", options)?)?) }))
    }

    /// The questions that a request of `approve` raises.
    #[napi(catch_unwind, ts_args_type = "request: ApprovalRequest, caller: PolicyCaller")]
    pub fn review(&self, env: &Env, request: Unknown, caller: Unknown) -> napi::Result<Promise<PolicyReview>> {
        promise(env, |_| {
            let core = self.core.clone();
            let request: Value = read(env, "request", request)?;
            let caller: Caller = read(env, "caller", caller)?;
            let review = move || Ok(core.review(&parse_request(&request)?, &caller));
            Ok(async { Budget::standalone().blocking(review).await? })
        })
    }

    /// The question about a tool that a rule names, if there is such a rule.
    #[napi(catch_unwind, ts_args_type = "tool: string, caller: PolicyCaller", ts_return_type = "PolicyQuestion[]")]
    pub fn review_tool(&self, env: &Env, tool: Unknown, caller: Unknown) -> napi::Result<Json, &'static str> {
        now(env, |_| {
            Ok(json(self.core.review_tool(&read::<String>(env, "tool", tool)?, &read(env, "caller", caller)?)))
        })
    }

    /// The question about starting a subagent. A caller that is itself one gets no question, or `permission_denied`.
    #[napi(
        catch_unwind,
        ts_args_type = "child: NonNullable<ToolUse['child']>, caller: PolicyCaller",
        ts_return_type = "PolicyQuestion[]"
    )]
    pub fn review_child(&self, env: &Env, child: Unknown, caller: Unknown) -> napi::Result<Json, &'static str> {
        now(env, |_| {
            let child = read(env, "child", child)?;
            self.core.review_child(&child, &read(env, "caller", caller)?).map(json)
        })
    }

    /// What the children of an agent with these rules inherit.
    #[napi(catch_unwind, ts_args_type = "rules: PolicyRule[]", ts_return_type = "ChildRights")]
    pub fn child_rights(&self, env: &Env, rules: Unknown) -> napi::Result<Json, &'static str> {
        now(env, |_| Ok(json(self.core.child_rights(&read::<Vec<Rule>>(env, "rules", rules)?))))
    }
}

fn parse_request(request: &Value) -> Result<Request<'_>> {
    Request::deserialize(request).map_err(|error| invalid(format!("request is not valid: {error}")))
}
