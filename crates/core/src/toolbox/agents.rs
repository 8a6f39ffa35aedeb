//! The subagent tools. Their inputs are in `agents/requests.rs`.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::call::Call;
use super::conversation::Member;
use super::native::{Answer, Native};
use super::permit::ChildUse;
use crate::agents::requests::{CloseAgent, SendMessage, WaitAgent};
use crate::agents::{Config, DEFAULT_ROLE, Info, Profile, SpawnRequest, Status, Waited};
use crate::error::Result;

pub fn tools(config: &Config) -> Vec<Native> {
    let about = "Starts a subagent on a task and returns its id and path at once. Its outcome reaches you by itself.";
    let mut spawn = Native::new("spawn_agent", &format!("{about}{}", config.describe_models()), spawn_agent);
    spawn.definition.input_schema["properties"]["agent_type"]["description"] = config.describe_roles().into();
    vec![
        spawn,
        Native::new(
            "send_message",
            "Sends a message to an agent. A running one gets it after its turn; a finished one starts again.",
            send_message,
        ),
        Native::new(
            "wait_agent",
            "Waits until one of the agents has finished or mail arrives. Returns their statuses and the mail.",
            wait_agent,
        ),
        Native::new(
            "close_agent",
            "Shuts down an agent and its descendants. Returns the status that it had.",
            close_agent,
        ),
        Native::new("list_agents", "Lists the tree of agents, with their statuses.", list_agents),
    ]
}

impl Call {
    /// Asks the host whether the caller may start this child. Returns the parent's profile that the question was based
    /// on, for the child to inherit.
    pub(super) async fn permit_child(&self, tool: &str, request: &SpawnRequest) -> Result<Profile> {
        let Member { tree, agent, .. } = &self.conversation.member;
        let parent = tree.profile(agent)?;
        let read_only = tree.config().child_profile(&parent, request)?.read_only;
        let agent_type = request.agent_type.as_deref().unwrap_or(DEFAULT_ROLE);
        self.permit(tool, Some(ChildUse { agent_type: agent_type.into(), read_only })).await.map(|()| parent)
    }
}

fn describe(info: &Info, with_answer: bool) -> Value {
    let mut shown = json!({ "agent_id": info.agent_id, "path": info.path, "status": <&str>::from(&info.status) });
    match &info.status {
        Status::Completed { text } if with_answer => shown["text"] = json!(text),
        Status::Errored { error } if with_answer => shown["error"] = json!(error),
        _ => {}
    }
    shown
}

async fn spawn_agent(call: Call, mut request: SpawnRequest) -> Result<Value> {
    request.inherited = Some(call.permit_child("spawn_agent", &request).await?.into());
    let Member { tree, agent, .. } = &call.conversation.member;
    call.unless_stopped(async { tree.spawn(agent, request)?.await }).await.map(|info| describe(&info, false))
}

async fn send_message(call: Call, request: SendMessage) -> Result<Value> {
    let Member { tree, agent, .. } = &call.conversation.member;
    tree.send(agent, request).map(|info| describe(&info, false))
}

async fn wait_agent(call: Call, request: WaitAgent) -> Result<Value> {
    let Member { tree, agent, .. } = &call.conversation.member;
    let targets = request.targets.as_deref().unwrap_or_default();
    // Take only the mail that fits, because cutting the reply would lose messages for good. An eighth is left for the
    // list of agents.
    let max_bytes = if call.cell_id.is_some() { usize::MAX } else { call.reply_limit.page_bytes() / 8 * 7 };
    let waited = tree.wait(agent, &request, max_bytes);
    let Waited { agents, mail, timed_out, has_more_mail } = call.unless_stopped(waited).await?;
    // Leave out an answer that the model gets in its mail, because showing it twice costs tokens.
    let is_in_the_mail = |info: &Info| mail.messages.iter().any(|it| it.author == info.path && it.status.is_some());
    let with_answer = |info| call.cell_id.is_some() || (!targets.is_empty() && !has_more_mail && !is_in_the_mail(info));
    let agents: Vec<_> = agents.iter().map(|info| describe(info, with_answer(info))).collect();
    let mut reply = json!({ "agents": agents, "timed_out": timed_out, "mail": mail.text });
    if has_more_mail {
        reply["note"] = json!("There is more mail. Call again for it.");
    }
    Ok(reply)
}

async fn close_agent(call: Call, CloseAgent { target }: CloseAgent) -> Result<Value> {
    let Member { tree, agent, .. } = &call.conversation.member;
    tree.close_agent(agent, &target).await.map(|info| describe(&info, call.cell_id.is_some()))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ListAgents {}

async fn list_agents(call: Call, ListAgents {}: ListAgents) -> Result<Answer> {
    let agents = call.conversation.member.tree.list();
    call.listing("agents", agents.iter().map(|info| describe(info, call.cell_id.is_some())).collect(), false, None)
        .await
}
