//! One turn of a child: its hooks, the host's prompt, and its outcome on the way to the parent.

use std::sync::Arc;
use std::time::Duration;

use super::hooks::{HookEvent, HookInput};
use super::host::{Answer, Prompt};
use super::mail::{Mail, Message};
use super::tree::{Agent, Info, Status, Tree, parent_of};
use super::{Agents, hooks};
use crate::callback;

/// How often stop hooks may block one turn. Without a limit, a hook that always blocks would never let the child
/// finish.
const MAX_BLOCKS: usize = 16;
const ABORT_TIMEOUT: Duration = Duration::from_secs(5);

/// What a turn needs to know about its agent, copied when the turn begins.
struct Turn {
    info: Info,
    mail: Mail,
    is_first: bool,
    has_hooks: bool,
    transcript_path: Option<String>,
}

impl Agents {
    /// Starts a turn with the mail in the agent's mailbox. The agent must already hold a slot.
    pub(super) fn begin_turn(self: &Arc<Self>, agent: &mut Agent) {
        agent.turn = self.closing.child_token();
        let turn = Turn {
            info: agent.info(),
            mail: Mail::new(agent.mailbox.drain(..).collect()),
            is_first: !std::mem::replace(&mut agent.has_started, true),
            has_hooks: !agent.is_internal,
            transcript_path: agent.profile.transcript_path.clone(),
        };
        agent.unprompted = Some((turn.mail.messages.clone(), turn.is_first));
        let agents = self.clone();
        let stopped = agent.turn.clone();
        let alive = (self.callbacks.keep_alive)();
        tokio::spawn(async move {
            let _alive = alive;
            let info = turn.info.clone();
            let answer = stopped.run_until_cancelled(agents.converse(turn)).await;
            // Abort the host's turn after a failure too: after a timeout, it may still be running.
            if let Some(abort) =
                agents.host().ok().and_then(|host| host.abort.as_ref()).filter(|_| !matches!(answer, Some(Ok(_))))
            {
                let _ = callback::ask(&**abort, &info, ABORT_TIMEOUT.min(agents.config.host_timeout())).await;
            }
            agents.tree.update(|tree| agents.end_turn(tree, &info.path, answer));
        });
    }

    async fn converse(
        &self,
        Turn { info, mut mail, is_first, has_hooks, transcript_path }: Turn,
    ) -> Result<Answer, String> {
        let parent =
            self.tree.lock().agents.get(parent_of(&info.path)).map(|parent| parent.profile.clone()).unwrap_or_default();
        let input_for = |event| HookInput {
            hook_event_name: event,
            agent_id: info.agent_id.clone(),
            agent_type: info.agent_type.clone(),
            session_id: parent.thread_id.clone(),
            transcript_path: parent.transcript_path.clone(),
            agent_transcript_path: transcript_path.clone(),
            ..HookInput::default()
        };
        let own_hooks = if has_hooks { &self.callbacks.hooks[..] } else { &[] };
        let run_hooks = |input| hooks::run(own_hooks, input, self.config.host_timeout());
        let mut replies = if is_first { run_hooks(input_for(HookEvent::SubagentStart)).await } else { Vec::new() };
        let submitted = HookInput { prompt: Some(mail.text.clone()), ..input_for(HookEvent::UserPromptSubmit) };
        replies.extend(run_hooks(submitted).await);
        let mut context = hooks::added_context(replies);

        let host = self.host()?;
        let time_limit = Duration::from_millis(self.config.turn_timeout_ms);
        self.tree.lock().get(&info.path).unprompted = None;
        let mut blocks = 0;
        loop {
            let prompt = Prompt {
                agent: info.clone(),
                text: context.iter().chain([&mail.text]).map(String::as_str).collect::<Vec<_>>().join("\n\n"),
                messages: mail.messages,
                context: std::mem::take(&mut context),
            };
            let answer = Answer::read(callback::ask(&*host.prompt, &prompt, time_limit).await?)?;
            let stopping = HookInput {
                last_assistant_message: Some(answer.text.clone()),
                stop_hook_active: Some(blocks > 0),
                ..input_for(HookEvent::SubagentStop)
            };
            match hooks::block_reason(run_hooks(stopping).await) {
                Some(reason) if blocks < MAX_BLOCKS => {
                    mail = Mail::new(vec![Message::new(parent_of(&info.path), &info.path, reason, None)])
                }
                _ => return Ok(answer),
            }
            blocks += 1;
        }
    }

    /// `answer` is `None` if the turn was interrupted.
    fn end_turn(self: &Arc<Self>, tree: &mut Tree, path: &str, answer: Option<Result<Answer, String>>) {
        let agent = tree.get(path);
        agent.has_slot = false;
        agent.turn.cancel();
        if agent.status != Status::Shutdown {
            if let Some((messages, is_first)) = agent.unprompted.take().filter(|_| !self.closing.is_cancelled()) {
                messages.into_iter().rev().for_each(|message| agent.mailbox.push_front(message));
                agent.has_started = !is_first;
            }
            let encrypted = answer.as_ref().and_then(|answer| answer.as_ref().ok()?.encrypted.clone());
            agent.status = match answer {
                Some(Ok(answer)) => Status::Completed { text: answer.text },
                Some(Err(error)) => Status::Errored { error },
                None => Status::Interrupted,
            };
            if let Some(outcome) = Message::outcome(path, &agent.status, encrypted).filter(|_| !agent.is_worker) {
                // A parent that has been closed wants no notification.
                let _ = tree.post(outcome);
            }
        }
        self.dispatch(tree);
    }
}
