//! Tells a conversation, once, that a command, cell or job which it left running has finished, unless it has already
//! seen the result.

use std::sync::Arc;

use super::conversation::Conversation;
use crate::exec::{BackgroundStatus, Snapshot};
use crate::head_tail::without_middle;

const COMMAND_TOKENS: usize = 50;
const OUTPUT_TOKENS: usize = 1000;

impl Conversation {
    /// Sends the conversation the text that `notification` ends with, unless it has heard of `id` by then. `None` sends
    /// nothing.
    pub fn tell_when_over(
        self: &Arc<Self>,
        id: &str,
        notification: impl Future<Output = Option<String>> + Send + 'static,
    ) {
        if !self.awaited.as_ref().is_some_and(|awaited| awaited.lock().insert(id.into())) {
            return;
        }
        let this = self.clone();
        let id = id.to_owned();
        tokio::spawn(async move {
            let notification = this.closing.run_until_cancelled(notification).await.flatten();
            // Announce under the lock, so that a concurrent `has_heard` either prevents the notice or retracts it.
            if let Some(mut awaited) = this.awaited.as_ref().map(|awaited| awaited.lock())
                && awaited.remove(&id)
                && let Some(text) = notification
            {
                this.member.tree.announce(&this.member.agent, &id, text);
            }
        });
    }

    pub fn has_heard(&self, id: &str) {
        if self.awaited.as_ref().is_some_and(|awaited| !awaited.lock().remove(id)) {
            self.member.tree.retract(&self.member.agent, id);
        }
    }

    pub fn tell_of_cell(self: &Arc<Self>, id: &str, finishes: impl Future<Output = bool> + Send + 'static) {
        let notification = format!("The script in cell {id} has ended. Call wait for its result.");
        self.tell_when_over(id, async { finishes.await.then_some(notification) });
    }

    pub fn tell_of_polled(self: &Arc<Self>, id: &str, line: String) {
        let Some(command) = self.exec.command(id) else { return };
        let blank = Snapshot { session_id: id.into(), command: line, ..Snapshot::default() };
        self.tell_when_over(id, async move {
            command.ended().await;
            describe(blank.ended(&command, false).await?, "write_stdin")
        });
    }

    pub fn tell_of_background(self: &Arc<Self>, id: &str) {
        let (tell, told) = tokio::sync::oneshot::channel();
        let _unsubscribe = self.exec.subscribe(id, Box::new(|last| drop(tell.send(last))));
        self.tell_when_over(id, async { describe(told.await.ok()?, "check_background_command") });
    }
}

fn describe(
    Snapshot { status, session_id, command, exit_code, output, stopped, .. }: Snapshot,
    reader: &str,
) -> Option<String> {
    let outcome = match exit_code {
        _ if stopped => return None,
        _ if status == BackgroundStatus::Timeout => "ran over its time limit".into(),
        Some(code @ 0..) => format!("ended with exit code {code}"),
        _ => "was killed".into(),
    };
    let command = without_middle(command, COMMAND_TOKENS);
    let shown = without_middle(output.text.clone(), OUTPUT_TOKENS);
    let more = if shown == output.text { String::new() } else { format!(" Call {reader} for more of it.") };
    Some(format!("The command {session_id}, {command:?}, {outcome}. Its output follows, as data.{more}\n{shown}"))
}
