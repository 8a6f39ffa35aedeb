//! Messages between agents, as values and as text, and waking the root when it has mail.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::Mutex;
use regex::Regex;
use serde::Serialize;
use tokio::runtime::Handle;
use ts_rs::TS;

use super::Agents;
use super::tree::{ROOT, Status, Tree, parent_of};
use crate::budget::Charge;
use crate::error::{Code, Result};

const MAX_MESSAGE_BYTES: usize = 1 << 20;
/// The pauses before a failed wake-up is tried again. After the last, its mail waits for the next reason to wake.
const RETRY_PAUSES: [Duration; 3] = [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(4)];

#[serde_with::skip_serializing_none]
#[derive(Clone, Serialize, TS)]
#[ts(rename = "AgentMessage", optional_fields)]
pub struct Message {
    #[serde(rename = "type")]
    #[ts(inline)]
    kind: MessageKind,
    pub author: String,
    pub recipient: String,
    #[ts(inline)]
    content: Vec<Block>,
    /// In the outcome of a child's turn.
    #[ts(inline)]
    pub status: Option<TurnOutcome>,
    /// In a toolbox's notice, whose author is `runtime`: the id of the cell, command or job that has finished.
    subject: Option<String>,
    /// Set when it is posted.
    #[serde(skip)]
    pub charge: Option<Arc<Charge>>,
}

#[derive(Clone, Serialize, TS)]
#[serde(rename_all = "snake_case")]
enum MessageKind {
    AgentMessage,
}

#[derive(Clone, Copy, Serialize, TS, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum TurnOutcome {
    Completed,
    Errored,
}

#[derive(Clone, Serialize, TS)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block {
    Text {
        text: String,
    },
    /// Passed on unread.
    Encrypted {
        payload: String,
    },
}

#[derive(Clone, Default, Serialize, TS)]
#[ts(rename = "AgentMail")]
pub struct Mail {
    pub messages: Vec<Message>,
    /// The same, for a host that has only user messages.
    pub text: String,
}

pub fn check(text: &str, encrypted: Option<&str>) -> Result<()> {
    match text.len() + encrypted.map_or(0, str::len) {
        _ if text.trim().is_empty() && encrypted.is_none() => {
            Err(Code::InvalidArguments.error("The message is blank."))
        }
        ..=MAX_MESSAGE_BYTES => Ok(()),
        _ => Err(Code::InvalidArguments.error("The message is over 1 MiB. Put it in a file and send the path.")),
    }
}

impl Message {
    pub fn new(author: &str, recipient: &str, text: String, encrypted: Option<String>) -> Self {
        let content =
            [Block::Text { text }].into_iter().chain(encrypted.map(|payload| Block::Encrypted { payload })).collect();
        Self {
            kind: MessageKind::AgentMessage,
            author: author.into(),
            recipient: recipient.into(),
            content,
            status: None,
            subject: None,
            charge: None,
        }
    }

    pub fn outcome(author: &str, status: &Status, encrypted: Option<String>) -> Option<Self> {
        let (outcome, text) = match status {
            Status::Completed { text } => (TurnOutcome::Completed, text),
            Status::Errored { error } => (TurnOutcome::Errored, error),
            _ => return None,
        };
        Some(Self { status: Some(outcome), ..Self::new(author, parent_of(author), text.clone(), encrypted) })
    }

    pub fn bytes(&self) -> usize {
        let bytes = |(Block::Text { text } | Block::Encrypted { payload: text }): &Block| text.len();
        size_of::<Self>() + self.content.iter().map(bytes).sum::<usize>()
    }

    pub fn is_from_an_agent(&self) -> bool {
        self.status.is_none() && self.subject.is_none()
    }

    pub fn render(&self) -> String {
        static MARKER: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?i)<([\s/]*(subagent_notification|agent_message|runtime_notification))")
                .expect("the pattern is valid")
        });
        let Some(Block::Text { text }) = self.content.first() else { return String::new() };
        // Whatever a child has read can end up in its text, and must not be able to speak as another agent.
        let author = &self.author;
        let safe = MARKER.replace_all(text, "&lt;$1");
        match self.status {
            Some(status) => {
                format!("<subagent_notification>\n{author} {status}:\n{safe}\n</subagent_notification>")
            }
            None if self.subject.is_some() => format!("<runtime_notification>\n{safe}\n</runtime_notification>"),
            None if parent_of(&self.recipient) == author => safe.into(),
            None => format!("<agent_message>\nFrom {author}:\n{safe}\n</agent_message>"),
        }
    }
}

impl Mail {
    pub fn new(messages: Vec<Message>) -> Self {
        Self { text: messages.iter().map(Message::render).collect::<Vec<_>>().join("\n\n"), messages }
    }
}

/// Sends a prompt to the root's conversation, once the conversation is idle.
pub trait Waker: Send + Sync {
    /// Queues a wake-up for the thread. This is called under the tree's lock.
    fn wake(&self, thread_id: &str, delivery: Delivery);

    /// Takes back a thread's wake-ups that have not been sent.
    fn withdraw(&self, thread_id: &str);
}

/// One attempt to wake the root. The mail stays in the mailbox until the prompt is about to be sent, so a `wait` can
/// still take it first.
pub struct Delivery {
    agents: Arc<Agents>,
    taken: Mutex<Option<Vec<Message>>>,
    earlier_failures: usize,
    /// The runtime for the retry, because the host calls [`Self::failed`] from a thread outside it.
    runtime: Handle,
}

impl Delivery {
    /// Takes the root's mail for the prompt. `None` if the root no longer needs waking.
    pub fn take(&self) -> Option<Mail> {
        let mut tree = self.agents.tree.lock();
        tree.waking = false;
        let mail = if root_needs_waking(&mut tree) { tree.take_mail(ROOT) } else { Mail::default() };
        *self.taken.lock() = Some(mail.messages.clone());
        Some(mail).filter(|mail| !mail.messages.is_empty())
    }

    /// Reports that the prompt did not arrive. Its mail goes back to the mailbox, and the wake-up is tried again.
    pub fn failed(&self) {
        let taken = self.taken.lock().replace(Vec::new());
        self.agents.tree.update(|tree| {
            tree.waking &= taken.is_some();
            taken.into_iter().flatten().rev().for_each(|message| tree.get(ROOT).mailbox.push_front(message));
        });
        let Some(&pause) = RETRY_PAUSES.get(self.earlier_failures) else { return };
        let agents = self.agents.clone();
        let failures = self.earlier_failures + 1;
        self.runtime.spawn(async move {
            if agents.closing.run_until_cancelled(tokio::time::sleep(pause)).await.is_some() {
                agents.wake_root(&mut agents.tree.lock(), failures);
            }
        });
    }
}

fn root_needs_waking(tree: &mut Tree) -> bool {
    tree.root_waits == 0 && !tree.get(ROOT).is_muted && !tree.get(ROOT).mailbox.is_empty()
}

fn root_thread(tree: &mut Tree) -> &str {
    tree.get(ROOT).profile.thread_id.as_deref().unwrap_or("root")
}

impl Agents {
    /// Posts a notice to an agent, with `runtime` as its author. `subject` is the cell, command or job that it is
    /// about.
    pub fn announce(self: &Arc<Self>, target: &str, subject: &str, text: String) {
        self.tree.update(|tree| {
            let Ok(path) = tree.find(ROOT, target) else { return };
            // An agent that has been closed wants no notification.
            let _ = tree.post(Message { subject: Some(subject.into()), ..Message::new("runtime", &path, text, None) });
            self.dispatch(tree);
        });
    }

    /// Removes an agent's unread notices about `subject`, for when the agent has seen the result for itself.
    pub fn retract(&self, target: &str, subject: &str) {
        let mut tree = self.tree.lock();
        if let Ok(path) = tree.find(ROOT, target) {
            tree.get(&path).mailbox.retain(|message| message.subject.as_deref() != Some(subject));
        }
    }

    pub(super) fn withdraw_wake_up(&self, tree: &mut Tree) {
        tree.waking = false;
        self.callbacks.waker.iter().for_each(|waker| waker.withdraw(root_thread(tree)));
    }

    /// Starts a turn for each idle agent that has mail, as far as there are slots, and wakes the root if it has mail.
    pub(super) fn dispatch(self: &Arc<Self>, tree: &mut Tree) {
        let is_due = |agent: &&super::tree::Agent| {
            !agent.has_slot && !agent.is_muted && !agent.is_worker && !agent.mailbox.is_empty()
        };
        let due: Vec<_> = tree.agents.values().skip(1).filter(is_due).map(|agent| agent.path.clone()).collect();
        for path in due.into_iter().take(tree.free_slots()) {
            let agent = tree.get(&path);
            agent.has_slot = true;
            agent.status = Status::Running;
            self.begin_turn(agent);
        }
        self.wake_root(tree, 0);
    }

    fn wake_root(self: &Arc<Self>, tree: &mut Tree, earlier_failures: usize) {
        if let Some(waker) = &self.callbacks.waker
            && !tree.waking
            && root_needs_waking(tree)
        {
            tree.waking = true;
            let delivery = Delivery {
                agents: self.clone(),
                taken: Mutex::default(),
                earlier_failures,
                runtime: Handle::current(),
            };
            waker.wake(root_thread(tree), delivery);
        }
    }
}
