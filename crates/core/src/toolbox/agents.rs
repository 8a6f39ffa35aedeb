//! The subagent tools. Their inputs are in `agents/requests.rs`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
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
    let mut spawn =
        Native::new("spawn_agent", &format!("{about}{}", config.describe_models()), spawn_agent).returns::<Agent>();
    spawn.definition.input_schema["properties"]["agent_type"]["description"] = config.describe_roles().into();
    vec![
        spawn,
        Native::new(
            "send_message",
            "Sends a message to an agent. A running one gets it after its turn; a finished one starts again.",
            send_message,
        )
        .returns::<Agent>(),
        Native::new(
            "wait_agent",
            "Waits until one of the agents has finished or mail arrives. Returns their statuses and the mail.",
            wait_agent,
        )
        .returns::<Waiting>(),
        Native::new(
            "close_agent",
            "Shuts down an agent and its descendants. Returns the status that it had.",
            close_agent,
        )
        .returns::<Agent>(),
        Native::new("list_agents", "Lists the tree of agents, with their statuses.", list_agents).returns::<Agents>(),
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

/// An agent as the tools report it.
#[serde_with::skip_serializing_none]
#[derive(Serialize, JsonSchema)]
struct Agent {
    agent_id: String,
    path: String,
    status: &'static str,
    text: Option<String>,
    error: Option<String>,
}

impl Agent {
    fn of(info: &Info, with_answer: bool) -> Self {
        let (text, error) = match &info.status {
            Status::Completed { text } if with_answer => (Some(text.to_string()), None),
            Status::Errored { error } if with_answer => (None, Some(error.to_string())),
            _ => (None, None),
        };
        Self {
            agent_id: info.agent_id.to_string(),
            path: info.path.to_string(),
            status: (&info.status).into(),
            text,
            error,
        }
    }

    fn line(&self) -> String {
        let answer = self.text.as_ref().or(self.error.as_ref()).map(|answer| format!(":\n{answer}"));
        format!("{} is {}{}", self.path, self.status, answer.unwrap_or_default())
    }
}

#[derive(Serialize, JsonSchema)]
struct Waiting {
    agents: Vec<Agent>,
    timed_out: bool,
    mail: String,
}

#[derive(Serialize, JsonSchema)]
struct Agents {
    agents: Vec<Agent>,
    truncated: bool,
}

fn describe(info: &Info, with_answer: bool) -> Value {
    json!(Agent::of(info, with_answer))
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
    let agents: Vec<_> = agents.iter().map(|info| Agent::of(info, with_answer(info))).collect();
    if call.cell_id.is_some() {
        return Ok(json!(Waiting { agents, timed_out, mail: mail.text }));
    }
    let mut lines = Vec::from_iter(timed_out.then(|| "The wait timed out.".to_owned()));
    lines.extend(agents.iter().map(Agent::line));
    lines.extend(Some(mail.text).filter(|text| !text.is_empty()));
    lines.extend(has_more_mail.then(|| "[There is more mail. Call again for it.]".into()));
    Ok(if lines.is_empty() { "There is no agent to wait for.".into() } else { lines.join("\n").into() })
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
    let agents = agents.iter().map(|info| Agent::of(info, call.cell_id.is_some())).collect();
    call.listing("agents", agents, Agent::line, false, None).await
}
