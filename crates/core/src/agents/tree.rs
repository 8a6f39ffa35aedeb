//! The agents, by path, with their statuses, slots and mailboxes.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use ts_rs::TS;

use super::config::Profile;
use super::mail::{Mail, Message};
use crate::budget::Budget;
use crate::error::{Code, Result};

pub const ROOT: &str = "/root";
const MAX_MAILBOX: usize = 1000;
/// A mailbox's size is limited because its mail becomes one prompt, which is put together under the tree's lock.
const MAX_MAILBOX_BYTES: usize = 8 << 20;

pub struct Tree {
    /// Parents come before their children.
    pub agents: IndexMap<String, Agent>,
    pub max_threads: usize,
    pub budget: Arc<Budget>,
    /// Slots that jobs have taken for workers that are not yet agents.
    pub reserved: usize,
    pub root_waits: usize,
    /// Whether a wake-up for the root is on its way.
    pub waking: bool,
    pub spawned: u64,
    pub approvals: HashMap<String, oneshot::Sender<Value>>,
}

#[derive(Default)]
pub struct Agent {
    pub id: String,
    pub path: String,
    pub agent_type: String,
    pub profile: Profile,
    pub status: Status,
    pub mailbox: VecDeque<Message>,
    /// True from the moment that a turn is scheduled until the host has ended it.
    pub has_slot: bool,
    /// Cancelled to end the current turn.
    pub turn: CancellationToken,
    /// Cancelled when the agent is shut down.
    pub life: CancellationToken,
    /// Whether the agent has been aborted or closed, so that mail does not wake it.
    pub is_muted: bool,
    /// Whether the agent works for a job or a review, which takes its answer in place of the parent.
    pub is_worker: bool,
    pub is_internal: bool,
    pub has_started: bool,
    /// The current turn's mail until the host has been given it, and whether the turn is the agent's first. If the turn
    /// ends before then, the mail goes back to the mailbox.
    pub unprompted: Option<(Vec<Message>, bool)>,
    /// The event type and the text of the agent's last reasoning, to recognise a duplicate.
    pub reasoning: Option<(String, String)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, strum::IntoStaticStr)]
#[serde(tag = "status", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    #[default]
    PendingInit,
    Running,
    Interrupted,
    Completed {
        text: String,
    },
    Errored {
        error: String,
    },
    Shutdown,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Serialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(rename = "AgentIdentity", optional_fields)]
pub struct Info {
    pub agent_id: String,
    pub path: String,
    pub thread_id: Option<String>,
    pub agent_type: String,
    pub model: Option<String>,
    pub reasoning_effort: Option<String>,
    pub read_only: bool,
    // `AgentInfo` in header.d.ts adds the status, with its fields optional, so that reading them needs no narrowing.
    #[serde(flatten)]
    #[ts(skip)]
    pub status: Status,
}

impl Info {
    pub fn error(&self) -> Option<&str> {
        if let Status::Errored { error } = &self.status { Some(error) } else { None }
    }
}

impl Agent {
    pub fn info(&self) -> Info {
        let Profile { thread_id, model, reasoning_effort, read_only, .. } = &self.profile;
        Info {
            agent_id: self.id.clone(),
            path: self.path.clone(),
            thread_id: thread_id.clone(),
            agent_type: self.agent_type.clone(),
            model: model.clone(),
            reasoning_effort: reasoning_effort.clone(),
            read_only: *read_only,
            status: self.status.clone(),
        }
    }
}

impl Tree {
    pub fn new(profile: Profile, max_threads: usize, budget: Arc<Budget>) -> Self {
        let root = Agent {
            id: "root".into(),
            path: ROOT.into(),
            agent_type: "root".into(),
            profile,
            status: Status::Running,
            ..Agent::default()
        };
        Self {
            agents: [(ROOT.into(), root)].into(),
            max_threads,
            budget,
            reserved: 0,
            root_waits: 0,
            waking: false,
            spawned: 0,
            approvals: HashMap::new(),
        }
    }

    /// The agent at `path`. Panics if there is none, so pass only a path that [`Self::find`] has just returned, or
    /// whose agent holds a slot: such an agent is never removed.
    pub fn get(&mut self, path: &str) -> &mut Agent {
        &mut self.agents[path]
    }

    /// The path of `target`: an id, a thread's id, or a path that is absolute or starts at the path `from`.
    /// Ids come first, so that a name which a model chose never stands for another agent's thread.
    pub fn find(&self, from: &str, target: &str) -> Result<String> {
        let has_id = |agent: &&Agent| agent.id == target || agent.profile.thread_id.as_deref() == Some(target);
        let found = self.agents.get(target).or_else(|| self.agents.values().find(has_id));
        found.or_else(|| self.agents.get(&format!("{from}/{target}"))).map(|agent| agent.path.clone()).ok_or_else(
            || {
                let known: Vec<_> = self
                    .agents
                    .values()
                    .filter(|agent| agent.status != Status::Shutdown)
                    .take(20)
                    .map(|agent| &*agent.path)
                    .collect();
                Code::UnknownAgent.error(format!("There is no agent {target:?}. The agents are: {}.", known.join(", ")))
            },
        )
    }

    pub fn open(&self, path: &str) -> Result<&Agent> {
        let agent = self.agents.get(path).filter(|agent| agent.status != Status::Shutdown);
        agent.ok_or_else(|| Code::Closed.error(format!("The agent {path} has been closed.")))
    }

    pub fn children(&self, parent: &str) -> Vec<String> {
        let is_child =
            |agent: &&Agent| parent_of(&agent.path) == parent && !agent.is_worker && agent.status != Status::Shutdown;
        self.agents.values().filter(is_child).map(|agent| agent.path.clone()).collect()
    }

    pub fn free_slots(&self) -> usize {
        self.max_threads.saturating_sub(1 + self.reserved + self.agents.values().filter(|agent| agent.has_slot).count())
    }

    pub fn check_capacity(&self) -> Result<()> {
        let advice = "Wait for an agent to finish, or do the work yourself.";
        let full = || {
            Code::AgentLimit
                .error(format!("agent thread limit reached: {} turns can run at once. {advice}", self.max_threads))
        };
        (self.free_slots() > 0).then_some(()).ok_or_else(full)
    }

    /// Puts a message in its recipient's mailbox. The limits on size do not apply to a turn's outcome or a notice,
    /// because there is at most one for each turn or task that has run.
    pub fn post(&mut self, mut message: Message) -> Result<()> {
        let path = self.open(&message.recipient)?.path.clone();
        let mut charge = self.budget.empty_charge();
        let agent = self.get(&path);
        if message.is_from_an_agent() {
            if agent.mailbox.len() >= MAX_MAILBOX {
                return Err(Code::AgentLimit
                    .error(format!("{path} has {MAX_MAILBOX} unread messages. Wait for it to read them.")));
            }
            if agent.mailbox.iter().chain([&message]).map(Message::bytes).sum::<usize>() > MAX_MAILBOX_BYTES {
                return Err(Code::AgentLimit
                    .error(format!("{path} would have over 8 MiB of unread messages. Wait for it to read them.")));
            }
            charge.resize(message.bytes())?;
            agent.is_muted &= path == ROOT;
        }
        charge.overdraw(message.bytes());
        message.charge = Some(Arc::new(charge));
        agent.mailbox.push_back(message);
        Ok(())
    }

    pub fn take_mail(&mut self, path: &str) -> Mail {
        self.take_some_mail(path, usize::MAX)
    }

    /// Takes the oldest message, whatever its size, and as many more as fit in `max_bytes`.
    pub fn take_some_mail(&mut self, path: &str, max_bytes: usize) -> Mail {
        let Some(Agent { mailbox, .. }) = self.agents.get_mut(path) else { return Mail::default() };
        let mut bytes = 0;
        let is_over = |message: &Message| {
            bytes += crate::json::string_bytes(&message.render()) + 2;
            bytes > max_bytes
        };
        let first_over = if max_bytes == usize::MAX { None } else { mailbox.iter().position(is_over) };
        let count = first_over.map_or(mailbox.len(), |count| count.max(1));
        Mail::new(mailbox.drain(..count).collect())
    }

    /// Ends the turns of the chosen agents. An agent that had finished keeps its answer, unless it is shut down.
    pub fn stop(&mut self, chosen: impl Fn(&str) -> bool, status: Status) {
        for agent in self.agents.values_mut().filter(|agent| chosen(&agent.path) && agent.status != Status::Shutdown) {
            agent.is_muted = true;
            agent.turn.cancel();
            if agent.path == ROOT {
                agent.turn = CancellationToken::new();
            }
            if status == Status::Shutdown {
                agent.mailbox.clear();
                agent.life.cancel();
            }
            if status == Status::Shutdown || agent.has_slot {
                agent.status = status.clone();
            }
        }
    }
}

pub fn parent_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

pub fn is_below(path: &str, ancestor: &str) -> bool {
    path.strip_prefix(ancestor).is_some_and(|rest| rest.starts_with('/'))
}
