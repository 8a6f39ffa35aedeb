//! The conversations by owner, and what a host does to one as a whole.
//!
//! A child agent's thread is an owner too. It shares its root's tree, and ends when it is shut down.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use futures_util::FutureExt;
use futures_util::future::join_all;
use indexmap::IndexSet;
use serde_json::{Map, Value};

use super::Toolbox;
use super::conversation::{Conversation, Member};
use crate::agents::{Agents, OnThread, Profile, ROOT};
use crate::budget::Budget;
use crate::cell::CellInfo;
use crate::error::{Code, Result};

const MAX_DISMISSED: usize = 4096;

#[derive(Default)]
pub struct Owners {
    open: HashMap<String, Arc<Conversation>>,
    /// The children that were shut down most recently. A late call from one is refused, or it would start a new root
    /// with more rights.
    dismissed: IndexSet<String>,
}

impl Owners {
    pub fn drain(&mut self) -> impl Iterator<Item = Arc<Conversation>> {
        self.open.drain().map(|(_, conversation)| conversation)
    }

    pub fn get(&self, owner: &str) -> Option<Arc<Conversation>> {
        self.open.get(owner).cloned()
    }

    /// `head` and, if it is a root, the conversations of all the agents in its tree.
    fn family(&self, head: &Arc<Conversation>) -> Vec<Arc<Conversation>> {
        let belongs = |other: &&Arc<Conversation>| {
            Arc::ptr_eq(other, head) || (head.is_root() && Arc::ptr_eq(&other.member.tree, &head.member.tree))
        };
        self.open.values().filter(belongs).cloned().collect()
    }

    fn dismiss(&mut self, child: &Conversation) {
        self.open.remove(&*child.owner);
        self.dismissed.insert(child.owner.to_string());
        if self.dismissed.len() > 2 * MAX_DISMISSED {
            self.dismissed.drain(..MAX_DISMISSED);
        }
    }
}

/// Gives each new child a conversation, for as long as it lives.
pub fn adopter(toolbox: Weak<Toolbox>) -> Box<OnThread> {
    Box::new(move |tree, info, life| {
        let owner = info.thread_id.as_deref().unwrap_or_default();
        let open = toolbox.upgrade().ok_or("it is closed")?;
        let mut owners = open.owners.lock();
        if owners.open.contains_key(owner) {
            return Err(format!("create returned the thread {owner:?}, which is in use"));
        }
        let member = Member { tree: tree.clone(), agent: info.agent_id.clone(), read_only: info.read_only };
        let child = Conversation::new(&open, owner, member, life);
        owners.open.insert(owner.into(), child.clone());
        let toolbox = toolbox.clone();
        tokio::spawn(async move {
            child.closing.cancelled().await;
            let Some(toolbox) = toolbox.upgrade().filter(|toolbox| !toolbox.closing.is_cancelled()) else { return };
            toolbox.owners.lock().dismiss(&child);
            child.delete().await;
        });
        Ok(())
    })
}

impl Toolbox {
    /// The owner's conversation. A new owner gets one, as the root of a new tree.
    pub(super) fn conversation(&self, owner: &str) -> Result<Arc<Conversation>> {
        self.check_open(owner)?;
        let mut owners = self.owners.lock();
        if owners.dismissed.contains(owner) {
            return Err(Code::Closed.error("This agent has been closed. End your turn."));
        }
        let open = || {
            let profile = Profile { thread_id: Some(owner.into()), ..Profile::default() };
            let closing = self.closing.child_token();
            let tree = Agents::new(
                self.setup.agents.clone(),
                self.callbacks.clone(),
                profile,
                Budget::new(self.setup.cells.held_bytes),
                &closing,
            );
            Conversation::new(self, owner, Member { tree, agent: ROOT.into(), read_only: false }, closing)
        };
        Ok(owners.open.entry(owner.into()).or_insert_with(open).clone())
    }

    /// Starts a turn, when the user has sent a message. `changes` are new values for fields of a root's profile, which
    /// its later children inherit.
    pub fn start_turn(&self, owner: &str, mut changes: Map<String, Value>) -> Result<()> {
        self.owners.lock().dismissed.shift_remove(owner);
        let conversation = self.conversation(owner)?;
        conversation.workspace.forget_turn();
        changes.remove("threadId");
        if conversation.is_root() { conversation.member.tree.resume(changes) } else { Ok(()) }
    }

    /// Stops an owner's cells, file calls, agents and jobs. Commands that it left running go on, and nothing wakes it
    /// until its next turn.
    pub fn abort(&self, owner: &str) -> Result<impl Future<Output = ()> + use<>> {
        let found = self.owners.lock().get(owner);
        let agents = found.as_ref().map(|head| head.member.tree.abort(&head.member.agent)).transpose()?;
        let family = found.map(|head| self.owners.lock().family(&head)).unwrap_or_default();
        family.iter().for_each(|conversation| conversation.abort_file_calls());
        let cells: Vec<_> = family.iter().map(|conversation| conversation.terminate_cells(None)).collect();
        Ok(async { drop(tokio::join!(join_all(cells), join_all(agents))) })
    }

    pub fn terminate(&self, owner: &str, call_id: &str) -> impl Future<Output = ()> + use<> {
        let found = self.owners.lock().get(owner);
        join_all(found.map(|conversation| conversation.terminate_cells(Some(call_id)))).map(drop)
    }

    pub fn cells(&self, owner: &str) -> Vec<CellInfo> {
        self.owners.lock().get(owner).map(|conversation| conversation.cells()).unwrap_or_default()
    }

    /// Ends all that an owner has, and deletes its artifacts and jobs, also those from before a restart.
    pub fn delete(self: &Arc<Self>, owner: &str) -> Result<impl Future<Output = Result<()>> + use<>> {
        // A child that was shut down has nothing left, and stays refused.
        if self.owners.lock().dismissed.contains(owner) {
            return Ok(std::future::ready(Ok(())).left_future());
        }
        let toolbox = self.clone();
        let head = self.conversation(owner)?;
        let family = self.owners.lock().family(&head);
        if head.is_root() {
            self.owners.lock().open.remove(owner);
        }
        let deleted: Vec<_> = family.iter().map(|conversation| conversation.delete()).collect();
        Ok(async move {
            join_all(deleted).await;
            if head.is_root() {
                return toolbox.delete_jobs(&head).await;
            }
            // An error is ignored, because a job's worker may have left the tree already.
            let _ = head.member.tree.close_agent(ROOT, &head.member.agent).await;
            Ok(())
        }
        .right_future())
    }
}
