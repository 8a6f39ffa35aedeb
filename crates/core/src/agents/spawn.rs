//! Making a child: its slot, its place in the tree, and its thread on the host.

use std::sync::Arc;

use serde_json::Value;

use super::Agents;
use super::host::{NewThread, Parent, Thread};
use super::mail::{self, Message};
use super::requests::SpawnRequest;
use super::roles::DEFAULT_ROLE;
use super::tree::{Agent, Info, ROOT, Status, Tree, is_below, parent_of};
use crate::callback;
use crate::error::{Code, Result};

/// The most agents in a tree. At the limit, the oldest closed agent is removed to make room. An open one never is.
pub(super) const MAX_AGENTS: usize = 1000;

/// A slot held for a worker that is about to be spawned.
pub struct Slot(Option<Arc<Agents>>);

impl Drop for Slot {
    fn drop(&mut self) {
        if let Some(agents) = self.0.take() {
            agents.tree.update(|tree| {
                tree.reserved -= 1;
                agents.dispatch(tree);
            });
        }
    }
}

/// Shuts its worker down when dropped, and takes it out of the tree.
struct Dismissal {
    agents: Arc<Agents>,
    path: String,
}

impl Drop for Dismissal {
    fn drop(&mut self) {
        let agents = self.agents.clone();
        let path = std::mem::take(&mut self.path);
        let chosen = move |other: &str| other == path || is_below(other, &path);
        agents.tree.update(|tree| tree.stop(&chosen, Status::Shutdown));
        tokio::spawn(async move {
            agents.rested(&chosen).await;
            agents.tree.update(|tree| tree.agents.retain(|path, _| !chosen(path)));
        });
    }
}

impl Agents {
    /// Spawns a child, and takes its slot before returning. The future ends once the child has a thread, and does not
    /// wait for its turn.
    pub fn spawn(
        self: &Arc<Self>,
        from: &str,
        request: SpawnRequest,
    ) -> Result<impl Future<Output = Result<Info>> + use<>> {
        let fork = request.fork_context == Some(true);
        let path = self.tree.update(|tree| self.insert(tree, from, request))?;
        Ok(self.start(path, fork, |_| {}))
    }

    pub fn try_slots(self: &Arc<Self>, wanted: usize) -> Vec<Slot> {
        let mut tree = self.tree.lock();
        let count = tree.free_slots().min(wanted);
        tree.reserved += count;
        (0..count).map(|_| Slot(Some(self.clone()))).collect()
    }

    pub async fn slot_is_free(&self) {
        self.tree.until(|tree| tree.free_slots() > 0).await;
    }

    /// Fails if the tree can never run a worker. A tree that is merely full passes, because it will have room later.
    pub fn check_can_run_workers(&self) -> Result<()> {
        let tree = self.tree.lock();
        self.parent_for_child(&tree, ROOT)?;
        if tree.max_threads < 2 { tree.check_capacity() } else { Ok(()) }
    }

    /// Runs a child for one turn, and gives its answer to the caller instead of to its parent's mailbox.
    /// `on_thread` is called before the turn starts. An `internal` child fires no hooks.
    pub async fn run_worker(
        self: &Arc<Self>,
        from: &str,
        slot: Option<Slot>,
        request: SpawnRequest,
        internal: bool,
        on_thread: impl FnOnce(&str) + Send + 'static,
    ) -> Result<Info> {
        let fork = request.fork_context == Some(true);
        let path = self.tree.update(|tree| {
            tree.reserved -= slot.and_then(|mut slot| slot.0.take()).map_or(0, |_| 1);
            let path = self.insert(tree, from, request)?;
            tree.get(&path).is_worker = true;
            tree.get(&path).is_internal = internal;
            Ok::<_, crate::error::Error>(path)
        })?;
        let _dismissal = Dismissal { agents: self.clone(), path: path.clone() };
        self.start(path.clone(), fork, on_thread).await?;
        self.tree.until(|tree| tree.agents.get(&path).is_none_or(|agent| !agent.has_slot)).await;
        self.info(ROOT, &path)
    }

    fn parent_for_child<'a>(&self, tree: &'a Tree, from: &str) -> Result<&'a Agent> {
        let parent = tree.open(&tree.find(ROOT, from)?)?;
        let limit = self.config.max_depth;
        if parent.path.matches('/').count() > limit {
            return Err(
                Code::AgentLimit.error(format!("The agent depth limit of {limit} is reached. Do the work yourself."))
            );
        }
        if parent.is_muted && parent.path != ROOT {
            return Err(Code::Aborted.error(format!("The agent {} has been aborted.", parent.path)));
        }
        Ok(parent)
    }

    fn insert(&self, tree: &mut Tree, from: &str, request: SpawnRequest) -> Result<String> {
        mail::check(&request.message, request.encrypted.as_deref())?;
        let parent = self.parent_for_child(tree, from)?;
        let profile = self.config.child_profile(request.inherited.as_deref().unwrap_or(&parent.profile), &request)?;
        let parent = parent.path.clone();
        if request.fork_context == Some(true) && !self.host().is_ok_and(|host| host.fork.is_some()) {
            return Err(Code::InvalidArguments
                .error("This host cannot fork a conversation. Put what the agent needs in its message."));
        }
        let path = new_path(tree, &parent, request.task_name.as_deref())?;
        tree.check_capacity()?;
        if tree.agents.len() >= MAX_AGENTS {
            let closed = tree
                .agents
                .values()
                .position(|agent| agent.status == Status::Shutdown && !agent.has_slot && !agent.is_worker);
            tree.agents.shift_remove_index(
                closed.ok_or_else(|| Code::AgentLimit.error("There are 1,000 open agents. Close some."))?,
            );
        }
        let agent = Agent {
            id: uuid::Uuid::new_v4().to_string(),
            path: path.clone(),
            agent_type: request.agent_type.unwrap_or(DEFAULT_ROLE.into()),
            profile,
            mailbox: [Message::new(&parent, &path, request.message, request.encrypted)].into(),
            has_slot: true,
            turn: self.closing.child_token(),
            life: self.closing.child_token(),
            ..Agent::default()
        };
        tree.agents.insert(path.clone(), agent);
        Ok(path)
    }

    /// Creates the child's thread and begins its first turn. This runs in a task, so that a failure frees the slot even
    /// if the caller has gone.
    fn start<F: FnOnce(&str) + Send + 'static>(
        self: &Arc<Self>,
        path: String,
        fork: bool,
        on_thread: F,
    ) -> impl Future<Output = Result<Info>> + use<F> {
        let agents = self.clone();
        let task = tokio::spawn(async move {
            let (turn, life, info) = {
                let mut tree = agents.tree.lock();
                let agent = tree.get(&path);
                (agent.turn.clone(), agent.life.clone(), agent.info())
            };
            let create = async {
                let Thread { thread_id, transcript_path } = agents.create_thread(&path, fork).await?;
                let info = Info { thread_id: Some(thread_id.clone()), ..info };
                agents.callbacks.on_thread.iter().try_for_each(|adopt| adopt(&agents, &info, life.clone()))?;
                Ok((thread_id, transcript_path))
            };
            let created = turn.run_until_cancelled(create).await.unwrap_or(Err(String::new()));
            if let Ok((thread_id, _)) = &created
                && !turn.is_cancelled()
            {
                on_thread(thread_id);
            }
            agents.tree.update(|tree| match created {
                Ok((thread_id, transcript_path)) if !turn.is_cancelled() => {
                    let agent = tree.get(&path);
                    agent.profile.thread_id = Some(thread_id);
                    agent.profile.transcript_path = transcript_path;
                    agent.status = Status::Running;
                    agents.begin_turn(agent);
                    Ok(agent.info())
                }
                failed => {
                    life.cancel();
                    tree.stop(|other| is_below(other, &path), Status::Shutdown);
                    tree.agents.shift_remove(&path);
                    agents.dispatch(tree);
                    Err(match failed.err().filter(|_| !turn.is_cancelled()) {
                        Some(error) => Code::HostFailed.error(format!("The agent could not be started: {error}")),
                        None => Code::Aborted.error("The agent was stopped before it started."),
                    })
                }
            })
        });
        async { task.await? }
    }

    async fn create_thread(&self, path: &str, fork: bool) -> Result<Thread, String> {
        let host = self.host()?;
        let time_limit = self.config.host_timeout();
        let mut wanted = {
            let tree = self.tree.lock();
            let agent = &tree.agents[path];
            let parent = tree.agents.get(parent_of(path)).and_then(|parent| parent.profile.thread_id.clone());
            NewThread {
                agent: agent.info(),
                parent_thread_id: parent.unwrap_or("root".into()),
                worker: agent.is_worker && !agent.is_internal,
                instructions: agent.profile.all_instructions(),
                settings: agent.profile.settings.clone(),
                history: None,
            }
        };
        if let Some(fork) = host.fork.as_ref().filter(|_| fork) {
            let parent = Parent { thread_id: &wanted.parent_thread_id };
            let Value::Array(history) = callback::ask(&**fork, &parent, time_limit).await? else {
                return Err("fork did not return a list".into());
            };
            wanted.history = Some(history.into_iter().filter(is_inherited).collect());
        }
        let thread = Thread::read(callback::ask(&*host.create, &wanted, time_limit).await?)?;
        // A thread's id names its agent, so two that shared one would get each other's mail.
        if self.tree.lock().agents.values().any(|agent| agent.profile.thread_id.as_ref() == Some(&thread.thread_id)) {
            return Err(format!("create returned the thread {:?}, which is in use", thread.thread_id));
        }
        Ok(thread)
    }
}

/// Whether a forked child inherits this item of the history. It gets prompts and final answers, but no reasoning and no
/// tool calls, not even the call that spawned it.
fn is_inherited(item: &Value) -> bool {
    let is_message = item["type"].is_null() || item["type"] == "message";
    let is_final = item["phase"].is_null() || item["phase"] == "final_answer";
    is_message && is_final && matches!(item["role"].as_str(), Some("system" | "developer" | "user" | "assistant"))
}

fn new_path(tree: &mut Tree, parent: &str, name: Option<&str>) -> Result<String> {
    let Some(name) = name else {
        loop {
            tree.spawned += 1;
            let path = format!("{parent}/agent_{}", tree.spawned);
            if !tree.agents.contains_key(&path) {
                return Ok(path);
            }
        }
    };
    if name == "root"
        || !(1..=64).contains(&name.len())
        || !name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
    {
        return Err(Code::InvalidArguments.error("A task name has 1 to 64 of a-z, 0-9 and _, and is not \"root\"."));
    }
    let path = format!("{parent}/{name}");
    let is_old = |other: &str| other == path || is_below(other, &path);
    // The name of a closed agent can be used again.
    if tree
        .agents
        .values()
        .any(|agent| is_old(&agent.path) && (agent.has_slot || agent.is_worker || agent.status != Status::Shutdown))
    {
        return Err(
            Code::InvalidArguments.error(format!("{path} exists already. Send it a message, or choose another name."))
        );
    }
    tree.agents.retain(|other, _| !is_old(other));
    Ok(path)
}
