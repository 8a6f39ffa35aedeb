//! What a child shows the user through its parent: requests for approval, and its reasoning.

use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::Agents;
use super::tree::ROOT;
use crate::error::Result;

/// The two event types for reasoning. Hosts send the same text as both, so the second is dropped.
const REASONING_FORMS: [&str; 2] = ["reasoning", "agent_reasoning"];

/// Removes a request for approval from the tree when dropped.
struct Open<'a> {
    agents: &'a Agents,
    id: String,
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.agents.tree.lock().approvals.remove(&self.id);
    }
}

impl Agents {
    /// Passes a child's request to the root's listener, and waits for [`Self::decide`]. The answer is "deny" if nobody
    /// listens or the child is stopped.
    pub async fn request_approval(&self, from: &str, request: Value) -> Result<Value> {
        let open = Open { agents: self, id: uuid::Uuid::new_v4().to_string() };
        let (decide, decision) = oneshot::channel();
        let turn = {
            let mut tree = self.tree.lock();
            let path = tree.find(ROOT, from)?;
            tree.approvals.insert(open.id.clone(), decide);
            tree.get(&path).turn.clone()
        };
        if !self.surface(from, json!({ "type": "approval_request", "approvalId": open.id, "request": request }))? {
            return Ok("deny".into());
        }
        Ok(turn.run_until_cancelled(decision).await.and_then(Result::ok).unwrap_or("deny".into()))
    }

    /// Answers a request for approval. Returns whether the request was still open.
    pub fn decide(&self, approval_id: &str, decision: Value) -> bool {
        self.tree.lock().approvals.remove(approval_id).is_some_and(|decide| decide.send(decision).is_ok())
    }

    /// Passes a child's event on to the root's listener, and returns whether it did.
    pub fn surface(&self, from: &str, mut event: Value) -> Result<bool> {
        let mut tree = self.tree.lock();
        let path = tree.find(ROOT, from)?;
        let agent = tree.get(&path);
        if let Some((form, text)) =
            event["type"].as_str().filter(|form| REASONING_FORMS.contains(form)).zip(event["text"].as_str())
        {
            if agent.reasoning.take().is_some_and(|(last_form, last_text)| last_form != form && last_text == text) {
                return Ok(false);
            }
            agent.reasoning = Some((form.into(), text.into()));
            event["type"] = json!(REASONING_FORMS[0]);
        }
        let Some((listener, fields)) = self.callbacks.on_event.as_ref().zip(event.as_object_mut()) else {
            return Ok(false);
        };
        fields.extend([("agentId".into(), json!(agent.id)), ("path".into(), json!(path))]);
        drop(listener.call(event.to_string(), "{}".into(), Box::new(drop)));
        Ok(true)
    }
}
