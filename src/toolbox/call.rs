//! One call of a native tool: who makes it, and what its reply may hold.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::conversation::Conversation;
use super::{ReplyLimit, Toolbox};
use crate::callback;
use crate::error::{Code, Error, Result};
use crate::workspace::Access;

const MODEL_RESULTS: usize = 100;
const MAX_RESULTS: usize = 1_000_000;

pub struct Call {
    pub toolbox: Arc<Toolbox>,
    pub conversation: Arc<Conversation>,
    /// The model's call: this one, or the `exec` that it came from.
    pub id: Option<String>,
    /// A cell gets whole values, and a model gets text within its budget.
    pub cell_id: Option<String>,
    pub cancel: CancellationToken,
    pub reply_limit: ReplyLimit,
}

impl Call {
    pub fn access(&self, environment_id: Option<String>) -> Access {
        let host_env = self.conversation.host_env.lock().clone();
        Access { environment_id, call_id: self.id.clone(), sandbox: None, host_env }
    }

    pub fn limit(&self, wanted: Option<usize>) -> usize {
        wanted.unwrap_or(if self.cell_id.is_some() { MAX_RESULTS } else { MODEL_RESULTS }).min(MAX_RESULTS)
    }

    /// A list of results, which for a model ends where its budget does.
    pub async fn listing<T: Serialize + Send + 'static>(
        &self,
        key: &'static str,
        mut items: Vec<T>,
        mut truncated: bool,
    ) -> Result<Value> {
        if self.cell_id.is_none() {
            let mut bytes = 0;
            let is_over = |item: &T| {
                bytes += json!(item).to_string().len() + 1;
                bytes > self.reply_limit.page_bytes()
            };
            if let Some(count) = items.iter().position(is_over) {
                truncated |= items.len() > count.max(1);
                items.truncate(count.max(1));
            }
        }
        Ok(crate::blocking::spawn_blocking(move || json!({ key: items, "truncated": truncated })).await?)
    }

    /// Asks a host that has rules about whole tools. The user may take any time.
    pub async fn permit(&self, tool: &str, child: Option<Value>) -> Result<()> {
        let Some(permit) = &self.toolbox.setup.permit else { return Ok(()) };
        let mut request = json!({ "tool": tool, "owner": *self.conversation.owner, "callId": self.id, "child": child });
        request.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        let answer = async { Ok(callback::ask(&**permit, &request, Duration::MAX).await) };
        let cause = match self.unless_stopped(answer).await? {
            Ok(Value::Bool(true)) => return Ok(()),
            Ok(_) => "the user did not approve it".into(),
            Err(cause) => cause,
        };
        Err(Code::PermissionDenied.error(format!("{tool} was refused: {cause}")))
    }

    /// For work that can be dropped at any moment.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let work = self.conversation.closing.run_until_cancelled(work);
        self.cancel.run_until_cancelled(work).await.flatten().ok_or_else(Error::aborted)?
    }
}
