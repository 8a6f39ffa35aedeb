//! A tree of agents under one capacity limit. The host is reached only through callbacks.
//!
//! The host runs the model's turns. This module owns the tree, its mail, its hooks and its slots, of which each running
//! turn holds one. Every change to the tree happens under one lock, so checking and taking a slot is one step, and a
//! message is in exactly one place.

mod approvals;
mod config;
mod hooks;
mod host;
mod mail;
pub mod requests;
mod roles;
mod spawn;
mod tree;
mod turns;

use std::sync::Arc;
use std::time::Duration;

pub use config::{Callbacks, Config, OnThread, Profile};
pub use hooks::{Hook, HookEvent, HookInput};
pub use host::{Host, NewThread, Prompt};
pub use mail::{Delivery, Mail, Message, Waker};
pub use requests::SpawnRequest;
use requests::{SendMessage, WaitAgent};
pub use roles::{DEFAULT_ROLE, Model, Role};
use serde::Serialize;
use serde_json::{Map, Value};
pub use spawn::Slot;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tree::Tree;
pub use tree::{Info, ROOT, Status, is_below};

use crate::budget::Budget;
use crate::error::{Code, Result};
use crate::watched::Watched;

const DEFAULT_WAIT: Duration = Duration::from_secs(30);
const MAX_WAIT: Duration = Duration::from_secs(3600);

/// A tree of agents. Its methods take an agent's id, its path, or the host's id for its thread.
pub struct Agents {
    config: Config,
    callbacks: Arc<Callbacks>,
    tree: Watched<Tree>,
    closing: CancellationToken,
}

#[derive(Serialize, ts_rs::TS)]
#[serde(rename_all = "camelCase")]
#[ts(rename = "AgentWaitResult")]
pub struct Waited {
    #[ts(type = "AgentInfo[]")]
    pub agents: Vec<Info>,
    #[serde(flatten)]
    pub mail: Mail,
    pub timed_out: bool,
    #[serde(skip)]
    pub has_more_mail: bool,
}

impl Agents {
    /// Makes a tree that has only its root. Cancelling `parent` cancels every turn of a child.
    pub fn new(
        config: Config,
        callbacks: Arc<Callbacks>,
        root: Profile,
        budget: Arc<Budget>,
        parent: &CancellationToken,
    ) -> Arc<Self> {
        Arc::new(Self {
            tree: Watched::new(Tree::new(root, config.max_threads, budget)),
            config,
            callbacks,
            closing: parent.child_token(),
        })
    }

    /// Queues a message for an agent. If that agent has finished, the message starts its next turn.
    pub fn send(self: &Arc<Self>, from: &str, request: SendMessage) -> Result<Info> {
        let SendMessage { target, message: text, encrypted, interrupt } = request;
        mail::check(&text, encrypted.as_deref())?;
        self.tree.update(|tree| {
            let author = tree.find(ROOT, from)?;
            let path = tree.find(&author, &target)?;
            let is_author_read_only = tree.get(&author).profile.read_only;
            let agent = tree.open(&path)?;
            // An agent may always report to its ancestors, which decide for themselves what to do.
            if is_author_read_only && !agent.profile.read_only && !tree::is_below(&author, &path) {
                return Err(Code::PermissionDenied.error(format!(
                    "You are read-only, so you cannot direct {path}, which can write. Spawn a new agent."
                )));
            }
            if author == path || agent.is_worker {
                return Err(Code::InvalidArguments.error(format!("{path} takes no messages from {author}.")));
            }
            if path != ROOT && !agent.has_slot {
                tree.check_capacity()?;
            }
            tree.post(Message::new(&author, &path, text, encrypted))?;
            if interrupt == Some(true) && tree::is_below(&path, &author) && tree.get(&path).has_started {
                tree.get(&path).turn.cancel();
            }
            self.dispatch(tree);
            Ok(tree.get(&path).info())
        })
    }

    /// Waits until a target's turn has ended, or mail arrives. By default the targets are the caller's running
    /// children. Mail past `max_bytes` is left for the next wait.
    pub async fn wait(self: &Arc<Self>, from: &str, request: &WaitAgent, max_bytes: usize) -> Result<Waited> {
        let targets = request.targets.as_deref().unwrap_or_default();
        let time = request.timeout_ms.map(Duration::from_millis);
        if targets.len() > spawn::MAX_AGENTS {
            return Err(Code::InvalidArguments.error("There are over 1,000 targets. Name each agent once."));
        }
        let (caller, turn, shown, awaited) = {
            let tree = &mut *self.tree.lock();
            let caller = tree.find(ROOT, from)?;
            let named = targets.iter().map(|target| tree.find(&caller, target)).collect::<Result<Vec<_>>>()?;
            let shown = if named.is_empty() { tree.children(&caller) } else { named };
            let awaited: Vec<_> =
                shown.iter().filter(|path| !targets.is_empty() || tree.get(path).has_slot).cloned().collect();
            let turn = if caller == ROOT { CancellationToken::new() } else { tree.get(&caller).turn.clone() };
            (caller, turn, shown, awaited)
        };
        let _waiting = Waiting::new(self, &caller);
        let has_update = |tree: &mut Tree| {
            let is_resting = |path: &String| tree.agents.get(path).is_none_or(|agent| !agent.has_slot);
            // With no targets, only the root returns at once. A subagent may be waiting for mail from another agent.
            let is_over = awaited.iter().any(is_resting) || (awaited.is_empty() && caller == ROOT);
            is_over || turn.is_cancelled() || tree.agents.get(&caller).is_none_or(|agent| !agent.mailbox.is_empty())
        };
        let timed_out = timeout(time.unwrap_or(DEFAULT_WAIT).min(MAX_WAIT), self.tree.until(has_update)).await.is_err();
        let mut tree = self.tree.lock();
        let agents = shown.iter().filter_map(|path| Some(tree.agents.get(path)?.info())).collect();
        // A turn that has been stopped cannot read mail, so the mail stays for the next turn.
        let mail = if turn.is_cancelled() { Mail::default() } else { tree.take_some_mail(&caller, max_bytes) };
        let has_more_mail = tree.agents.get(&caller).is_some_and(|agent| !agent.mailbox.is_empty());
        Ok(Waited { agents, mail, timed_out, has_more_mail })
    }

    /// Empties an agent's mailbox, for a host that can put the mail into the agent's next model request.
    pub fn take_mail(&self, target: &str) -> Result<Mail> {
        let mut tree = self.tree.lock();
        tree.find(ROOT, target).map(|path| tree.take_mail(&path))
    }

    /// Closes one of the caller's descendants, and every agent below that one. Returns its state before the close.
    pub async fn close_agent(&self, from: &str, target: &str) -> Result<Info> {
        let before = self.tree.update(|tree| {
            let caller = tree.find(ROOT, from)?;
            let path = tree.find(&caller, target)?;
            if !tree::is_below(&path, &caller) {
                return Err(Code::PermissionDenied
                    .error(format!("{caller} can close only its own descendants, and {path} is none.")));
            }
            let before = tree.get(&path).info();
            tree.stop(|other| other == path || tree::is_below(other, &path), Status::Shutdown);
            Ok(before)
        })?;
        self.rested(|other| other == before.path || tree::is_below(other, &before.path)).await;
        Ok(before)
    }

    /// Interrupts an agent and its descendants. None is woken again until it is sent a message or [`Self::resume`]d.
    pub fn abort(self: &Arc<Self>, target: &str) -> Result<impl Future<Output = ()> + use<>> {
        let path = self.tree.lock().find(ROOT, target)?;
        let chosen = move |other: &str| other == path || tree::is_below(other, &path);
        self.tree.update(|tree| tree.stop(&chosen, Status::Interrupted));
        let agents = self.clone();
        Ok(async move { agents.rested(chosen).await })
    }

    /// Lets mail wake the root again after an abort, for when the user returns. `changes` are new values for fields of
    /// the root's profile.
    pub fn resume(self: &Arc<Self>, changes: Map<String, Value>) -> Result<()> {
        let mut tree = self.tree.lock();
        let mut profile = tree.get(ROOT).profile.clone();
        profile.change(changes)?;
        if tree.get(ROOT).profile.thread_id != profile.thread_id {
            self.withdraw_wake_up(&mut tree);
        }
        tree.get(ROOT).profile = profile;
        tree.get(ROOT).is_muted = false;
        self.dispatch(&mut tree);
        Ok(())
    }

    /// A token that is cancelled when the root is next aborted, or the tree is closed.
    pub fn root_stopped(&self) -> CancellationToken {
        self.tree.lock().get(ROOT).turn.clone()
    }

    /// The profile that an agent runs with, and that its children inherit.
    pub fn profile(&self, target: &str) -> Result<Profile> {
        let mut tree = self.tree.lock();
        tree.find(ROOT, target).map(|path| tree.get(&path).profile.clone())
    }

    pub fn budget(&self) -> Arc<Budget> {
        self.tree.lock().budget.clone()
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn list(&self) -> Vec<Info> {
        self.tree.lock().agents.values().map(tree::Agent::info).collect()
    }

    pub fn info(&self, from: &str, target: &str) -> Result<Info> {
        let mut tree = self.tree.lock();
        tree.find(&tree.find(ROOT, from)?, target).map(|path| tree.get(&path).info())
    }

    /// The developer instructions for an agent's model.
    pub fn instructions(&self, target: &str) -> Result<String> {
        self.profile(target).map(|profile| profile.all_instructions())
    }

    pub fn close(self: &Arc<Self>) -> impl Future<Output = ()> + use<> {
        self.closing.cancel();
        self.tree.update(|tree| {
            tree.stop(|_| true, Status::Shutdown);
            self.withdraw_wake_up(tree);
        });
        let agents = self.clone();
        async move { agents.rested(|_| true).await }
    }

    fn host(&self) -> Result<&Host, String> {
        self.callbacks.host.as_ref().ok_or_else(|| "this host cannot run agents".into())
    }

    /// Waits until the stopped turns of the chosen agents have ended. This needs no timeout, because a cancelled turn
    /// ends in a bounded time.
    async fn rested(&self, chosen: impl Fn(&str) -> bool) {
        self.tree
            .until(|tree| tree.agents.iter().all(|(path, agent)| !(chosen(path) && agent.has_slot && agent.is_muted)))
            .await;
    }
}

/// A guard for a `wait` in progress. While the root waits, its mail does not wake it, because the `wait` returns it.
struct Waiting<'a> {
    agents: &'a Arc<Agents>,
    path: &'a str,
}

impl<'a> Waiting<'a> {
    fn new(agents: &'a Arc<Agents>, path: &'a str) -> Self {
        agents.tree.lock().root_waits += usize::from(path == ROOT);
        Self { agents, path }
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let mut tree = self.agents.tree.lock();
        tree.root_waits -= usize::from(self.path == ROOT);
        self.agents.dispatch(&mut tree);
    }
}
